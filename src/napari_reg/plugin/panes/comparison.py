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

    is_editable = False
    shown = Signal(object)

    def __init__(self, bench: Bench, work: Work, cut: int, painter: Painter) -> None:
        super().__init__(bench, work, "overlay", cut)
        self.legend: Legend | None = None  # that its map would have on its own
        self.painter, self.is_other = painter, painter is not work.painter

    @property
    def state(self) -> State:
        return (self.is_other and self.bench.compared) or super().state

    def _show(self, drawn: tuple[Scene, Marks]) -> None:
        if self.work is self.bench.work:
            self.scene, self._warped_marks = drawn
            self.legend = self.scene.map.legend if self.scene.map else None
            self.shown.emit(self)

    def _title(self) -> str:
        return super()._title().replace("Overlay", "Other" if self.is_other else "Now")


class ComparisonView(QWidget):
    def __init__(self, bench: Bench, work: Work) -> None:
        super().__init__()
        self.bench, self.workspace = bench, work.workspace
        self.panes: list[ResultPane] = []
        self._asked: tuple[State, State] | None = None
        self.other = Combo("The result to compare with.", partial(bench.compare, beside=True))
        self.distance = Text(name="hint")
        self.notes = Text(), Text()  # on the other result, and on the present one
        grid = QGridLayout()
        grid.setSpacing(4)
        # A painter remembers one transform's support, so the other result has its own.
        for side, painter in enumerate((copy.copy(work.painter), work.painter)):
            grid.addWidget(self.notes[side], 0, side)
            grid.setColumnStretch(side, 1)
            for cut in work.navigator.cuts:
                self.panes.append(pane := ResultPane(bench, work, cut, painter))
                pane.shown.connect(self._share_legend)
                grid.addWidget(pane, 1 + cut, side)
                grid.setRowStretch(1 + cut, 1)
        done = button("Done", "Go back to napari's canvas.", lambda: bench.show("overlay"))
        column(self, row("Other", self.other, done), self.distance, grid).setStretch(2, 1)

    def compare_with(self, other: State) -> None:
        workspace = self.workspace
        offered = dict.fromkeys([*other_results(workspace.history), other])
        numbers = {state: index for index, state in enumerate(workspace.history.states)}
        self.other.offer([(f"{numbers[own]}  {own.label}", own) for own in offered], other)
        if workspace.is_settled and self._asked != (asked := (other, workspace.state)):
            self._asked = asked
            for note, state in zip(self.notes, asked):
                note.say(f"{state.label}\nChecking…")
            job = partial(compare, *asked, workspace.pair)
            self.bench.judging.submit(job, partial(self._show, asked), key=self)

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

    def _show(self, asked: tuple[State, State], found: Comparison) -> None:
        if asked != self._asked or self.parent() is None:
            return
        unit = units.symbol(self.workspace.pair.moving.grid.unit)
        for note, state, own in zip(self.notes, asked, found.summaries):
            tre = "" if own.tre is None else f" TRE {figure(own.tre)} {unit}."
            folds = on_folds(state, own.folded)
            off = f" {own.disagreeing:.0%} of regions are off." if own.disagreeing else ""
            note.say(f"{state.label}\n{WORDS[own.status]}.{tre}{off} {folds}")
        mean, worst = figure(np.mean(found.distances)), figure(np.max(found.distances))
        self.distance.say(f"The two are {mean} {unit} apart on average, and {worst} at most.")
