"""An alignment off the window's thread, with a layer that shows it as it goes."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from napari_reg.geometry import Landmarks
from napari_reg.plugin.lane import Lane
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.shapes.layers import Source, add_layer, layer_beside
from napari_reg.plugin.shapes.outcome import Outcome, align
from napari_reg.pointsets.shape import Shape
from napari_reg.stages import Shapes

_PREVIEW_PAUSE = 0.4


class _Cancelled(Exception):
    pass


class Aligner(QObject):
    stepped = Signal(int)  # per cent
    ended = Signal(object)  # the Outcome, an Exception, or None if cancelled
    _previewed = Signal(object)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.is_running = False
        self._viewer, self._lane, self._stop = viewer, Lane(self._end), threading.Event()
        self._preview: Layer | None = None
        self._next_preview = 0.0
        self._previewed.connect(self._show)

    def start(self, fixed: Source, moving: Source, stage: Shapes, pairs: Landmarks | None) -> None:
        def job() -> Outcome | None:
            with suppress(_Cancelled):
                return align(fixed, moving, stage, pairs, partial(self._watch, fixed))
            return None

        self._stop.clear()
        self.is_running, self._next_preview = True, 0.0
        self._lane.submit(job, self._end)

    def cancel(self) -> None:
        self._stop.set()

    def shut_down(self) -> None:
        self.cancel()
        self._lane.close()

    def drop_preview(self) -> None:
        if self._preview in self._viewer.layers:
            self._viewer.layers.remove(self._preview)
        self._preview = None

    def _watch(self, fixed: Source, done: float, preview: Callable[[], Shape]) -> None:
        """On the worker's thread."""
        if self._stop.is_set():
            raise _Cancelled
        self.stepped.emit(round(100 * done))
        if time.monotonic() > self._next_preview:
            self._previewed.emit(layer_beside(fixed, preview(), "Aligning…"))
            self._next_preview = time.monotonic() + _PREVIEW_PAUSE

    def _show(self, data: LayerData) -> None:
        if self._preview is not None:
            self._preview.data = data[0]
        elif not self._stop.is_set():
            self._preview = add_layer(self._viewer, data)

    def _end(self, answer: Outcome | Exception | None) -> None:
        self.is_running = False
        self.drop_preview()
        self.ended.emit(answer)
