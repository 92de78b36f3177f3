"""Keeps the view layers up to date with the work, the camera and the sliders."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtGui import QGuiApplication

from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.canvas.camera import Camera, Window
from napari_reg.plugin.canvas.sides import name_sides
from napari_reg.plugin.canvas.unit_warning import UnitWarningFilter
from napari_reg.plugin.canvas.view_layers import LANDMARKS, OVERLAY, ViewLayers
from napari_reg.plugin.layers.showing import UPWARD
from napari_reg.workspace.views.marks import Marks, marks_on
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import EXTRAS, Look, Scene

_NO_SLICE = (
    "The overlay is for slices, so these are your layers as they are. "
    "Apply, under Export, adds the aligned image as a layer."
)


class Canvas(QObject):
    _outdated = Signal()

    def __init__(self, bench: Bench, keys: dict[str, Callable[[], None]]) -> None:
        super().__init__()
        self.bench, self.viewer = bench, bench.viewer
        self.layers = ViewLayers(self.viewer.layers, keys)
        self._unit_warning = UnitWarningFilter()
        self.is_idle = True
        self._framed: Work | None = None
        self._is_flipped = self._has_explained = self._is_covered = False
        self._plane: Plane | None = None
        self._style: tuple[object, ...] = ()
        # Queued, so that many changes make one request, and it still comes before the next redraw.
        self._outdated.connect(self._request, Qt.ConnectionType.QueuedConnection)
        bench.visited.connect(self._visit)
        bench.restyled.connect(self._hand_over)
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
        self.layers.close()
        self._unit_warning.close()
        self._flip(False)
        name_sides(self.viewer, None)

    def _flip(self, is_wanted: bool) -> None:
        """napari draws an axis downwards, which would stand a sagittal cut on its head."""
        if is_wanted != self._is_flipped:
            self._is_flipped, camera = is_wanted, self.viewer.scene.camera
            camera.orientation2d = ("up" if is_wanted else "down", camera.orientation2d[1])

    def _events(self) -> list[tuple[Any, Callable[..., None]]]:
        viewer, camera, dims = self.viewer, self.viewer.scene.camera.events, self.viewer.dims.events
        moves = (camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay)
        slots: list[Any] = [(event, self.refresh) for event in (*moves, viewer.canvas.events.size)]
        slots += [(camera.orientation, self.refresh), (viewer.events.reset_view, self._on_reset)]
        return [*slots, (viewer.layers.events.removed, self._on_removed)]

    def _on_reset(self) -> None:
        """With the axes rolled, napari has measured our 2D layers along the wrong ones."""
        if self.bench.work and self.layers.by_name:
            camera = Camera(self.viewer, self.bench.work.taken["fixed"])
            if camera.shows_a_slice and camera.axes != [camera.grid.ndim - 2, camera.grid.ndim - 1]:
                camera.show_all()

    def _on_removed(self, event: Any) -> None:
        """Removing the overlay goes back to the layers as they are; removing a map ends it."""
        ours = self.layers.by_name
        name = next((name for name, own in ours.items() if own is event.value), "")
        ours.pop(name, None)
        if name == OVERLAY and self.bench.work:
            self.bench.show("layers")
            self.bench.tell("The alignment is kept; choose a view under Check to see it again.")
        elif name in EXTRAS.values():
            self.bench.restyle(extra="none")

    def _hand_over(self) -> None:
        """The panes open on the place that the canvas shows, and hand theirs back."""
        was, self._is_covered, work = self._is_covered, self.bench.shows_panes, self.bench.work
        if was == self._is_covered or not work or work is not self._framed:
            return
        camera, view = Camera(self.viewer, work.taken["fixed"]), work.navigator.viewpoints["fixed"]
        if camera.shows_a_slice and self._is_covered:
            work.navigator.look_at(*camera.place())
        elif camera.shows_a_slice:
            camera.look_at(view.anchor, view.width)

    def _visit(self, pair_id: str) -> None:
        if work := self.bench.work:
            state, camera = work.workspace.state, Camera(self.viewer, work.taken["fixed"])
            point = state.landmarks.fixed[state.row(pair_id)]
            if camera.shows_a_slice and np.isfinite(point).all():
                camera.centre_on(point)
            self.refresh()

    def _request(self) -> None:
        bench, work, self.is_idle = self.bench, self.bench.work, True
        dims = self.viewer.dims
        self._flip(dims.ndisplay == 2 and dims.axis_labels[dims.displayed[0]] == UPWARD)
        camera = Camera(self.viewer, work.taken["fixed"]) if work else None
        name_sides(self.viewer, camera)
        if not (work and camera) or bench.view == "layers":
            return self.layers.withdraw()
        if not camera.shows_a_slice:
            if self.layers.by_name:
                self._has_explained = True
                bench.tell(_NO_SLICE)
            return self.layers.withdraw()
        if self._has_explained:
            self._has_explained = False
            bench.tell("")
        if work is not self._framed:
            self._framed = work
            camera.centre_on(work.workspace.pair.fixed.grid.centre)
            camera.show_all()
        if bench.shows_panes:
            return self.layers.keep_only(OVERLAY, LANDMARKS)
        screen = QGuiApplication.primaryScreen()
        if not (window := camera.window(screen.devicePixelRatio() if screen else 1)):
            return
        state, look = work.workspace.state, bench.look_now
        with_marks = state.landmarks and not work.workspace.run

        def draw() -> tuple[Scene, Marks | None]:
            marks = marks_on("overlay", state.landmarks, state.transform) if with_marks else None
            return work.painter.scene("overlay", window.plane, state.transform, look), marks

        bench.drawing.submit(draw, partial(self._show, work, window, look), key="canvas")
        bench.await_drawing()
        self._draw_ahead(work, window.plane, look)

    def _draw_ahead(self, work: Work, plane: Plane, look: Look) -> None:
        """Someone going through the slices will want the next, so the painter is given a start."""
        last, self._plane = self._plane, plane
        is_volume = last and len(last.origin) == len(plane.origin) == 3
        near = 3 * work.workspace.pair.fixed.grid.spacing.max()  # after a jump, there is no telling
        is_paging = last and is_volume and 1e-6 < plane.depth(last.origin) < near
        if last and is_paging and work.workspace.is_settled:
            ahead = replace(plane, origin=2 * plane.origin - last.origin)
            job = partial(
                work.painter.scene, "overlay", ahead, work.workspace.state.transform, look
            )
            self.bench.drawing.submit(job, key="ahead")

    def _show(
        self, work: Work, window: Window, look: Look, drawn: tuple[Scene, Marks | None]
    ) -> None:
        if (
            work is not self.bench.work
            or self.bench.view == "layers"
            or self.viewer.dims.ndisplay == 3
        ):
            return
        (scene, marks), layers, extra = drawn, self.layers, EXTRAS[look.extra]
        layers.cover(work.taken["fixed"].layer, work.taken["moving"].layer)
        extra = "" if look.extra == "matches" and scene.matches is None else extra
        layers.keep_only(OVERLAY, extra, LANDMARKS if work.workspace.state.landmarks else "")
        was, self._style = self._style, (scene.transform, look)
        layers.put_overlay(scene.pixels, window, thumbnail=was != self._style and not look.is_draft)
        if scene.map:
            layers.put_map(extra, scene.map, window)
        if scene.segments is not None:
            layers.put_segments(extra, scene.segments, window)
        if scene.matches is not None and scene.inliers is not None:
            layers.put_matches(extra, scene.matches, scene.inliers, window)
        if marks:
            thickness = work.workspace.pair.fixed.grid.spacing.max()
            layers.put_marks(marks, window, thickness, work.workspace.selected)
        else:
            layers.hide_marks()
        self.bench.drawn.emit(scene)
