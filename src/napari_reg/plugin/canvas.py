"""The overlay in napari's own canvas, as layers that hold just what is on screen.

They are 2D whatever the images are, and are drawn anew for each slice, so oblique volumes are cut
where they should be. The pair's own layers are hidden meanwhile, and shown again afterwards.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image as ImageLayer
from napari.layers import Layer, Points, Vectors
from napari.utils import Colormap
from qtpy.QtCore import QObject, Qt, Signal

from napari_reg.geometry import Grid, matrices
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.layers.taking import unit_factor
from napari_reg.workspace.views.maps import Map
from napari_reg.workspace.views.marks import COLOURS, Marks, marks_on
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import Look, Scene

OVERLAY, LANDMARKS = "Overlay", "Landmarks"
_EXTRAS = {"jacobian": "Jacobian", "magnitude": "Displacement", "grid": "Grid", "arrows": "Arrows"}
_MARK = "napari_reg_view"


def is_ours(layer: Layer) -> bool:
    return _MARK in layer.metadata


@dataclass(frozen=True, eq=False)
class _Window:
    """The plane on screen, and where its first pixel and its steps are along napari's two axes."""

    plane: Plane
    start: np.ndarray
    step: np.ndarray
    screen_pixel: float

    def to_napari(self, world: np.ndarray) -> np.ndarray:
        return self.start + self.plane.to_pixels(world) * self.step


