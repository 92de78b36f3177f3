"""Crashes, errors, removed layers and closed docks."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from qtpy.QtWidgets import QApplication

import napari_reg as nr
from napari_reg.samples import shg_bf
from napari_reg.stages import LandmarkFit, Progress
from napari_reg.workspace import edits
from napari_reg.workspace.autosave import abandoned, state_directory
from napari_reg.workspace.project import open_project

WORK_THEN_HANG = """
import sys, napari
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from napari_reg.plugin.launch import open_dock

def wait():
    for _ in range(3):
        QTest.qWait(10)
        while not dock.is_idle:
            QTest.qWait(10)

viewer = napari.Viewer()
viewer.open(sys.argv[1:], plugin="napari-reg")
dock = open_dock(viewer)
wait()
dock.landmarks.view_buttons["side by side"].click()
wait()
for side, shift in [("fixed", 0), ("moving", 9), ("fixed", 30), ("moving", 35), ("fixed", -30)]:
    pane = dock.area.panes[side, 0]
    QTest.mouseClick(pane, Qt.MouseButton.LeftButton, pos=pane.rect().center() + QPoint(shift, 0))
wait()
print(dock.bench.work.workspace.state.landmarks.fixed.sum(), flush=True)
napari.run()
"""


@pytest.fixture(scope="module")
def sample():
    return shg_bf()


@pytest.fixture
def fitted(user, sample):
    user.open_pair(sample.fixed, sample.moving)
    user.work.workspace.add_landmarks(sample.landmarks.as_role("fit"), "Import")
    user.wait()
    return user


def run_stage(user, monkeypatch, then):
    """Start a run whose stage moves the image once, and then calls `then` for ever."""

    def run(self, pair, start):
        while True:
            yield Progress(1, 2, 0.0, nr.Affine.translation((20, 0)) @ start)
            then()

    monkeypatch.setattr(LandmarkFit, "run", run)
    user.choose(user.dock.registering.preset, "landmarks")
    user.click(user.dock.registering.go, wait=False)


def test_work_is_recovered_after_a_kill(user, sample, tmp_path, monkeypatch):
    files = [nr.write_image(getattr(sample, s), tmp_path / f"{s}.tif") for s in ("fixed", "moving")]
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "napari.yaml"))
    command = [sys.executable, "-c", WORK_THEN_HANG, *files]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other:
        try:
            checksum = float(other.stdout.readline())
            user.close_dock()
            user.open_dock()
            assert not user.dock.offer.isVisible()  # that window still has it
        finally:
            other.kill()
    user.close_dock()
    user.open_dock()
    assert "fixed and moving" in user.dock.offer_text.text()
    user.click(user.dock.recover)
    assert not user.dock.offer.isVisible()
    assert user.state.landmarks.fixed.sum() == checksum
    assert user.state.landmarks.complete.tolist() == [True, True, False]
    assert user.state.is_aligned
    user.click(user.dock.landmarks.undo)
    assert len(user.state.landmarks) == 2


def test_the_window_follows_a_run_and_cancel_keeps_its_progress(user, sample, monkeypatch):
    user.open_pair(sample.fixed, sample.moving)
    overlay = user.viewer.layers["Overlay"]
    before = overlay.data.copy()
    run_stage(user, monkeypatch, lambda: threading.Event().wait(0.01))
    user.qtbot.waitUntil(lambda: (overlay.data != before).any(), timeout=60_000)
    assert user.dock.registering.bar.value() == 50
    assert "Wait for the registration" in user.dock.landmarks.load.toolTip()
    user.click(user.dock.registering.cancel)
    np.testing.assert_allclose(user.state.transform([0, 0]), (20, 0))
    assert not user.verdict.startswith("OK")
    assert "not a finished run" in user.verdict


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), "not enough memory"),
        (RuntimeError("odd"), "your work is kept"),
    ],
)
def test_an_error_in_a_run_is_a_message(fitted, monkeypatch, error, words):
    def fail():
        raise error

    before = fitted.state
    run_stage(fitted, monkeypatch, fail)
    fitted.wait()
    assert words in fitted.message
    assert fitted.dock.registering.go.isEnabled()
    fitted.click(fitted.dock.landmarks.undo)
    assert fitted.state is before


def test_removing_a_layer_during_a_run_offers_the_work_back(fitted, monkeypatch):
    run_stage(fitted, monkeypatch, lambda: threading.Event().wait(0.01))
    fixed, moving = (fitted.dock.pairing.layer(side) for side in ("fixed", "moving"))
    fitted.viewer.layers.remove(moving)
    fitted.wait()
    assert "was removed" in fitted.message
    assert list(fitted.viewer.layers) == [fixed]
    assert fixed.visible
    fitted.click(fitted.dock.recover)
    assert len(fitted.state.landmarks) == 15


def test_closing_the_dock_during_a_run_leaves_the_viewer_as_it_was(fitted, monkeypatch):
    fitted.click(fitted.dock.landmarks.view_buttons["side by side"])
    run_stage(fitted, monkeypatch, lambda: threading.Event().wait(0.01))
    run = fitted.work.workspace.run
    fitted.close_dock()
    assert run.is_over
    assert [layer.visible for layer in fitted.viewer.layers] == [True, True]
    fitted.open_dock()
    assert fitted.viewer.screenshot(canvas_only=True, flash=False).std() > 20
    fitted.click(fitted.dock.discard)
    assert not fitted.dock.offer.isVisible()


def test_removing_the_overlay_keeps_the_alignment(fitted):
    state = fitted.state
    fitted.viewer.layers.remove("Overlay")
    fitted.wait()
    assert all(layer.visible for layer in fitted.viewer.layers)
    fitted.choose(fitted.dock.check.blend, "Swipe")
    assert "Overlay" in fitted.viewer.layers
    assert fitted.state is state


def test_saved_work_reopens_and_is_not_offered_for_recovery(fitted, tmp_path):
    tre = fitted.tre()
    fitted.pick_file(fitted.dock.export.save_work, tmp_path / "work")
    fitted.close_dock()
    fitted.viewer.layers.clear()
    fitted.open_dock()
    assert not fitted.dock.offer.isVisible()
    fitted.pick_file(fitted.dock.export.open_work, tmp_path / "work" / "work.json")
    assert fitted.tre() == tre

    fitted.unfold(fitted.dock.export)
    fitted.click(fitted.dock.export.copy_command)
    assert QApplication.clipboard().text().startswith("napari-reg register ")


def test_work_on_a_cropped_layer_is_set_aside_and_comes_back(fitted, sample):
    layer = fitted.dock.pairing.layer("moving")
    whole = layer.data
    layer.data = whole[:300]
    fitted.wait()
    assert "changed size" in fitted.message
    assert fitted.dock.offer.isVisible()
    fitted.work.workspace.add_landmarks(sample.landmarks.subset([0]), "Import")
    fitted.wait()
    assert [len(open_project(work.folder).state.landmarks) for work in abandoned()] == [15]
    layer.data = whole
    fitted.wait()
    assert len(fitted.state.landmarks) == 15
    assert fitted.state.is_aligned


def test_swapping_saved_work_leaves_nothing_to_recover(fitted, tmp_path):
    fitted.pick_file(fitted.dock.export.save_work, tmp_path / "work")
    fitted.unfold(fitted.dock.pair)
    for _ in range(2):
        fitted.click(fitted.dock.pair.swap)
        assert not fitted.dock.offer.isVisible()
    fitted.close_dock()
    assert not abandoned()


def test_a_painted_mask_and_a_new_pixel_size_are_autosaved(fitted):
    fitted.unfold(fitted.dock.pair)
    fitted.type_in(fitted.dock.pair.details["moving"].size_field, "3")
    (folder,) = (state_directory() / "autosave").iterdir()
    np.testing.assert_allclose(open_project(folder).pair.moving.grid.spacing, 3)
    fitted.click(fitted.dock.pair.details["fixed"].paint)
    mask = fitted.viewer.layers.selection.active
    mask.paint((100, 100), 1)
    fitted.wait()
    assert mask.data.any()
    np.testing.assert_array_equal(open_project(folder).masks[0], mask.data == 0)
    fitted.choose(fitted.dock.registering.preset, "landmarks")
    fitted.click(fitted.dock.registering.go)
    assert mask.mode == "pan_zoom"


def test_a_slow_save_holds_up_neither_the_autosave_nor_closing(fitted, monkeypatch, tmp_path):
    may_go_on, save = threading.Event(), nr.Result.save
    monkeypatch.setattr(nr.Result, "save", lambda *a, **k: may_go_on.wait(60) and save(*a, **k))
    saver = fitted.dock.export.saver
    saver.save(fitted.work, tmp_path / "out")
    fitted.work.workspace.commit(edits.delete(fitted.state, ["1"]))
    fitted.close_dock()
    assert [len(open_project(work.folder).state.landmarks) for work in abandoned()] == [14]
    may_go_on.set()
    fitted.qtbot.waitUntil(lambda: saver.lane.is_idle, timeout=60_000)
    assert len(nr.load_result(tmp_path / "out").landmarks) == 15


def test_a_bad_file_is_a_message(user, tmp_path):
    (tmp_path / "<b>cut.tif").write_bytes(b"II*\0 and no more")
    user.pick_file(user.dock.pair.open_buttons["fixed"], tmp_path / "<b>cut.tif")
    assert "<b>cut.tif" in user.message
    assert not user.viewer.layers
