"""Two whole slides in different stains, and QuPath's objects carried from one to the other."""

import json
import re
import threading

import numpy as np
import pytest
from plugin.user import CTRL, SHIFT
from qtpy.QtCore import Qt
from scipy import ndimage

import napari_reg as nr
from napari_reg.geometry.lazy import Derived
from napari_reg.samples.slide import slide_pair


class Torn(Derived):
    """A piece of the slide, which lies within one block of the writer's, has turned."""

    def read(self, box):
        pixels, piece = self.source.read(box), np.s_[800:1250, 1500:1950]
        if box[0].start == box[1].start == 0:
            pixels[piece] = np.rot90(pixels[piece]).copy()
        return pixels


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    truth, folder = slide_pair(3400, degrees=70, mirrored=True), tmp_path_factory.mktemp("slides")
    torn = truth.fixed.replace(data=Torn(truth.fixed.data, truth.fixed.data.shape, np.uint8, 2))
    return truth, [nr.write_image(own, folder / f"{own.name}.tif") for own in (torn, truth.moving)]


def test_from_opening_two_slides_to_the_warped_one(user, slides, tmp_path):
    (truth, paths), dock, viewer = slides, user.dock, user.viewer
    for side, path in zip(("fixed", "moving"), paths):
        user.pick_file(dock.pair.open_buttons[side], path)
    fixed, moving = (user.work.taken[side] for side in ("fixed", "moving"))
    grid = fixed.image.grid
    assert fixed.layer.multiscale
    assert not isinstance(fixed.image.data, np.ndarray)
    np.testing.assert_allclose(moving.layer.scale, 0.5)

    user.unfold(dock.pair)
    user.click(dock.pair.details["fixed"].paint)
    mask = viewer.layers.selection.active
    assert mask.data.size < 0.5 * grid.size
    mask.data[:200, :200] = 1
    user.click(dock.pair.fold)
    user.click(dock.registering.go)
    assert re.search("OK.*unreliable.*mirrored", user.verdict)
    x, y = map(int, re.search(r"near \((\d+), (\d+)\) µm", user.verdict).groups())
    assert np.abs(grid.world_to_index([x, y]) - [1025, 1725]).max() < 225
    assert np.percentile(truth.errors(user.state.transform), 90) < 1  # the rest is torn

    viewer.scene.camera.zoom = 2 / grid.spacing[0]
    user.wait()
    overlay = viewer.layers["Overlay"]
    np.testing.assert_allclose(overlay.scale, grid.spacing)
    assert np.corrcoef(overlay.data[..., 0].ravel(), overlay.data[..., 1].ravel())[0, 1] > 0.8

    automatic, far = user.state.transform, grid.centre + 0.3 * grid.extent
    user.click(dock.landmarks.view_buttons["overlaid"])
    user.drag("overlay", grid.centre, (5, 0), SHIFT)
    assert np.linalg.norm(user.state.transform(grid.centre) - automatic(grid.centre)) > 1
    np.testing.assert_allclose(user.state.transform(far), automatic(far))
    assert "within 2 µm" in user.verdict  # tiles judge a correction too
    user.press("Z", CTRL)
    user.click(dock.landmarks.view_buttons["overlaid"])

    ring = (np.array([[4, 4], [6, 4], [6, 6], [4, 6], [4, 4]]) * grid.shape[0] / 10).tolist()
    tumour = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    across = {"type": "LineString", "coordinates": [[1000, 1025], [1725, 1025], [2400, 1025]]}
    line = {"type": "Feature", "geometry": across, "properties": {"name": "Margin"}}
    (tmp_path / "he.geojson").write_text(json.dumps([tumour, line]))
    user.unfold(dock.export)
    user.pick_file(dock.export.qupath, tmp_path / "he.geojson")
    user.pick_file(dock.export.annotations.sides["fixed"], tmp_path / "ihc.geojson")
    carried = json.loads((tmp_path / "ihc.geojson").read_text())
    corner = (np.array(carried[0]["geometry"]["coordinates"][0][0]) - 0.5) * 0.5
    np.testing.assert_allclose(truth.to_fixed(corner) / 0.5 + 0.5, ring[0], atol=1)
    assert "1 on unreliable tissue (Margin)" in user.message
    outlines = viewer.layers["ihc"]
    assert (outlines.visible, moving.layer.visible, outlines.edge_width) == (True, True, 1)
    user.choose(dock.check.blend, "Two colours")
    assert not outlines.visible  # over the overlay it would lie in the wrong place

    user.choose(dock.export.layer, moving.layer.name)
    user.click(dock.export.apply)
    warped = viewer.layers[-1]
    assert warped.multiscale
    assert not isinstance(warped.data[0], np.ndarray)

    clicked = threading.Event()

    def stop_when_offered(*_):
        if dock.export.stop.isVisible() and not clicked.is_set():
            user.click(dock.export.stop, wait=False)
            clicked.set()

    def hold_the_writer(message, _):
        if message.endswith("%"):
            clicked.wait(60)

    dock.bench.told.connect(stop_when_offered)
    dock.bench.told.connect(hold_the_writer, Qt.ConnectionType.DirectConnection)
    user.pick_file(dock.export.save, tmp_path / "out")
    assert "stopped" in user.message
    assert not [*tmp_path.glob("out"), *tmp_path.glob(".napari-reg*")]

    user.pick_file(dock.export.save, tmp_path / "out")
    saved = nr.read_image(tmp_path / "out" / "warped.ome.tif")
    assert saved.grid.matches(grid)
    box = np.s_[1600:1700, 1600:1700]
    assert np.abs(saved.data[box] - warped.data[0][box].astype(int)).mean() < 3


def test_aligning_on_one_channel_saves_them_all(user, tmp_path):
    plane = ndimage.gaussian_filter(np.random.default_rng(0).random((96, 96), np.float32), 2)
    stack = np.stack([plane, 2 * plane], axis=-1)
    moving = nr.Image(stack, spacing=(1, 1), channel_names=("CD3", "DAPI"), name="if")
    user.open_pair(nr.Image(plane, spacing=1, name="nuclei"), moving)
    user.unfold(user.dock.pair)
    user.type_in(user.dock.pair.details["moving"].axis_fields[0], "1")
    assert "DAPI" in user.dock.pair.details["moving"].axis_fields[0].text()
    assert user.work.workspace.pair.moving.channels == 1
    user.click(user.dock.registering.go)
    user.pick_file(user.dock.export.save, tmp_path / "out")
    assert nr.read_image(tmp_path / "out" / "warped.tif").channel_names == ("CD3", "DAPI")
