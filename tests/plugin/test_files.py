"""Other programs' files, brought to the real window."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from napari.utils.notifications import notification_manager
from qtpy.QtWidgets import QDialog, QFileDialog

import napari_reg as nr
from napari_reg.io import write_points

POINTS = np.array([[10.0, 12], [50, 14], [30, 40]])


def picture(**geometry):
    return nr.Image(np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8), **geometry)


def answer_dialogs(user, *paths):
    left = [(str(path), "") for path in paths]
    for dialog in ("getOpenFileName", "getSaveFileName"):
        user.monkeypatch.setattr(QFileDialog, dialog, lambda *_: left.pop(0))


def answer(user, words):
    files = user.dock.landmarks.files
    assert files.isVisible()
    titles = [files.answers.itemText(row) for row in range(files.answers.count())]
    user.choose(files.answers, next(title for title in titles if words in title))


def test_one_file_for_each_image_asks_for_the_side_and_the_unit(user, tmp_path):
    user.open_pair(picture(spacing=2), picture(spacing=2))
    first = write_points(POINTS + 1, tmp_path / "<b>he.csv", format="imagej")
    second = write_points(POINTS, tmp_path / "shg.csv", format="imagej")
    answer_dialogs(user, first, second)
    user.click(user.dock.landmarks.load)
    answer(user, "moving")
    assert not user.state.landmarks
    answer(user, "pixels")
    np.testing.assert_allclose(user.state.landmarks.fixed, 2 * POINTS)
    np.testing.assert_allclose(user.state.landmarks.moving, 2 * POINTS + 2)
    assert not user.dock.landmarks.files.isVisible()

    user.unfold(user.dock.landmarks)
    user.choose(user.dock.landmarks.format, "3D Slicer markups")
    answer_dialogs(user, tmp_path / "a.mrk.json", tmp_path / "b.mrk.json")
    user.click(user.dock.landmarks.export)
    moving = nr.read_points(tmp_path / "b.mrk.json", user.work.workspace.pair.moving)
    np.testing.assert_allclose(moving, 2 * POINTS + 2)


@pytest.mark.parametrize("name", ["series.dcm", "slide.ome.zarr"])
def test_a_dropped_folder_opens_with_its_pixel_size(user, tmp_path, name):
    data = np.random.default_rng(0).integers(0, 999, (6, 20, 30), np.int16)
    path = nr.write_image(nr.Image(data, spacing=(0.5, 0.5, 2), unit="mm"), tmp_path / name)
    path = path.rename(Path(tmp_path, "IMAGES")) if name.endswith("dcm") else path
    (layer,) = user.viewer.open(path, plugin="napari-reg")
    millimetres = (layer.scale * layer.units[-1]).to("mm").magnitude
    np.testing.assert_allclose(millimetres, [2, 0.5, 0.5])


def test_dropped_images_open_without_a_choice_of_readers(user, tmp_path):
    user.monkeypatch.setattr(QDialog, "exec", lambda _: pytest.fail("a dialog opened"))
    data = np.random.default_rng(0).integers(0, 999, (6, 20, 30), np.int16)
    nibabel.save(nibabel.AnalyzeImage(data, np.diag([2, 2, 2, 1])), tmp_path / "scan.img")
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    user.drop(tmp_path / "scan.img")
    user.drop(tmp_path / "scan.hdr", tmp_path / "scan.img")
    assert [layer.scale.tolist() for layer in user.dock.pairing.on_offer()] == [[2, 2, 2]] * 2
    user.drop(tmp_path / "cut.png", nr.write_image(picture(spacing=3), tmp_path / "core.tif"))
    assert "cut.png" in user.message
    assert user.viewer.layers["core"].scale.tolist() == [3, 3]


@pytest.mark.parametrize("channels", [(), (4,)])
def test_a_carried_layer_is_saved_in_the_voxel_order_of_its_target(user, tmp_path, channels):
    data = np.random.default_rng(0).random((8, 9, 10, *channels), np.float32)
    data[2:4, 3:6, 4:8] = np.nan
    affine = np.array([[0, 0, 2, -5], [-1, 0, 0, 7], [0, 3, 0, 1], [0, 0, 0, 1]])
    grid = nr.Grid(data.shape[:3], affine, "mm", "ras")
    user.open_pair(nr.Image(np.ones(grid.shape, np.float32), grid), nr.Image(data, grid))
    user.work.workspace.load_transform(nr.Affine.identity(3), "none")
    user.unfold(user.dock.export)
    user.click(user.dock.export.apply)
    user.pick_file(user.dock.export.made.save, tmp_path / "same.nrrd")
    saved = nr.read_image(tmp_path / "same.nrrd")
    assert saved.grid.matches(grid)
    assert np.isnan(saved.data[2:4, 3:6, 4:8]).all()
    np.testing.assert_allclose(saved.data[5:], data[5:], atol=1e-4)


def test_one_calibrated_side_gets_our_note_and_not_naparis_warning(user):
    shown = []

    def show(notification):
        shown.append(notification.message)

    notification_manager.notification_ready.connect(show, position="last")
    try:
        user.open_pair(picture(spacing=2), picture())
        user.qtbot.waitUntil(
            lambda: any("Inconsistent" in str(own) for own in notification_manager.records)
        )
    finally:
        notification_manager.notification_ready.disconnect(show)
    assert not shown
    assert "No pixel size for moving" in user.dock.pair.note.text()
