"""The verdict, TRE and folded share."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_reg.plugin.bench import Bench
from napari_reg.plugin.judge import Judge
from napari_reg.plugin.sections.charts import Course
from napari_reg.plugin.widgets import Banner, Text, column, figure, row
from napari_reg.quality import Verdict
from napari_reg.transforms import Affine, Transform
from napari_reg.workspace import State
from napari_reg.workspace.measures import Measures

_STATISTICS = ("mean", "median", "worst")
WORDS = {"ok": "OK", "doubtful": "Doubtful", "failed": "Failed"}


class Figures(QWidget):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.verdict, self.notes, self.course = Banner(), Text(name="hint"), Course()
        self.table, self.cells = QWidget(), {}
        grid = QGridLayout(self.table)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        for line, when in enumerate(("title", "before", "now")):
            for place, name in enumerate(("title", *_STATISTICS)):
                cell = self.cells[when, name] = QLabel(name if line == 0 else when.capitalize())
                cell.setObjectName({"title": "hint", "now": "subheading"}.get(when, ""))
                side = Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft
                grid.addWidget(cell, line, place, side)
        figures = row(self.table, self.course)
        figures.setStretch(1, 1)
        column(self, self.verdict, figures, self.notes)
        self._plotted: tuple[object, object] = None, None
        self._last: Transform | None = None
        bench.settled.connect(self._show_verdict)
        self.judge = Judge(bench)
        self.judge.judged.connect(self._show_verdict)
        bench.measured.connect(self._show_measures)
        bench.progressed.connect(self.course.update)
        self._show_measures()

    def _show_verdict(self) -> None:
        work = self.bench.work
        status, text = "", ""
        if work and work.workspace.run:
            text = "Registering…"
        elif work:
            state = work.workspace.state
            status, text = _judgement(state, self.judge.verdict_on(state))
        is_waiting = text.endswith("…") and self.verdict.isVisible()  # the dock should not jump
        self.verdict.setMinimumHeight(self.verdict.height() * is_waiting)
        self.verdict.say(text, status)

    def _show_measures(self) -> None:
        measures = self.bench.measures
        self._extend_course(measures)
        self.table.setVisible(bool(measures and measures.tre))
        self.notes.say(_notes(measures) if measures else "")
        self._show_verdict()
        if measures and measures.tre and measures.before:
            self.cells["title", "title"].setText(f"TRE ({measures.unit})")
            self.cells["before", "title"].setText("Other" if self.bench.compared else "Before")
            for when, summary in (("before", measures.before), ("now", measures.tre)):
                for name in _STATISTICS:
                    self.cells[when, name].setText(figure(summary[name]))

    def _extend_course(self, measures: Measures | None) -> None:
        """Plot the run that made the alignment, or else the TRE over the edits since."""
        course, work = self.course, self.bench.work
        state = measures and measures.state
        request = state.outcome.request if state and state.outcome and not state.fitted else None
        if (work, request) != self._plotted:
            self._plotted, self._last = (work, request), None
            course.scores = work.workspace.scores.get(request, ()) if work and request else ()
            start = measures and measures.before
            course.errors = [(0.0, start["mean"])] if start and course.scores else []
        if measures and measures.tre and measures.state.transform is not self._last:
            self._last = measures.state.transform
            along = len(course.scores or course.errors)
            course.errors.append((along, measures.tre["mean"]))
        course.setVisible(bool(course.scores) or len(course.errors) > 1)
        course.update()


def on_folds(state: State, share: float) -> str:
    if isinstance(state.transform, Affine):
        return "No deformation, so no folds."
    return f"Folded: {100 * share:.2g} %." if share else "No folds."


def _judgement(state: State, verdict: Verdict | None) -> tuple[str, str]:
    how = "" if state.is_as_registered else "by hand" if state.fitted else "not a finished run"
    how = "loaded" if state.source else how
    if verdict:
        return verdict.status, f"{WORDS[verdict.status]}{how and f' ({how})'}. {verdict.reason}"
    return "", "Checking…" if state.is_aligned else "Not aligned yet."


def _notes(measures: Measures) -> str:
    notes, unit, state = [], measures.unit, measures.state
    if measures.tre:
        count = int(measures.tre["pairs"])
        pairs = f"pair{'s' * (count > 1)}"
        if measures.basis == "left out":
            notes.append(f"From {count} fit {pairs}, each left out in turn.")
        elif state.landmarks.having("check"):
            notes.append(f"From {count} check {pairs}.")
        else:
            notes.append(f"From {count} {pairs}, not fitted yet.")
    elif measures.residual is not None:
        notes.append(
            f"No TRE: add check pairs. The fit's residual is {figure(measures.residual)} {unit}."
        )
    elif state.is_aligned:
        notes.append("No TRE without landmarks.")
    if state.is_aligned:
        notes.append(on_folds(state, measures.folded))
    if floor := measures.floor:
        notes.append(
            f"The annotators differ by {figure(floor['mean'])} {unit} on average "
            f"({floor['pairs']} pairs): a TRE below that means little."
        )
    if state.source:
        notes.append(f"Read from {state.source}.")
    if state.is_as_registered and (run := state.outcome):
        notes.append(run.choice or f"Preset {run.preset}.")
        notes.append(f"{run.seconds:.1f} s on {run.device.upper()}.")
    return " ".join(notes)
