"""Work that is done later, or off the window's thread."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_reg.deferred import torch
from napari_reg.geometry.tiling import keep_to_one_core


def delayed(parent: QObject, slot: Callable[[], object]) -> QTimer:
    """Return a timer that calls `slot` once. Starting it again meanwhile puts the call off."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.timeout.connect(slot)
    return timer


class Lane(QObject):
    """Runs jobs in turn on one thread, and hands their results to the window's thread.

    A job that is still waiting gives way to a newer one with the same key, so a view that cannot
    keep up skips frames instead of lagging.
    """

    _done = Signal(object)

    def __init__(self, on_error: Callable[[Exception], object], *, one_core: bool = False) -> None:
        super().__init__()
        self._on_error = on_error
        self._worker = ThreadPoolExecutor(1, "napari-reg", _start_on_one_core if one_core else None)
        self._waiting: dict[Hashable, tuple[Callable[[], Any], Callable[[Any], object]]] = {}
        self._owed = 0
        self._last: list[Future[None]] = []
        self._is_closed = False
        self._done.connect(self._deliver)

    @property
    def is_idle(self) -> bool:
        return not self._owed

    def submit(
        self,
        job: Callable[[], Any],
        then: Callable[[Any], object] = lambda result: None,
        key: Hashable = None,
    ) -> None:
        if not self._is_closed:
            key = object() if key is None else key
            self._waiting[key] = job, then
            self._owed += 1
            self._last = [self._worker.submit(self._work, key)]

    def linger(self, seconds: float) -> None:
        """Wait a little for the last job. Each is waited for once at most."""
        wait(self._last, seconds)
        self._last = []

    def close(self, *, finish: bool = False) -> None:
        """Deliver nothing more. With `finish`, wait until every job has run."""
        self._is_closed = True
        self._worker.shutdown(wait=finish, cancel_futures=not finish)

    def _work(self, key: Hashable) -> None:
        answer = None
        if waiting := self._waiting.pop(key, None):
            job, then = waiting
            try:
                answer = partial(then, job())
            except Exception as error:
                answer = partial(self._on_error, error)
        if not self._is_closed:
            self._done.emit(answer)

    def _deliver(self, answer: Callable[[], object] | None) -> None:
        try:
            if answer and not self._is_closed:
                answer()
        except Exception as error:
            self._on_error(error)
        finally:
            self._owed -= 1


def _start_on_one_core() -> None:
    """Idle OpenMP workers spin, which would slow a run and the window."""
    torch.get_num_threads()  # imports torch, without which there is nothing to limit
    keep_to_one_core()
