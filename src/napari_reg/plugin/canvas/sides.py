"""A line on napari's canvas that says which of the patient's sides is where."""

from __future__ import annotations

from napari.components import ViewerModel
from napari.components.overlays import TextOverlay

from napari_reg.plugin.canvas.camera import Camera
from napari_reg.workspace.views.navigation import side_towards

_KEY = "napari_reg_sides"


def name_sides(viewer: ViewerModel, camera: Camera | None) -> None:
    """With no camera, or one that shows no slice of a medical volume, nothing is said."""
    overlays, grid, text = viewer.canvas.overlays, camera and camera.fixed.image.grid, ""
    if camera and camera.shows_a_slice and grid and (grid.frame, grid.ndim) == ("ras", 3):
        vertical, horizontal = camera.fixed.to_world[:-1, camera.axes].T
        runs = viewer.scene.camera.orientation2d
        top = side_towards(vertical if runs[0] == "up" else -vertical)
        left = side_towards(horizontal if runs[1] == "left" else -horizontal)
        text = f"Patient's {left} at the left, {top} at the top"
    if text and _KEY not in overlays:
        overlays[_KEY] = TextOverlay(font_size=9, position="top_left")
    if _KEY in overlays:
        overlays[_KEY].text, overlays[_KEY].visible = text, bool(text)
