"""Two results side by side, showing the same place."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_reg.geometry import units
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.panes.pane import Pane
from napari_reg.plugin.sections.figures import WORDS, on_folds
from napari_reg.plugin.widgets import Combo, Text, button, column, figure, row
from napari_reg.workspace import State
from napari_reg.workspace.comparing import Comparison, compare, other_results
from napari_reg.workspace.views.maps import Legend
from napari_reg.workspace.views.marks import Marks
from napari_reg.workspace.views.scene import Painter, Scene


class ResultPane(Pane):
    """An overlay to look at. A click places nothing."""

    shown = Signal(object)

    def __init__(self, bench: Bench, work: Work, cut: int, painter: Painter) -> None:
        super().__init__(bench, work, "overlay", cut)
        self.legend: Legend | None = None  # that its map would have on its own
        self.painter, self.is_other = painter, painter is not work.painter

    @property
    def state(self) -> State:
        return (self.is_other and self.bench.compared) or super().state

    @property
    def is_editable(self) -> bool:
        return False

    def _show(self, drawn: tuple[Scene, Marks]) -> None:
        if self.work is self.bench.work:
            self.scene, self._warped_marks = drawn
            self.legend = self.scene.map.legend if self.scene.map else None
            self.shown.emit(self)

    def _title(self) -> str:
        return super()._title().replace("Overlay", "Other" if self.is_other else "Now")


class ComparisonView(QWidget):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.panes: list[ResultPane] = []
        self._work: Work | None = None
        self._asked: tuple[State, State] | None = None
        self.other = Combo("The result to compare with.", partial(bench.compare, beside=True))
        self.distance = Text(name="hint")
        self.notes = Text(), Text()  # on the other result, and on the present one
        done = button("Done", "Go back to napari's canvas.", lambda: bench.show("overlay"))
        self._grid = QGridLayout()
        self._grid.setSpacing(4)
        layout = column(self, row("Other", self.other, done), self.distance, self._grid)
        layout.setStretch(2, 1)
        for signal in (bench.restyled, bench.changed, bench.settled):
            signal.connect(self._update)

    def showEvent(self, event: object) -> None:
        self._update()

    def _update(self) -> None:
        bench, work, other = self.bench, self.bench.work, self.bench.compared
        if work is not self._work:
            self._build(work)
        if not (work and other and bench.view == "compared"):
            return
        workspace = work.workspace
        offered = dict.fromkeys([*other_results(workspace.history), other])
        numbers = {state: index for index, state in enumerate(workspace.history.states)}
        self.other.offer([(f"{numbers[own]}  {own.label}", own) for own in offered], other)
        if workspace.is_settled and self._asked != (asked := (other, workspace.state)):
            self._asked = asked
            for note, state in zip(self.notes, asked):
                note.say(f"{state.label}\nChecking…")
            job = partial(compare, *asked, workspace.pair)
            bench.judging.submit(job, partial(self._show, asked), key=self)
        self._refresh()

    def _build(self, work: Work | None) -> None:
        if self._work:
            self._work.navigator.moved.disconnect(self._refresh)
        for pane in self.panes:
            pane.hide()
            pane.deleteLater()
        self._work, self.panes, self._asked = work, [], None
        if not work:
            return
        work.navigator.moved.connect(self._refresh)
        cuts = work.navigator.cuts
        # A painter remembers one transform's support, so the other result has its own.
        painters = copy.copy(work.painter), work.painter
        for side, note in enumerate(self.notes):
            self._grid.addWidget(note, 0, side)
            self._grid.setColumnStretch(side, 1)
            for cut in cuts:
                self.panes.append(ResultPane(self.bench, work, cut, painters[side]))
                self.panes[-1].shown.connect(self._share_legend)
                self._grid.addWidget(self.panes[-1], 1 + cut, side)
        for cut in range(3):
            self._grid.setRowStretch(1 + cut, int(cut in cuts))

    def _share_legend(self, latest: ResultPane) -> None:
        """Give all maps of one kind the widest scale, so that a colour means the same in each."""
        title = latest.legend and latest.legend.title
        alike = {p: p.legend for p in self.panes if p.legend and p.legend.title == title}
        for pane in alike:
            if pane.scene and pane.scene.map:
                widest = max(alike.values(), key=lambda legend: legend.values[-1])
                pane.scene = replace(pane.scene, map=replace(pane.scene.map, legend=widest))
                pane.update()
        latest.update()
        self.bench.drawn.emit(latest.scene)

    def _refresh(self) -> None:
        for pane in self.panes:
            pane.refresh()

    def _show(self, asked: tuple[State, State], found: Comparison) -> None:
        if asked != self._asked or not self._work:
            return
        unit = units.symbol(self._work.workspace.pair.moving.grid.unit)
        for note, state, own in zip(self.notes, asked, found.summaries):
            tre = "" if own.tre is None else f" TRE {figure(own.tre)} {unit}."
            folds = on_folds(state, own.folded)
            off = f" {own.disagreeing:.0%} of regions are off." if own.disagreeing else ""
            note.say(f"{state.label}\n{WORDS[own.status]}.{tre}{off} {folds}")
        mean, worst = figure(np.mean(found.distances)), figure(np.max(found.distances))
        self.distance.say(f"The two are {mean} {unit} apart on average, and {worst} at most.")
