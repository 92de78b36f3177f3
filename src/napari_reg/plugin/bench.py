"""What all parts of the dock share: the open workspace, and how it is being looked at."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from napari.components import ViewerModel
from qtpy.QtCore import QObject, QTimer, Signal

from napari_reg.plugin.lane import Lane, delayed
from napari_reg.plugin.layers.taking import Taken
from napari_reg.workspace import Side, State, Workspace
from napari_reg.workspace.guidance import matches_of
from napari_reg.workspace.measures import Measures, measure
from napari_reg.workspace.placing import Placer
from napari_reg.workspace.running import explain
from napari_reg.workspace.views.navigation import Navigator
from napari_reg.workspace.views.scene import Look, Painter, natural_blend

# "overlay" and "layers" are in napari's canvas; "compared" shows two results, and the others are
# where landmarks are placed.
View = Literal["overlay", "layers", "side by side", "overlaid", "compared"]

# A look at a run takes processor time from it, so the next waits for a multiple of that time.
# Without a GPU even moving the progress bar is dear, as Qt then draws the whole window.
_LEAST_PAUSE, _PAUSE_PER_LOOK, _LONGEST_SILENCE = 0.3, 12, 1.5


class Work:
    """A workspace, the layers that it came from, and the tools that act on it.

    Work that carries on from `earlier`, as after a change of pixel size, has its `identity`.
    """

    def __init__(
        self, workspace: Workspace, taken: dict[Side, Taken], earlier: Work | None = None
    ) -> None:
        self.workspace, self.taken = workspace, taken
        self.identity: object = earlier.identity if earlier else object()
        self.folder: Path | None = earlier.folder if earlier else None  # of the last save
        self.placer = Placer(workspace)
        self.navigator = Navigator(workspace)
        self.painter = Painter(workspace.pair)
        self.follow_contrast()

    def follow_contrast(self) -> None:
        """Use a layer's contrast limits, unless they are simply its whole range."""
        for side, taken in self.taken.items():
            if taken.image.is_label:
                continue
            low, high = limits = taken.layer.contrast_limits
            is_set = list(limits) != list(taken.layer.contrast_limits_range) and high > low
            self.painter.sources[side].limits = (float(low), float(high)) if is_set else None

    @property
    def contrast(self) -> tuple[object, ...]:
        return tuple(source.limits for source in self.painter.sources.values())


