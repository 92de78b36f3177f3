"""A registration on its own thread, which others look in on."""

from __future__ import annotations

import gc
import logging
import threading
from collections import deque
from contextlib import closing

from napari_reg.errors import RegistrationError
from napari_reg.geometry import Pair
from napari_reg.registration import register_steps
from napari_reg.result import Result
from napari_reg.stages import Progress
from napari_reg.workspace.state import Request

logger = logging.getLogger(__name__)


def explain(error: BaseException) -> str:
    """Return one sentence about `error` for the user, and log it if it was not foreseen."""
    if isinstance(error, RegistrationError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename or 'a file'}; check the folder and try again."
    if isinstance(error, MemoryError) or "memory" in str(error).lower():
        return "There is not enough memory; close other programs, or use smaller images."
    logger.error("Unexpected error", exc_info=error)
    detail = str(error).partition("\n")[0]
    return f"Something went wrong ({type(error).__name__}: {detail}); your work is kept."


class Run:
    """Starts at once. It never waits for a watcher, so being watched does not slow it."""

    def __init__(self, pair: Pair, request: Request) -> None:
        self.request = request
        self.latest: Progress | None = None
        self.finished_stages: deque[Progress] = deque()
        self.scores: list[tuple[int, float]] = []  # each step's stage and score
        self.result: Result | None = None
        self.error = ""
        self.cancelled = False
        self._thread = threading.Thread(target=self._work, args=(pair,), name="napari-reg run")
        self._thread.start()

    @property
    def is_over(self) -> bool:
        return not self._thread.is_alive()

    def wait(self) -> None:
        self._thread.join()

    def _work(self, pair: Pair) -> None:
        # A full collection of a viewer's objects holds every thread up for tenths of a second.
        gc.freeze()
        try:
            self._step_through(pair)
        except Exception as error:
            self.error = explain(error)
        finally:
            gc.unfreeze()

    def _step_through(self, pair: Pair) -> None:
        request = self.request
        steps = register_steps(
            pair.fixed,
            [pair.moving, *request.contrasts],
            request.recipe,
            landmarks=request.landmarks,
            masks=request.masks,
            initial=request.initial,
            device=request.device,
        )
        with closing(steps):
            while not self.cancelled and threading.main_thread().is_alive():
                try:
                    progress = next(steps)
                except StopIteration as stop:
                    self.result = stop.value
                    return
                if self.latest and self.latest.stage_index != progress.stage_index:
                    self.finished_stages.append(self.latest)
                self.scores.append((progress.stage_index, progress.score))
                self.latest = progress