class Canvas(QObject):
    _outdated = Signal()

    def __init__(self, bench: Bench, keys: dict[str, Callable[[], None]]) -> None:
        super().__init__()
        self.bench, self.viewer, self._keys = bench, bench.viewer, keys
        self.layers: dict[str, Layer] = {}
        self._hidden: dict[Layer, bool] = {}  # and whether each was visible
        self._needs_framing = self._is_restyled = False
        self._style: tuple[object, ...] = ()
        self.is_idle = True
        # Queued, so that many changes make one request, and it still comes before the next redraw.
        self._outdated.connect(self._request, Qt.ConnectionType.QueuedConnection)
        bench.opened.connect(self._on_opened)
        bench.visited.connect(self._visit)
        for signal in (bench.changed, bench.restyled):
            signal.connect(self.refresh)
        for event, slot in self._events():
            event.connect(slot)

    def refresh(self) -> None:
        if self.is_idle:
            self.is_idle = False
            self._outdated.emit()

    def close(self) -> None:
        for event, slot in self._events():
            event.disconnect(slot)
        self._withdraw()

    def _events(self) -> list[tuple[Any, Callable[..., None]]]:
        viewer, camera, dims = self.viewer, self.viewer.scene.camera.events, self.viewer.dims.events
        moves = (camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay)
        slots: list[Any] = [(event, self.refresh) for event in (*moves, viewer.canvas.events.size)]
        return [*slots, (viewer.layers.events.removed, self._on_removed)]

    def _on_opened(self) -> None:
        self._needs_framing = True

    def _on_removed(self, event: Any) -> None:
        """Removing the overlay goes back to the layers as they are; removing a map ends it."""
        name = next((name for name, own in self.layers.items() if own is event.value), None)
        if name is None:
            return
        del self.layers[name]
        if name == OVERLAY and self.bench.work:
            self.bench.show("layers")
            self.bench.tell("The alignment is kept; choose a view under Check to see it again.")
        elif name != LANDMARKS:
            self.bench.restyle(extra="none")

    def _withdraw(self) -> None:
        self._keep_only()
        for layer, was_visible in self._hidden.items():
            layer.visible = was_visible
        self._hidden = {}

    def _keep_only(self, *names: str) -> None:
        for name in set(self.layers) - set(names):
            if (layer := self.layers.pop(name)) in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def _request(self) -> None:
        bench, work, self.is_idle = self.bench, self.bench.work, True
        if not work or bench.view == "layers":
            return self._withdraw()
        if not self._can_cut(work):
            if self.layers:
                bench.tell(
                    "The overlay is for slices, so these are your layers as they are. "
                    "Apply, under Export, adds the aligned image as a layer."
                )
            return self._withdraw()
        if self._needs_framing:
            self._needs_framing = False
            self._frame(work)
        if bench.is_placing:
            return self._keep_only(OVERLAY, LANDMARKS)
        if not (window := self._window(work)):
            return
        state, look = work.workspace.state, bench.look_now
        with_marks = not work.workspace.run

        def draw() -> tuple[Scene, Marks | None]:
            marks = marks_on("overlay", state.landmarks, state.transform) if with_marks else None
            return work.painter.scene("overlay", window.plane, state.transform, look), marks

        bench.drawing.submit(draw, partial(self._show, work, window, look), key="canvas")
        bench.await_drawing()

    def _can_cut(self, work: Work) -> bool:
        return self.viewer.dims.ndisplay == 2 and min(self._axes(work)) >= 0

    def _axes(self, work: Work) -> list[int]:
        """Return the displayed axes, counted among the image's spatial ones."""
        dims = self.viewer.dims
        return [axis - dims.ndim + work.workspace.pair.ndim for axis in dims.displayed]

    def _shown_per_own_unit(self, work: Work) -> float:
        shown = self.viewer.layers.extent.units
        return unit_factor(work.taken["fixed"].layer.units[-1], shown[-1]) if shown else 1.0

    def _in_napari(self, work: Work) -> Grid:
        fixed = work.taken["fixed"]
        return Grid(fixed.image.grid.shape, fixed.index_to_napari)

    def _frame(self, work: Work) -> None:
        grid, factor = self._in_napari(work), self._shown_per_own_unit(work)
        self._centre_on(work, grid.centre)
        extent = np.ptp(grid.corners, axis=0)[self._axes(work)] * factor
        self.viewer.scene.camera.zoom = 0.95 * float(np.min(self.viewer.canvas.size / extent))

    def _centre_on(self, work: Work, point: np.ndarray) -> None:
        dims, point = self.viewer.dims, point * self._shown_per_own_unit(work)
        if len(point) == 3:
            dims.set_point(range(dims.ndim - 3, dims.ndim), point.tolist())
        self.viewer.scene.camera.center = (0, *point[self._axes(work)])

    def _visit(self, pair_id: str) -> None:
        if (work := self.bench.work) and self._can_cut(work):
            state = work.workspace.state
            point = state.landmarks.fixed[state.row(pair_id)]
            if np.isfinite(point).all():
                to_napari = np.linalg.inv(work.taken["fixed"].to_world)
                self._centre_on(work, matrices.apply(to_napari, point))

    def _window(self, work: Work) -> _Window | None:
        """Return the visible part of the fixed image, on its pixels or else the screen's."""
        viewer, grid, axes = self.viewer, self._in_napari(work), self._axes(work)
        factor, camera = self._shown_per_own_unit(work), viewer.scene.camera
        screen_pixel = 1 / (camera.zoom * factor)
        centre = np.array(camera.center[-2:]) / factor
        half = np.array(viewer.canvas.size) / 2 * screen_pixel
        own = 1 / np.linalg.norm(grid.inverse_affine[:-1, axes], axis=0)
        step = np.maximum(own, screen_pixel / self.bench.density(np.prod(viewer.canvas.size)))
        first = grid.corners.min(axis=0)[axes] + step / 2
        count = np.round(np.ptp(grid.corners, axis=0)[axes] / step)
        low = np.floor((centre - half - first) / step).clip(0, None)
        high = np.minimum(np.ceil((centre + half - first) / step) + 1, count)
        if (high <= low).any():
            return None
        start = np.array(viewer.dims.point[-grid.ndim :]) / factor
        start[axes] = first + low * step
        to_world = work.taken["fixed"].to_world
        rows, columns = np.maximum(high - low, 2).astype(int).tolist()
        steps = to_world[:-1, axes].T * step[:, None]
        plane = Plane((rows, columns), matrices.apply(to_world, start), steps)
        return _Window(plane, start[axes], step, screen_pixel)

    def _show(
        self, work: Work, window: _Window, look: Look, drawn: tuple[Scene, Marks | None]
    ) -> None:
        if work is not self.bench.work or self.bench.view == "layers" or not self._can_cut(work):
            return
        (scene, marks), extra = drawn, look.extra
        style = scene.transform, look
        self._is_restyled = style != self._style and not look.is_draft
        self._style = style
        self._hide_sources(work)
        names = [OVERLAY, _EXTRAS.get(extra, ""), LANDMARKS * bool(work.workspace.state.landmarks)]
        self._keep_only(*names)
        self._put_image(OVERLAY, scene.pixels, window.start, window.step, rgb=True)
        if scene.map:
            self._put_map(_EXTRAS[extra], scene.map, window)
        if scene.segments is not None:
            self._put_segments(_EXTRAS[extra], window.to_napari(scene.segments), window)
        if marks and marks.landmarks:
            self._put_marks(marks, window)
        elif LANDMARKS in self.layers and len(self.layers[LANDMARKS].data):
            self.layers[LANDMARKS].data = np.empty((0, 2))
        self.bench.drawn.emit(scene)

    def _hide_sources(self, work: Work) -> None:
        sources = list(dict.fromkeys(taken.layer for taken in work.taken.values()))
        if list(self._hidden) != sources or OVERLAY not in self.layers:
            self._withdraw()
            self._hidden = {layer: layer.visible for layer in sources}
            for layer in sources:
                layer.visible = False

    def _is_transposed(self) -> bool:
        """napari shows a 2D layer's axes in the order that its last two dimensions are in."""
        order = self.viewer.dims.order
        return order.index(len(order) - 2) > order.index(len(order) - 1)

    def _put(self, name: str, kind: type[Layer], data: Any, made: dict, **live: Any) -> Layer:
        """Make the layer with `made` and `live` settings, or update the `live` ones."""
        assert self.bench.work
        if layer := self.layers.get(name):
            if isinstance(layer, ImageLayer) and layer.data.shape == data.shape:
                layer.data[...] = data  # new data would have napari measure every layer again
                layer.refresh(extent=False, thumbnail=self._is_restyled)
            else:
                layer.data = data
            for setting, value in live.items():
                if not np.array_equal(getattr(layer, setting), value):
                    setattr(layer, setting, value)
            return layer
        units = self.bench.work.taken["fixed"].layer.units[-2:]
        layer = kind(data, name=name, units=units, metadata={_MARK: True}, **made, **live)
        for key, action in self._keys.items():
            layer.bind_key(key, lambda _, action=action: action(), overwrite=True)
        # Just above the pair, so that masks and annotations stay on top.
        layers = self.viewer.layers
        ours = [own for key, own in self.layers.items() if key != LANDMARKS]
        below = [own for own in (*self._hidden, *ours) if own in layers]
        self.layers[name] = layer
        layers.insert(1 + max(map(layers.index, below), default=-1), layer)
        layers.selection.active = self.layers[OVERLAY]
        return layer

    def _put_image(
        self, name: str, data: np.ndarray, start: np.ndarray, step: np.ndarray, **made: Any
    ) -> Layer:
        if self._is_transposed():
            data, start, step = data.swapaxes(0, 1), start[::-1], step[::-1]
        return self._put(name, ImageLayer, data, made, scale=step, translate=start)

    def _put_map(self, name: str, shown: Map, window: _Window) -> None:
        step = window.step * shown.plane.spacing / window.plane.spacing
        limits = (
            -0.01 * shown.legend.values[-1] * shown.legend.marks_folds,
            shown.legend.values[-1],
        )
        made = {"opacity": 0.7, "interpolation2d": "nearest", "contrast_limits": limits}
        values = np.where(shown.measured, shown.values, np.nan)
        layer = self._put_image(name, values, window.start, step, **made)
        if layer.metadata[_MARK] != shown.legend:
            layer.metadata[_MARK] = shown.legend
            colours = shown.legend.paint(np.linspace(*limits, 256)) / 255
            layer.colormap = Colormap(colours, name=f"{name} {shown.legend.high}")
            layer.contrast_limits = limits

    def _put_segments(self, name: str, segments: np.ndarray, window: _Window) -> None:
        segments = segments[..., ::-1] if self._is_transposed() else segments
        vectors = np.stack([segments[:, 0], segments[:, 1] - segments[:, 0]], axis=1)
        made = {"edge_color": "#00e5ff", "vector_style": "line", "opacity": 1.0}
        self._put(name, Vectors, vectors, made, edge_width=1.5 * window.screen_pixel)

    def _put_marks(self, marks: Marks, window: _Window) -> None:
        """A ring is a fixed point, and a cross is where its partner has been brought."""
        assert self.bench.work
        world = np.vstack([marks.points["fixed"], marks.points["moving"]])
        thickness = self.bench.work.workspace.pair.fixed.grid.spacing.max()
        near = window.plane.depth(world) <= thickness
        points = window.to_napari(world[near])[:, :: -1 if self._is_transposed() else 1]
        made = {"face_color": "transparent", "border_width": 0.18, "opacity": 1.0}
        layer = self._put(LANDMARKS, Points, points, made)
        layer.editable = False
        if len(points):
            layer.size = 13 * window.screen_pixel
            layer.symbol = np.repeat(["disc", "cross"], len(marks.landmarks))[near]
            layer.border_color = np.array([COLOURS[r] for r in marks.landmarks.roles] * 2)[near]
