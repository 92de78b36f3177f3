import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import napari_reg as nr
from napari_reg.result import check_destination
from napari_reg.stages import LandmarkFit


def spot(x):
    data = np.zeros((40, 50), np.uint8)
    data[15:25, x : x + 10] = 200
    return data


@pytest.fixture
def result(tmp_path):
    fixed, moving = (
        nr.read_image(nr.write_image(nr.Image(spot(x)), tmp_path / "in" / name))
        for x, name in ((10, "f.png"), (30, "m.tif"))
    )
    return nr.Result(
        transform=nr.Affine.translation([20, 0]).with_units("px", "px"),
        status="doubtful",
        reason="Planted.",
        figures={"margin": 1.5},
        recipe=(LandmarkFit(model="rigid"),),
        landmarks=nr.Landmarks([[10, 15]], [[30, 15]]),
        fixed_grid=fixed.grid,
        moving_grid=moving.grid,
        fixed=fixed,
        moving=moving,
    )


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_loaded_result_warps_and_saves_again(result, tmp_path):
    first = result.save(tmp_path / "a" / "first")
    second = nr.load_result(first).save(tmp_path / "second")
    loaded = nr.load_result(nr.load_result(second).save(second))
    for name in ("status", "reason", "figures", "recipe", "preset", "device"):
        assert getattr(loaded, name) == getattr(result, name)
    assert loaded.landmarks.moving.tolist() == [[30, 15]]
    np.testing.assert_array_equal(loaded.warp(result.moving).data, spot(10))
    np.testing.assert_array_equal(nr.read_image(second / "warped.png").data, spot(10))
    assert {p.name for p in second.iterdir()} == {p.name for p in first.iterdir()}
    assert json.loads((second / "report.json").read_text())["inputs"] == {
        "fixed": "f.png",
        "moving": "m.tif",
    }


@pytest.mark.parametrize("is_bright_field", [False, True])
def test_the_overlay_is_two_colours_before_and_white_after(result, tmp_path, is_bright_field):
    if is_bright_field:
        result = replace(
            result, moving=nr.Image(np.dstack([250 - spot(30) // 2, *[250 - spot(30)] * 2]))
        )
    picture = np.asarray(PIL.Image.open(result.save(tmp_path / "out") / "overlay.png"))
    shares = [
        [(half == colour).all(axis=-1).mean() for colour in ((255, 0, 255), (0, 255, 0), 255)]
        for half in np.hsplit(picture[30:], 2)
    ]
    np.testing.assert_allclose(shares, [[0.04, 0.04, 0], [0, 0, 0.04]], atol=0.01)


def test_png_gives_way_to_tiff_for_pixels_that_it_cannot_hold(result, tmp_path):
    out = replace(result, moving=nr.Image(spot(30) / 3)).save(tmp_path / "out")
    np.testing.assert_allclose(nr.read_image(out / "warped.tif").data, spot(10) / 3, atol=1e-3)


def test_saving_again_replaces_ours_and_keeps_the_users(result, tmp_path):
    out = result.save(tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    (out / "landmarks.csv").write_text("edited")
    replace(result, status="ok", moving=nr.Image(spot(30) / 3)).save(out)
    assert nr.load_result(out).status == "ok"
    assert len(nr.load_result(out).landmarks) == 1
    assert [path.name for path in out.glob("warped*")] == ["warped.tif"]
    assert [(out / n).read_text() for n in ("notes.txt", "landmarks.csv")] == ["mine", "edited"]


@pytest.mark.parametrize("name", ["report.json", "overlay.png", "warped.png"])
def test_a_users_file_with_one_of_our_names_is_kept(result, tmp_path, name):
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(nr.InputError, match="would overwrite"):
        check_destination(tmp_path, result.fixed, result.moving)
    with pytest.raises(nr.InputError, match="would overwrite"):
        result.save(tmp_path)
    assert contents(tmp_path) == before


def test_an_earlier_output_that_is_now_an_input_is_kept(result, tmp_path):
    out = result.save(tmp_path / "out")
    with pytest.raises(nr.InputError, match="an input"):
        replace(result, moving=nr.read_image(out / "warped.png")).save(out)


@pytest.mark.parametrize("folder", ["out", "new/deeper"])
def test_a_failure_while_writing_leaves_no_trace(result, tmp_path, monkeypatch, folder):
    result.save(tmp_path / "out")
    before = contents(tmp_path)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("napari_reg.result.write_overlay", full_disk)
    with pytest.raises(nr.InputError, match="no space left"):
        replace(result, status="ok").save(tmp_path / folder)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("moves", range(12))
def test_ctrl_c_while_replacing_restores_the_earlier_result(result, tmp_path, monkeypatch, moves):
    out = result.save(tmp_path / "out")
    before, move, left = contents(tmp_path), Path.replace, [moves]

    def interrupted(source, target):
        move(source, target)
        if out in (source.parent, target.parent):
            left[0] -= 1
            if left[0] == -1:
                raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        replace(result, transform=nr.Affine.identity(2)).save(out)
    assert contents(tmp_path) == before
