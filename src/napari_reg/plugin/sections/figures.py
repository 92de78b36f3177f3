"""The verdict, TRE and folded share."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_reg.plugin.bench import Bench
from napari_reg.plugin.sections.charts import Course
from napari_reg.plugin.widgets import Text, column, figure, row
from napari_reg.workspace import State
from napari_reg.workspace.measures import Measures

_STATISTICS = ("mean", "median", "worst")
_WORDS = {"ok": "OK", "doubtful": "Doubtful", "failed": "Failed"}
# Dark enough for white text in either theme.
_COLOURS = {"ok": "#0b7a5c", "doubtful": "#9a6200", "failed": "#b3261e", "": "#5a626c"}


class Figures(QWidget):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.verdict, self.notes, self.course = Text(), Text(name="hint"), Course()
        self.table, self.cells = QWidget(), {}
        grid = QGridLayout(self.table)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        for line, when in enumerate(("title", "before", "now")):
            for place, name in enumerate(("title", *_STATISTICS)):
                cell = self.cells[when, name] = QLabel(name if line == 0 else when.capitalize())
                cell.setObjectName({"title": "hint", "now": "subheading"}.get(when, ""))
                grid.addWidget(
                    cell,
                    line,
                    place,
                    Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft,
                )
        figures = row(self.table, self.course)
        figures.setStretch(1, 1)
        column(self, self.verdict, figures, self.notes)
        self._was_settled = True
        bench.settled.connect(self._show_verdict)
        bench.measured.connect(self._show_measures)
        bench.progressed.connect(self.course.update)
        self._show_measures()

    def _show_verdict(self) -> None:
        work, measures = self.bench.work, self.bench.measures
        status, text = "", ""
        if work and work.workspace.run:
            text = "Registering…"
        elif work:
            state = work.workspace.state
            status, text = _judgement(state)
            if (
                measures
                and measures.state is state
                and measures.is_worse
                and not self.bench.compared
            ):
                status = "failed" if status == "failed" else "doubtful"
                text = f"Worse than before, by the landmarks. {text.removeprefix('OK. ')}"
        if text != self.verdict.text():
            self.verdict.setStyleSheet(
                f"background: {_COLOURS[status]}; color: white; border-radius: 3px; padding: 3px;"
            )
            self.verdict.say(text)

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
        """Follow a run by its progress and a drag step by step; each starts the plot afresh."""
        course, workspace = self.course, self.bench.work and self.bench.work.workspace
        if not workspace or not measures:
            course.scores, course.errors = (), []
        elif workspace.scores and workspace.scores is not course.scores and self._is_run(measures):
            course.scores = workspace.scores
            course.errors = [(0.0, measures.before["mean"])] if measures.before else []
        elif not workspace.is_settled and self._was_settled and not workspace.run:
            course.scores, course.errors = (), []
        if workspace and measures and measures.tre:
            if course.scores and self._is_run(measures):
                course.errors.append((course.scores[-1][1], measures.tre["mean"]))
            elif not course.scores and not (workspace.is_settled and self._was_settled):
                course.errors.append((len(course.errors), measures.tre["mean"]))
        self._was_settled = not workspace or workspace.is_settled
        course.setVisible(bool(course.scores or course.errors))
        course.update()

    def _is_run(self, measures: Measures) -> bool:
        """Whether `measures` are of where the latest run has got to."""
        assert self.bench.work
        workspace, state = self.bench.work.workspace, measures.state
        is_newest = workspace.run or state is workspace.history.states[-1]
        return bool(is_newest and state.outcome and state.outcome.transform is state.transform)


def _judgement(state: State) -> tuple[str, str]:
    if state.verdict:
        return state.verdict.status, f"{_WORDS[state.verdict.status]}. {state.verdict.reason}"
    if state.fitted:
        what = "Corrected" if state.fitted == "local" else "Aligned"
        return "", f"{what} by hand. Judge it by the TRE and the overlay."
    if state.outcome:
        return "", "Not judged: this is not the end of a run on these images."
    return "", "Not aligned yet."


def _notes(measures: Measures) -> str:
    notes, unit, state = [], measures.unit, measures.state
    if measures.tre:
        count = int(measures.tre["pairs"])
        how = "fit pairs, each left out in turn" if measures.basis == "left out" else "check pairs"
        notes.append(f"From {count} {how if count > 1 else 'pair'}.")
    elif measures.residual is not None:
        notes.append(
            f"No TRE: add check pairs. The fit's residual is {figure(measures.residual)} {unit}."
        )
    elif state.is_aligned:
        notes.append("No TRE without landmarks.")
    if state.is_aligned:
        notes.append(f"Folded: {100 * measures.folded:.2g} %." if measures.folded else "No folds.")
    if floor := measures.floor:
        notes.append(
            f"The annotators differ by {figure(floor['mean'])} {unit} on average "
            f"({floor['pairs']} pairs): a TRE below that means little."
        )
    if state.verdict and (run := state.outcome):
        notes.append(f"Preset {run.preset}, {run.seconds:.1f} s on {run.device.upper()}.")
    return " ".join(notes)
