import csv

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import napari_reg as nr
from napari_reg.batch import export_series, register_series
from napari_reg.stages import Deformable, Linear

pytestmark = pytest.mark.usefixtures("in_process")

RECIPE = (Linear(model="rigid"),)
SCENE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(200, 200)), 2)


def motion(place):
    return nr.Affine.similarity(1.5 * place, shift=(1.3 * place, -place), centre=64)


def frames(count):
    scene = nr.Image(
        (SCENE - SCENE.min()).astype(np.float32), nr.Grid.upright((200, 200), origin=-36)
    )
    onto = nr.Grid.upright((128, 128))
    return [nr.resample(scene, motion(n).inverse(), onto=onto).data for n in range(count)]


def test_neighbours_chain_to_the_reference_and_each_is_interpolated_once(tmp_path):
    (tmp_path / "in").mkdir()
    for number, frame in zip((8, 9, 10, 11), frames(4)):
        tifffile.imwrite(tmp_path / "in" / f"s{number}.tif", frame)

    batch = register_series(tmp_path / "in", tmp_path / "out", RECIPE, to="neighbour", reference=1)

    links = [(pair.fixed.stem, pair.moving.stem) for pair in batch.pairs]
    assert links == [("s9", "s8"), ("s9", "s10"), ("s10", "s11")]
    aligned, points = tmp_path / "out" / "aligned", np.array([[20.0, 20], [100, 90]])
    whole = nr.read_transform(aligned / "s11.npz")
    np.testing.assert_allclose(whole(points), (motion(3) @ motion(1).inverse())(points), atol=0.15)
    original = nr.read_image(tmp_path / "in" / "s11.tif")
    once = nr.resample(original, whole, onto=original.grid).data
    np.testing.assert_array_equal(tifffile.imread(aligned / "s11.tif"), once)

    batch.decide(batch.pairs[1], "rejected")
    assert export_series(batch).left_out.keys() == {"s10", "s11"}
    assert sorted(path.name for path in aligned.glob("*.tif")) == ["s8.tif", "s9.tif"]
    with (aligned / "series.csv").open(encoding="utf-8-sig") as file:
        assert "'s10' is rejected" in list(csv.DictReader(file))[-1]["reason"]


def test_a_section_that_cannot_be_read_costs_only_itself(tmp_path):
    files = [tmp_path / f"s{number}.tif" for number in range(3)]
    for file, frame in zip(files, frames(3)):
        tifffile.imwrite(file, frame)
    files[0].write_bytes(b"")

    batch = register_series(files, tmp_path / "out", RECIPE)

    assert sorted(path.stem for path in batch.folder.glob("aligned/*.tif")) == ["s1", "s2"]


def test_time_points_of_one_file_and_a_long_chain_of_deformations(tmp_path, monkeypatch):
    tifffile.imwrite(
        tmp_path / "film.tif", np.stack(frames(3)), imagej=True, metadata={"axes": "TYX"}
    )
    monkeypatch.setattr("napari_reg.batch.series._MAX_PARTS", 3)
    recipe = (*RECIPE, Deformable(steps=(3,)))

    batch = register_series(
        tmp_path / "film.tif", tmp_path / "out", recipe, to="neighbour", reference=0
    )

    aligned = batch.folder / "aligned"
    assert sorted(path.stem for path in aligned.glob("*.tif")) == ["film-t0", "film-t1", "film-t2"]
    first, second = (batch.result(pair).transform for pair in batch.pairs)
    whole, points = nr.read_transform(aligned / "film-t2.npz"), np.array([[20.0, 20], [100, 90]])
    assert len(whole.parts) == 2
    np.testing.assert_allclose(whole(points), second(first(points)), atol=0.05)
    np.testing.assert_allclose(whole(points), motion(2)(points), atol=1)


def test_one_more_section_keeps_the_reference_and_the_aligned_ones_are_no_input(tmp_path):
    (sections := tmp_path / "in").mkdir()
    *first, last = frames(5)
    for number, frame in enumerate(first):
        tifffile.imwrite(sections / f"s{number}.tif", frame)
    register_series(sections, out := tmp_path / "out", RECIPE, to="neighbour")
    tifffile.imwrite(sections / "s4.tif", last)

    seen = []
    register_series(sections, out, on_progress=seen.append)

    assert [(p.row.pair.fixed.stem, p.row.name) for p in seen if p.row] == [("s3", "s4")]
    with pytest.raises(nr.InputError, match="a folder that this batch replaces"):
        register_series(out / "aligned", out)
