"""Removing a layer without crashing OpenGL.

napari sends a removed layer's last OpenGL commands to whichever context is current. Once Qt has
drawn the rest of the window that is no longer the canvas's, and a later draw can crash the process.
"""

from __future__ import annotations

from napari.components import ViewerModel
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QOpenGLWidget, QWidget


class _Guard(QObject):
    def make_current(self) -> None:
        self.parent().makeCurrent()  # type: ignore[union-attr]


def guard_removals(viewer: ViewerModel, centre: QWidget) -> None:
    """Make the canvas inside `centre` current before each removal, for as long as it lives."""
    canvas = centre.findChild(QOpenGLWidget)
    if canvas and not canvas.findChild(_Guard):
        viewer.layers.events.removing.connect(_Guard(canvas).make_current)
