"""napari's camera and sliders, in terms of the fixed image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from napari.components import ViewerModel

from napari_reg.geometry import Grid, matrices
from napari_reg.plugin.layers.taking import Taken, unit_factor
from napari_reg.workspace.views.plane import Plane


@dataclass(frozen=True, eq=False)
class Window:
    """The plane on screen, and its first pixel and steps along napari's two displayed axes.

    napari shows a 2D layer's axes in the order that its own last two dimensions are in, so what is
    given to it may have to be transposed.
    """

    plane: Plane
    start: np.ndarray
    step: np.ndarray
    screen_pixel: float
    is_transposed: bool

    def to_layer(self, world: np.ndarray) -> np.ndarray:
        points = self.start + self.plane.to_pixels(world) * self.step
        return points[..., ::-1] if self.is_transposed else points


class Camera:
    """Valid until the viewer's layers or displayed axes change."""

    def __init__(self, viewer: ViewerModel, fixed: Taken) -> None:
        self.viewer, self.fixed = viewer, fixed
        self.grid = Grid(fixed.image.grid.shape, fixed.index_to_napari)
        self.axes = [axis - viewer.dims.ndim + self.grid.ndim for axis in viewer.dims.displayed]
        shown = viewer.layers.extent.units  # the smallest that any layer has
        self.factor = unit_factor(fixed.layer.units[-1], shown[-1]) if shown else 1.0

    @property
    def shows_a_slice(self) -> bool:
        return len(self.axes) == 2 and min(self.axes) >= 0

    def show_all(self) -> None:
        """Fit the fixed image to the canvas, and stay on the slice."""
        self.viewer.scene.camera.center = (0, *self.grid.centre[self.axes] * self.factor)
        extent = np.ptp(self.grid.corners, axis=0)[self.axes] * self.factor
        self.viewer.scene.camera.zoom = 0.95 * float(np.min(self.viewer.canvas.size / extent))

    def centre_on(self, world: np.ndarray) -> None:
        point = matrices.apply(np.linalg.inv(self.fixed.to_world), world) * self.factor
        dims = self.viewer.dims
        if len(point) == 3:
            dims.set_point(range(dims.ndim - 3, dims.ndim), point.tolist())
        self.viewer.scene.camera.center = (0, *point[self.axes])

    def place(self) -> tuple[np.ndarray, float]:
        """Return the fixed point in the middle of the canvas, and the width that is on show."""
        camera, grid = self.viewer.scene.camera, self.grid
        point = np.array(self.viewer.dims.point[-grid.ndim :])
        point[self.axes] = camera.center[-2:]
        width = max(self.viewer.canvas.size) / (camera.zoom * self._world_unit)
        return matrices.apply(self.fixed.to_world, point / self.factor), width

    def look_at(self, world: np.ndarray, width: float) -> None:
        self.centre_on(world)
        if width < self.fixed.image.grid.extent.max():
            self.viewer.scene.camera.zoom = max(self.viewer.canvas.size) / width / self._world_unit
        else:
            self.show_all()

    @property
    def _world_unit(self) -> float:
        """How long one unit of the fixed world is in napari's."""
        return self.factor / matrices.mean_scale(self.fixed.to_world)

    def window(self, density: float) -> Window | None:
        """Return the visible part of the fixed image, on its pixels or else the screen's."""
        grid, axes, dims, camera = self.grid, self.axes, self.viewer.dims, self.viewer.scene.camera
        screen_pixel = 1 / (camera.zoom * self.factor)
        centre = np.array(camera.center[-2:]) / self.factor
        half = np.array(self.viewer.canvas.size) / 2 * screen_pixel
        own = 1 / np.linalg.norm(grid.inverse_affine[:-1, axes], axis=0)
        step, corners = np.maximum(own, screen_pixel / density), grid.corners[:, axes]
        first, count = corners.min(axis=0) + step / 2, np.round(np.ptp(corners, axis=0) / step)
        low = np.floor((centre - half - first) / step).clip(0, None)
        high = np.minimum(np.ceil((centre + half - first) / step) + 1, count)
        if (high <= low).any():
            return None
        start = np.array(dims.point[-grid.ndim :]) / self.factor
        start[axes] = first + low * step
        rows, columns = np.maximum(high - low, 2).astype(int).tolist()
        steps = self.fixed.to_world[:-1, axes].T * step[:, None]
        plane = Plane((rows, columns), matrices.apply(self.fixed.to_world, start), steps)
        is_transposed = dims.order.index(dims.ndim - 2) > dims.order.index(dims.ndim - 1)
        return Window(plane, start[axes], step, screen_pixel, is_transposed)
