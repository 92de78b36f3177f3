"""Choose pairs, watch the search, and get a preset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication, QDialog, QProgressBar, QSpinBox, QWidget

from napari_reg.plugin.lane import Lane
from napari_reg.plugin.tuning.plot import SearchPlot
from napari_reg.plugin.widgets import (
    Text,
    allow,
    ask_to_open,
    ask_to_save,
    button,
    column,
    describe,
    row,
)
from napari_reg.recipes import check_preset_path
from napari_reg.stages import Stage
from napari_reg.tuning import Trial, Tuned, Tuner
from napari_reg.tuning.tuner import MAX_EVALUATIONS
from napari_reg.workspace.running import explain

_ABOUT = (
    "Tunes the settings that the dock shows now. Choose a CSV with the columns fixed, moving and "
    "landmarks, or fixed_labels and moving_labels. A third of its pairs is held out to measure the "
    "gain."
)


class TuningWindow(QDialog):
    """Closing it only hides it, and the search goes on."""

    _tried = Signal(object, str)

    def __init__(
        self,
        parent: QWidget,
        current: Callable[[], str | Sequence[Stage]],
        on_saved: Callable[[Path], object],
    ) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Tune settings")
        self._current, self._on_saved = current, on_saved
        self._lane = Lane(self._fail)
        self._table: Path | None = None
        self._tuner: Tuner | None = None
        self._is_running, self._stops = False, 0
        self.pairs = button("Pairs…", "A table of pairs, as for a batch.", self._ask_table)
        self.table_name, self.message = Text("none chosen"), Text()
        self.evaluations = describe(QSpinBox(), "Each registers all the tuning pairs once.")
        self.evaluations.setRange(2, MAX_EVALUATIONS)
        self.evaluations.setValue(30)
        self.start = button("Start…", "Name the preset to save, and search.", self._ask_preset)
        self.stop = button("Stop", "Check the best so far on the held-out pairs.", self._stop)
        self.bar, self.plot = QProgressBar(), SearchPlot()
        layout = column(
            self,
            Text(_ABOUT),
            row(self.pairs, self.table_name, None, "Evaluations", self.evaluations),
            row(self.bar, self.start, self.stop),
            self.plot,
            self.message,
        )
        layout.setContentsMargins(8, 8, 8, 8)
        layout.setStretchFactor(self.plot, 1)
        self.resize(480, 480)
        self._tried.connect(self._show_trial)
        QApplication.instance().aboutToQuit.connect(self.shut_down)  # type: ignore[union-attr]
        self._refresh()

    @property
    def is_idle(self) -> bool:
        return self._lane.is_idle

    def shut_down(self) -> None:
        self._stop()
        self._stop()
        self._lane.close()
        self.close()

    def _ask_table(self) -> None:
        ask_to_open(self, "Choose the pairs", "Tables (*.csv *.tsv *.txt)", self._use_table)

    def _use_table(self, path: Path) -> None:
        self._table = path
        self.table_name.say(path.name)
        self._refresh()

    def _ask_preset(self) -> None:
        if table := self._table:
            name = str(table.with_name("tuned.json"))
            ask_to_save(self, "Save the preset", name, partial(self._start, table), "*.json")

    def _start(self, table: Path, out: Path) -> None:
        try:
            check_preset_path(out)
            job = partial(self._work, table, self._current(), self.evaluations.value(), out)
        except Exception as error:
            return self._fail(error)
        self._is_running, self._stops, self._tuner = True, 0, None
        self.plot.trials, self.plot.total = [], self.evaluations.value()
        self.plot.update()
        self.bar.setRange(0, self.plot.total)
        self.bar.setValue(0)
        self.message.say("Registering the pairs with the default settings.")
        self._refresh()
        self._lane.submit(job, partial(self._finish, out))

    def _work(self, table: Path, preset: str | Sequence[Stage], count: int, out: Path) -> Tuned:
        self._tuner = tuner = Tuner(table, preset, evaluations=count)
        for _ in range(self._stops):  # pressed while the pairs were being read
            tuner.stop()
        tuned = tuner.run(lambda trial: self._tried.emit(trial, tuner.measure_title))
        if tuned.changes:
            tuned.save(out)
        return tuned

    def _stop(self) -> None:
        self._stops += 1
        self.message.say("Checking the best so far. Press Stop again to give that up.")
        if self._tuner:
            self._tuner.stop()

    def _show_trial(self, trial: Trial, title: str) -> None:
        self.plot.trials.append(trial)
        self.plot.title = title
        self.plot.update()
        self.bar.setValue(trial.number)
        if not self._stops:
            self.message.say(
                f"Best so far: {trial.best:.3g}, from {self.plot.trials[0].error:.3g}."
            )

    def _finish(self, out: Path, tuned: Tuned) -> None:
        changes = [f"{name}: {old} → {new}" for name, (old, new) in tuned.changes.items()]
        saved = f"Saved as '{out.name}', and now in use." if changes else "Nothing was saved."
        self._end("\n".join([tuned.summary, *changes, saved]))
        if changes:
            self._on_saved(out)

    def _fail(self, error: Exception) -> None:
        self._end(explain(error))

    def _end(self, message: str) -> None:
        self._is_running = False
        self.message.say(message)
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))
        self._refresh()

    def _refresh(self) -> None:
        busy = "Wait for the search, or stop it." * self._is_running
        allow(self.start, busy or "Choose the pairs first." * (not self._table))
        allow(self.stop, "No search is running." * (not busy))
        for control in (self.pairs, self.evaluations):
            allow(control, busy)
