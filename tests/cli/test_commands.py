import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli import app, job, window
from napari_reg.samples import SAMPLES
from napari_reg.stages import STAGES

REGISTER = "register f.tif m.tif --out out"
BY_LANDMARKS = f"{REGISTER} --landmarks pairs.csv --preset landmarks"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A calibrated pair, 3 µm apart in x and 2 µm in y."""
    monkeypatch.chdir(tmp_path)
    y, x = np.indices((60, 70))
    for name, (dx, dy) in (("f.tif", (0, 0)), ("m.tif", (6, 4))):
        data = np.sin((x - dx) ** 2 / 200) + np.cos((y - dy) ** 2 / 150)
        nr.write_image(nr.Image(data.astype("f4"), spacing=0.5), name)
    points = np.array([[5, 5], [25, 6], [6, 22], [24, 20], [15, 12]])
    pairs = nr.Landmarks(points, np.add(points, [3, 2]), roles=["fit"] * 4 + ["check"])
    nr.write_landmarks(pairs, "pairs.csv")
    return tmp_path


def run(line):
    return CliRunner().invoke(app, line.split(" "), catch_exceptions=False)


def report(name="out"):
    return json.loads(Path(name, "report.json").read_text())


def test_pixel_sizes_stand_in_for_the_files_and_the_landmarks_stay_on_their_pixels():
    assert run(f"{BY_LANDMARKS} --fixed-pixel-size 2 --moving-pixel-size 1").exit_code == 0
    result = nr.load_result("out")
    assert list(result.fixed_grid.spacing) == [2, 2]
    assert result.transform([20, 20]) == pytest.approx([16, 14])
    assert "not above zero" in run(f"{REGISTER} --fixed-pixel-size 0").output


@pytest.mark.parametrize("sizes", ["", " --fixed-pixel-size 0.25 --moving-pixel-size 3"])
def test_a_results_files_stay_on_their_pixels_under_other_pixel_sizes(sizes):
    run(f"{BY_LANDMARKS} --fixed-pixel-size 0.4 --moving-pixel-size 0.3")
    Path("still.json").write_text('[{"method": "linear", "model": "translation"}]')
    start = "--initial out --landmarks out/landmarks.csv --recipe still.json"
    run(f"register f.tif m.tif --out again {start}{sizes}")
    again = nr.load_result("again")
    grids = again.fixed_grid, again.moving_grid
    assert grids[0].world_to_index(again.landmarks.fixed[0]) == pytest.approx([10, 10])
    landed = again.transform(grids[0].index_to_world(np.array([[30, 30]])))
    assert grids[1].world_to_index(landed)[0] == pytest.approx([34, 36], abs=0.5)


def test_evaluate_reads_landmarks_as_register_did():
    run(f"{BY_LANDMARKS} --fixed-pixel-size 2 --moving-pixel-size 1")
    run("evaluate out --fixed f.tif --moving m.tif --landmarks pairs.csv --out scores")
    tre = json.loads(Path("scores/metrics.json").read_text())["cases"]["out"]["tre"]
    assert tre["mean"] == pytest.approx(0, abs=1e-6)
    assert len(tre["detailed"]) == 1


def test_register_saves_a_result_and_sums_it_up(folder):
    done = run(f"{BY_LANDMARKS} --device cpu")
    assert done.exit_code == 0
    assert "mean 3.61 µm before, 0.00 µm after" in done.stdout
    for shown in ("landmarks", "cpu", report()["status"], report()["reason"], "overlay.png"):
        assert shown in done.stdout
    np.testing.assert_allclose(nr.load_result("out").transform([[9, 9]]), [[12, 11]], atol=1e-6)


def test_settings_change_a_stage_and_a_report_repeats_them():
    assert run(f"{BY_LANDMARKS} --set landmarks.model=rigid --set 1.smoothing=0.5").exit_code == 0
    (stage,) = report()["recipe"]
    assert (stage["model"], stage["smoothing"]) == ("rigid", 0.5)
    again = "register f.tif m.tif --out again --landmarks pairs.csv --recipe out/report.json"
    assert run(again).exit_code == 0
    assert report("again")["recipe"] == [stage]


@pytest.mark.parametrize(("typed", "steps"), [("2,1", [2, 1]), ("2", [2])])
def test_a_result_is_the_start_for_a_recipe(folder, typed, steps):
    run(BY_LANDMARKS)
    (folder / "recipe.json").write_text('[{"method": "deformable"}]')
    more = f"--initial out --recipe recipe.json --set deformable.steps={typed}"
    assert run(f"register f.tif m.tif --out next {more}").exit_code == 0
    assert report("next")["recipe"][0]["steps"] == steps
    np.testing.assert_allclose(nr.load_result("next").transform([[15, 15]]), [[18, 17]], atol=1)


def test_a_failed_result_is_saved_and_exits_with_one(monkeypatch):
    monkeypatch.setattr(
        job, "register", lambda *a, **k: replace(nr.register(*a, **k), status="failed")
    )
    assert run(BY_LANDMARKS).exit_code == 1
    assert report()["status"] == "failed"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("register f.tif [red]\x1b[2Jno.tif --out out", "no file '[red]?[2Jno.tif'"),
        ("register f.tif cut.tif --out out", "cut short"),
        ("register f.tif volume.nii --out out", "2D but the moving one 3D"),
        ("register f.tif blank.tif --out out --preset brain", "moving"),
        ("register f.tif nan.tif --out out --preset brain", "moving"),
        (f"{REGISTER} --preset brain --fixed-mask blank.tif", "mask"),
        ("register f.tif m.tif --out f.tif", "is a file"),
        ("register f.tif m.tif --out f.tif/out", "cannot be written"),
        (f"{REGISTER} --preset nope", "no preset 'nope'"),
        (f"{REGISTER} --device abacus", "not available"),
        (f"{REGISTER} --moving-time 2", "no time point 2"),
        (f"{REGISTER} --landmarks f.tif", "UTF-8"),
        (f"{REGISTER} --landmarks none.csv", "no complete pair"),
        (f"{REGISTER} --initial pairs.csv", "not a transform file"),
        (f"{REGISTER} --recipe pairs.csv", "not JSON at line 1"),
        (f"{BY_LANDMARKS} --recipe recipe.json", "give one of them"),
        (f"{BY_LANDMARKS} --set model=rigid", "method.setting=value"),
        (f"{BY_LANDMARKS} --set warp.model=rigid", "no stage 'warp'"),
        (f"{BY_LANDMARKS} --set landmarks.colour=red", "no setting 'colour'"),
        (f"{BY_LANDMARKS} --set landmarks.smoothing=-1", "greater than or equal to 0"),
        ("gui no.tif", "no file"),
        ("gui", "no display"),
        ("gui . .", "no display"),  # as an image can be a folder
        pytest.param(f"batch {'long' * 99} --out out", "long", id="what the system refuses"),
        ("evaluate f.tif --rank-by tre", "two or more"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_nothing(folder, monkeypatch, line, cause):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    (folder / "cut.tif").write_bytes((folder / "m.tif").read_bytes()[:3000])
    nr.write_image(nr.Image(np.ones((5, 6, 7)), affine=np.eye(4)), "volume.nii")
    for name, value in (("blank.tif", 0.0), ("nan.tif", np.nan)):
        nr.write_image(nr.Image(np.full((60, 70), value), spacing=0.5), name)
    nr.write_landmarks(nr.Landmarks.empty(2), "none.csv")
    (folder / "recipe.json").write_text('[{"method": "linear"}]')
    before = set(folder.rglob("*"))
    done = run(line)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert set(folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("line", "midway", "sent"),
    [
        (BY_LANDMARKS, "napari_reg.io.write_landmarks", signal.SIGINT),
        (BY_LANDMARKS, "napari_reg.io.write_landmarks", signal.SIGTERM),
        (
            "train pose . -o w.safetensors",
            "napari_reg.training.loop._Run.validate",
            signal.SIGTERM,
        ),
    ],
)
def test_a_signal_gets_a_sentence_and_leaves_nothing(folder, monkeypatch, line, midway, sent):
    before = set(folder.rglob("*"))
    monkeypatch.setattr(midway, lambda *_: signal.raise_signal(sent))
    done = run(line)
    assert (done.exit_code, done.stderr) == (130, "Cancelled; nothing was saved.\n")
    assert set(folder.rglob("*")) == before


def test_the_inputs_folder_can_take_the_result(folder):
    original = (folder / "pairs.csv").rename(folder / "landmarks.csv").read_bytes()
    for _ in range(2):
        line = "register f.tif m.tif --out . --landmarks landmarks.csv --preset landmarks"
        assert run(line).exit_code == 0
    assert (folder / "landmarks.csv").read_bytes() == original


def test_presets_lists_every_preset_and_setting():
    words = run("presets").stdout.split()
    settings = [f"{m}.{name}" for m, stage in STAGES.items() for name in stage.model_fields]
    assert {"auto", *nr.PRESETS, *(s for s in settings if not s.endswith(".method"))} <= set(words)


def test_the_demo_offers_every_sample():
    assert set(get_args(window.SampleName)) == set(SAMPLES)


def test_with_no_display_the_demo_writes_its_overlay(folder, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    done = run("demo")
    assert done.exit_code == 0
    assert (folder / done.stdout.split()[-1]).samefile(folder / "napari-reg-demo" / "overlay.png")
    tre = report("napari-reg-demo")["figures"]["tre"]
    assert tre["after"]["mean"] < tre["before"]["mean"] / 4


def test_with_a_display_the_demo_opens_the_dock(monkeypatch):
    calls = []
    monkeypatch.setattr(window, "obstacle", lambda: None)
    monkeypatch.setattr("napari_reg.plugin.launch.launch", lambda **options: calls.append(options))
    assert run("demo --sample mri-us").exit_code == 0
    assert calls == [{"sample": "mri-us", "register": True}]


def test_without_qt_the_gui_says_what_to_install(monkeypatch):
    monkeypatch.setattr(window.sys, "platform", "darwin")
    monkeypatch.delenv("QT_QPA_PLATFORM", raising=False)
    monkeypatch.setattr(window, "find_spec", lambda name: None)
    assert "napari[pyqt6]" in run("gui").stderr


@pytest.mark.parametrize(
    ("line", "shown", "unwanted"),
    [
        ("--version", nr.__version__, {"numpy", "torch"}),
        ("register --help", "--preset", {"numpy", "torch"}),
        ("presets", "shg-bf", {"torch", "napari"}),
        (BY_LANDMARKS, "Status", {"napari", "qtpy", "nibabel", "dask", "skimage"}),
    ],
)
def test_a_command_imports_only_what_it_needs(line, shown, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "napari_reg", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {row.split("|")[-1].strip().split(".")[0] for row in done.stderr.splitlines()}
    assert shown in done.stdout
    assert "typer" in imported
    assert not imported & unwanted
