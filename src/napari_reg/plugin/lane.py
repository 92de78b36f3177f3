"""Slow work, off the window's thread."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal


class Lane(QObject):
    """Runs jobs in turn on one thread, and hands their results to the window's thread.

    A job that is still waiting gives way to a newer one with the same key, so a view that cannot
    keep up skips frames instead of lagging.
    """

    _done = Signal(object)

    def __init__(self, on_error: Callable[[Exception], object]) -> None:
        super().__init__()
        self._on_error = on_error
        self._worker = ThreadPoolExecutor(1, "napari-reg")
        self._waiting: dict[Hashable, tuple[Callable[[], Any], Callable[[Any], object]]] = {}
        self._owed = 0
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
            self._worker.submit(self._work, key)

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
