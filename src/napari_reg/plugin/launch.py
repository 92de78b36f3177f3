"""napari with the dock open, for `napari-reg gui` and `napari-reg demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from napari_reg import io

if TYPE_CHECKING:
    from napari import Viewer

    from napari_reg.plugin.dock import Dock


def launch(
    fixed: Path | None = None,
    moving: Path | None = None,
    *,
    sample: str | None = None,
    register: bool = False,
) -> None:
    """Open the files or a sample, register them if asked, and return when the window closes."""
    import napari

    from napari_reg.plugin.layers.showing import layer_data, named_apart
    from napari_reg.plugin.reader import sample_layers
    from napari_reg.workspace import SIDES

    # Read first: a bad file is then reported where the command was typed.
    files = [(side, path) for side, path in zip(SIDES, (fixed, moving)) if path]
    layers = [layer_data(io.read_image(path), side) for side, path in files]
    viewer = napari.Viewer(title="napari-reg")
    make_room(viewer)
    for data in sample_layers(sample) if sample else layers:
        viewer.add_layer(napari.layers.Layer.create(*named_apart(data, viewer.layers)))
    dock = open_dock(viewer)
    if register:
        dock.register_when_shown()
    napari.run()


def open_dock(viewer: Viewer) -> Dock:
    return viewer.window.add_plugin_dock_widget("napari-reg", "Register")[1]


def make_room(viewer: Viewer) -> None:
    """napari's first window is too small for a canvas between two docks."""
    from qtpy.QtGui import QGuiApplication

    if (screen := QGuiApplication.primaryScreen()) and viewer.window.geometry()[2] < 1200:
        room = screen.availableGeometry()
        width, height = min(1500, room.width()), min(900, room.height() - 30)
        viewer.window.set_geometry(room.left(), room.top() + 30, width, height)
