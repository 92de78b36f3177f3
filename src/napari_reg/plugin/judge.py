"""The verdict to show. What no run has judged is judged once the hand has come to rest."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_reg.geometry import Pair
from napari_reg.plugin.bench import Bench
from napari_reg.plugin.lane import delayed
from napari_reg.quality import Verdict
from napari_reg.transforms import Transform
from napari_reg.workspace import State
from napari_reg.workspace.judging import verdict_of_images, verdict_of_run, with_checks


class Judge(QObject):
    judged = Signal()

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self._latest: dict[Transform, Verdict] = {}
        self._soon = delayed(self, self._start)
        bench.changed.connect(self._put_off)

    @property
    def is_idle(self) -> bool:
        return not self._soon.isActive()

    def verdict_on(self, state: State) -> Verdict | None:
        """Return the verdict that would be saved, or None while the images are being judged."""
        if not self.bench.work:
            return None
        pair = self.bench.work.workspace.pair
        own = self._of_images(state, pair)
        return own and with_checks(own, state, pair)

    def _of_images(self, state: State, pair: Pair) -> Verdict | None:
        return verdict_of_run(state, pair) or self._latest.get(state.transform)

    def _put_off(self) -> None:
        workspace = self.bench.work and self.bench.work.workspace
        state = workspace and workspace.is_settled and workspace.state
        if workspace and state and state.is_aligned and not self._of_images(state, workspace.pair):
            self._soon.start(400)
        else:
            self._soon.stop()

    def _start(self) -> None:
        if work := self.bench.work:
            state = work.workspace.state
            job = partial(verdict_of_images, state, work.workspace.pair)
            self.bench.judging.submit(job, partial(self._finish, state), key="verdict")

    def _finish(self, state: State, verdict: Verdict) -> None:
        self._latest = {state.transform: verdict}
        self.judged.emit()