class Bench(QObject):
    opened = Signal()  # `work` is another, or None
    changed = Signal()  # as the workspace's
    settled = Signal()
    progressed = Signal()
    measured = Signal()
    restyled = Signal()  # `view` or `look` changed
    drawn = Signal(object)  # an overlay's scene reached the screen
    visited = Signal(str)  # the user wants to see this pair
    told = Signal(str, bool)  # a message, and whether it is a problem

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        self.work: Work | None = None
        self.view: View = "overlay"
        self.look = Look()
        self.compared: State | None = None
        self.measures: Measures | None = None
        self._lanes = [Lane(self.complain, one_core=True) for _ in range(3)]
        self.drawing, self.measuring, self.judging = self._lanes
        self.chores = Lane(self.complain)
        self._looked_at = self._next_look = self._next_report = 0.0
        self._watch, self._flicker = QTimer(self), QTimer(self)
        self._watch.timeout.connect(self._look_at_run)
        self._flicker.timeout.connect(self._flip)
        self._measure_soon = delayed(self, self._measure)
        self.drawn.connect(self._report)  # while the window is being redrawn anyway
        self.is_closed = False
        self._shows_moving = False

    @property
    def is_idle(self) -> bool:
        """Whether the screen has caught up with everything."""
        busy = self._watch.isActive() or self._measure_soon.isActive()
        return not busy and all(lane.is_idle for lane in (*self._lanes, self.chores))

    @property
    def obstacle(self) -> str:
        """Why the work cannot be changed just now, if it cannot."""
        if not self.work:
            return "Choose a fixed and a moving image first."
        return "Wait for the registration, or cancel it." if self.work.workspace.run else ""

    @property
    def is_placing(self) -> bool:
        return self.view in ("side by side", "overlaid")

    @property
    def shows_panes(self) -> bool:
        """Whether our own views stand in for napari's canvas."""
        return self.is_placing or self.view == "compared"

    @property
    def look_now(self) -> Look:
        """The look, with a flicker's present phase as its mix, and as a draft while it moves."""
        mix = float(self._shows_moving) if self.look.blend == "Flicker" else self.look.mix
        work = self.work if self.look.extra == "matches" else None
        matches = matches_of(work.workspace.state) if work else None
        return replace(self.look, mix=mix, matches=matches, is_draft=not self._is_still)

    @property
    def _is_still(self) -> bool:
        return not self.work or self.work.workspace.is_settled

    def await_drawing(self) -> None:
        """Give the pictures asked for a moment, so that the window is redrawn once, not twice."""
        self.drawing.linger(0.04)

    def open(self, work: Work | None) -> None:
        if old := self.work:
            self.stop_run()
            for signal in (old.workspace.changed, old.workspace.settled, old.workspace.told):
                signal.disconnect()
        self.work, self.measures, self.compared = work, None, None
        self.look = replace(self.look, against=None)
        if work:
            work.workspace.changed.connect(self._on_changed)
            work.workspace.settled.connect(self._on_settled)
            work.workspace.told.connect(self.warn)
            if not old or old.taken["fixed"].layer is not work.taken["fixed"].layer:
                self.look = Look(natural_blend(work.workspace.pair))
        if not work or self.view in ("layers", "compared"):
            self.view = "overlay"
        self.opened.emit()
        self.measured.emit()
        self.restyle()
        self._on_changed()
        self._on_settled()

    def close(self) -> None:
        self.open(None)
        self.is_closed = True
        self._flicker.stop()
        for lane in self._lanes:
            lane.close()
        self.chores.close(finish=True)

    def show(self, view: View) -> None:
        was_comparing, self.view = self.view == "compared", view
        if was_comparing:
            return self.compare(None)
        self.restyled.emit()

    def restyle(self, **changes: Any) -> None:
        self.look = replace(self.look, **changes)
        if self.look.blend == "Flicker":
            self._flicker.start(round(1000 - 850 * self.look.mix))
        else:
            self._flicker.stop()
        self.restyled.emit()

    def visit(self, pair_id: str) -> None:
        if self.work:
            self.work.workspace.select(pair_id)
            self.work.navigator.go_to(pair_id)
            self.visited.emit(pair_id)

    def compare(self, state: State | None, *, beside: bool = False) -> None:
        """Show another state in one picture with the present one, or `beside` it."""
        self.compared = state
        if beside or self.view == "compared":
            self.view = "compared" if beside else "overlay"
        self.restyle(against=state.transform if state and not beside else None)
        self._measure()

    def attempt(self, action: Callable[[Work], object], *, quietly: bool = False) -> None:
        """Act on the work, and turn any error into a message. The last one is cleared first."""
        try:
            if self.work:
                if not quietly:
                    self.tell("")
                action(self.work)
        except Exception as error:
            self.complain(error)

    def doing(self, action: Callable[[Work], object]) -> Callable[..., None]:
        """Return a slot that attempts `action`."""
        return lambda *_: self.attempt(action)

    def tell(self, message: str) -> None:
        self.told.emit(message, False)

    def warn(self, message: str) -> None:
        self.told.emit(message, True)

    def complain(self, error: Exception) -> None:
        self.warn(explain(error))

    def _on_changed(self) -> None:
        if self._is_still or (self.work and self.work.workspace.run):
            self._measure()
        elif not self._measure_soon.isActive():  # a drag
            self._measure_soon.start(100)
        self.changed.emit()

    def _on_settled(self) -> None:
        if self.work and self.work.workspace.run and not self._watch.isActive():
            self._looked_at = 0.0
            self._next_look = time.monotonic() + _LEAST_PAUSE
            self._next_report = self._next_look + _LEAST_PAUSE
            self._watch.start(20)
        self.settled.emit()

    def _look_at_run(self) -> None:
        workspace, now = self.work and self.work.workspace, time.monotonic()
        if not (workspace and workspace.run):
            return self._watch.stop()
        if self._looked_at:  # a look lasts until the first tick after it has reached the screen
            self._next_look = now + max(_LEAST_PAUSE, _PAUSE_PER_LOOK * (now - self._looked_at))
            if self.drawing.is_idle and self.measuring.is_idle:
                self._looked_at = 0.0
        if workspace.run.is_over or now >= self._next_look:
            self._looked_at = now
            workspace.poll()
        elif now >= self._next_report:
            self._report()

    def _report(self) -> None:
        if self.work and self.work.workspace.run:
            self._next_report = time.monotonic() + _LONGEST_SILENCE
            self.progressed.emit()

    def stop_run(self) -> None:
        """Keep how far it got, so that it is in the autosave."""
        if self.work and (run := self.work.workspace.run):
            self.work.workspace.cancel()
            run.wait()
            self.work.workspace.poll()

    def _measure(self) -> None:
        if work := self.work:
            workspace = work.workspace
            samples = 250_000 if workspace.is_settled else 4_000
            job = partial(measure, workspace.state, workspace.pair, self.compared, samples=samples)
            self.measuring.submit(job, partial(self._on_measured, work), key="measures")

    def _on_measured(self, work: Work, measures: Measures) -> None:
        if work is self.work:
            self.measures = measures
            self.measured.emit()

    def _flip(self) -> None:
        self._shows_moving = not self._shows_moving
        self.restyled.emit()
