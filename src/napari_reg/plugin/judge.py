"""A verdict on alignments that no run has judged, once the hand has come to rest."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import QObject, QTimer, Signal

from napari_reg.plugin.bench import Bench
from napari_reg.quality import Verdict
from napari_reg.transforms import Transform
from napari_reg.workspace import State
from napari_reg.workspace.judging import verdict_on


class Judge(QObject):
    judged = Signal()

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self._latest: dict[Transform, Verdict] = {}
        self._soon = QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._start)
        bench.changed.connect(self._put_off)

    @property
    def is_idle(self) -> bool:
        return not self._soon.isActive()

    def verdict_on(self, state: State) -> Verdict | None:
        return state.verdict or self._latest.get(state.transform)

    def _put_off(self) -> None:
        workspace = self.bench.work and self.bench.work.workspace
        state = workspace and workspace.is_settled and workspace.state
        if state and state.is_aligned and not self.verdict_on(state):
            self._soon.start(400)
        else:
            self._soon.stop()

    def _start(self) -> None:
        if work := self.bench.work:
            state = work.workspace.state
            job = partial(verdict_on, state, work.workspace.pair)
            self.bench.judging.submit(job, partial(self._finish, state), key="verdict")

    def _finish(self, state: State, verdict: Verdict) -> None:
        self._latest = {state.transform: verdict}
        self.judged.emit()
