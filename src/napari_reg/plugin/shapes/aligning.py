"""An alignment off the window's thread, with a layer that shows it as it goes."""

from __future__ import annotations

import threading
import time
from dataclasses import replace
from functools import partial

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from napari_reg.errors import InputError
from napari_reg.geometry import Landmarks
from napari_reg.plugin.lane import Lane
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.shapes.layers import Source, add_layer, layer_beside
from napari_reg.plugin.shapes.outcome import DISPLACEMENT, DISTANCE, Outcome
from napari_reg.pointsets import structures
from napari_reg.pointsets.pairing import as_shapes
from napari_reg.pointsets.shape import Shape, warp_shape
from napari_reg.shapes import register_points
from napari_reg.stages import Progress, Shapes

_PREVIEW_PAUSE = 0.4
# napari draws more points than this too slowly.
_MOST_SHOWN, _MOST_PREVIEWED = 100_000, 2000


class Cancelled(Exception):
    pass


class Aligner(QObject):
    stepped = Signal(int)  # per cent
    ended = Signal(object)  # the Outcome, or an Exception such as Cancelled
    _previewed = Signal(object)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.is_running = False
        self._viewer, self._lane, self._stop = viewer, Lane(self._end), threading.Event()
        self._preview: Layer | None = None
        self._next_preview = 0.0
        self._previewed.connect(self._show)

    def start(self, fixed: Source, moving: Source, stage: Shapes, pairs: Landmarks | None) -> None:
        self._stop.clear()
        self.is_running, self._next_preview = True, 0.0
        self._lane.submit(partial(self._align, fixed, moving, stage, pairs), self._end)

    def cancel(self) -> None:
        self._stop.set()

    def shut_down(self) -> None:
        self.cancel()
        self._lane.close()

    def drop_preview(self) -> None:
        if self._preview in self._viewer.layers:
            self._viewer.layers.remove(self._preview)
        self._preview = None

    def _align(
        self, fixed: Source, moving: Source, stage: Shapes, pairs: Landmarks | None
    ) -> Outcome:
        """On the worker's thread."""
        if fixed.given.ndim != moving.given.ndim:  # even a flat one, as they are shown together
            raise InputError("One layer is 2D and the other 3D; choose two of one kind.")
        own, other = as_shapes(fixed.given, moving.given, stage.use)
        watch = partial(self._watch, fixed, _thinned(other, _MOST_PREVIEWED))
        result = register_points(own, other, stage, landmarks=pairs, on_progress=watch)
        shown = other if other.faces is not None else _thinned(other, _MOST_SHOWN)
        aligned = warp_shape(shown, result.transform)
        moved = structures.beyond_rigid(aligned.points * own.scale_to(other), shown.points)
        left = structures.distances(own, shown, result.transform)[1]
        return Outcome(fixed, moving, result, aligned, {DISTANCE: left, DISPLACEMENT: moved})

    def _watch(self, fixed: Source, few: Shape, step: Progress) -> None:
        if self._stop.is_set():
            raise Cancelled
        self.stepped.emit(round(100 * step.fraction))
        if time.monotonic() > self._next_preview:
            self._previewed.emit(layer_beside(fixed, warp_shape(few, step.transform), "Aligning…"))
            self._next_preview = time.monotonic() + _PREVIEW_PAUSE

    def _show(self, data: LayerData) -> None:
        if self._preview is not None:
            self._preview.data = data[0]
        elif not self._stop.is_set():
            self._preview = add_layer(self._viewer, data)

    def _end(self, answer: Outcome | Exception) -> None:
        self.is_running = False
        self.drop_preview()
        self.ended.emit(answer)


def _thinned(shape: Shape, count: int) -> Shape:
    rows = np.sort(np.random.default_rng(0).permutation(len(shape.points))[:count])
    labels = None if shape.labels is None else shape.labels[rows]
    return replace(shape, points=shape.points[rows], faces=None, labels=labels)
