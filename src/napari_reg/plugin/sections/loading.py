"""Loading someone else's transform, and asking how to read it where the file does not say."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, QSize, Qt, Signal
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QDialog, QListWidget, QListWidgetItem, QWidget

from napari_reg import io
from napari_reg.geometry import units
from napari_reg.io.transforms import Reading
from napari_reg.io.transforms.fields import ants_run
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.widgets import Text, allow, ask_to_open, button, column, figure, row
from napari_reg.transforms import Transform
from napari_reg.workspace.foreign import THUMBNAIL, Trial, stated, try_readings

_KINDS = f"Transforms ({' '.join('*' + own for own in io.TRANSFORM_SUFFIXES)});;All files (*)"


class Loader(QObject):
    loaded = Signal()

    def __init__(self, bench: Bench, parent: QWidget) -> None:
        super().__init__(parent)
        self.bench, self._parent = bench, parent

    def choose(self) -> None:
        ask_to_open(self._parent, "Load a transform", _KINDS, lambda path: self.take([path]))

    def take(self, paths: Sequence[Path]) -> None:
        """Load each as a result of its own, except that the files of one ANTs run make one."""
        work = self.bench.work
        if not work or self.bench.obstacle:
            return self.bench.warn(self.bench.obstacle)
        runs = {path: run for path in paths if (run := ants_run(path)) and path == run.warp}
        joined = {part for run in runs.values() for part in run[1:]}
        for path in sorted(set(paths) - joined):  # so that elastix's last stage is the one shown
            has_affine = path in runs and runs[path].affine in paths
            self.bench.tell(f"Reading {path.name}…")
            self.bench.chores.submit(
                partial(_read, path, work, has_affine), partial(self._on_read, work, path)
            )

    def _on_read(
        self, work: Work, path: Path, found: tuple[list[Reading], Reading | None, Transform | None]
    ) -> None:
        readings, own, transform = found
        if own and transform:
            self._use(work, path, own, transform)
        job = partial(try_readings, readings, work.workspace.pair, work.workspace.state.landmarks)
        self.bench.chores.submit(job, partial(self._on_tried, work, path, own))

    def _on_tried(self, work: Work, path: Path, own: Reading | None, trials: list[Trial]) -> None:
        in_use = next((trial for trial in trials if trial.reading is own), None)
        if work is not self.bench.work or (own and not (in_use and trials[0].beats(in_use))):
            return
        if own:
            question = f"'{path.name}' was loaded as it stands, but another reading fits better."
        else:
            doubts = (trial.reading.doubt for trial in trials if trial.reading.doubt)
            question = f"'{path.name}' {next(doubts, 'can be read in several ways')}."
            self.bench.tell("")

        def use(reading: Reading) -> None:
            self.bench.chores.submit(reading.make, partial(self._use, work, path, reading))

        unit = units.symbol(work.workspace.pair.moving.grid.unit)
        chooser = Chooser(self._parent, question, trials, unit, use)
        self.bench.opened.connect(chooser.reject)
        chooser.show()

    def _use(self, work: Work, path: Path, reading: Reading, transform: Transform) -> None:
        if work is self.bench.work:
            is_ours = path.is_dir() or path == io.transform_file(path.parent)
            name = (path if path.is_dir() else path.parent).name if is_ours else path.name
            had_fit_pairs = bool(work.workspace.state.landmarks.having("fit"))
            work.workspace.load_transform(transform, f"{name} as {reading.format}")
            note = " Your pairs now only check it." * had_fit_pairs
            self.bench.tell(f"Loaded {name} ({reading.title}).{note}")
            if self.bench.view == "layers":
                self.bench.show("overlay")
            self.loaded.emit()


def _read(
    path: Path, work: Work, has_affine: bool
) -> tuple[list[Reading], Reading | None, Transform | None]:
    readings = io.transform_readings(path, work.workspace.pair.fixed, work.workspace.pair.moving)
    own = stated(readings)
    if own and has_affine:
        own = next((each for each in readings if each.format == f"{own.format}+affine"), None)
    return readings, own, own.make() if own else None


class Chooser(QDialog):
    """The overlay and the fit under each reading. None is chosen in advance."""

    def __init__(
        self,
        parent: QWidget,
        question: str,
        trials: list[Trial],
        unit: str,
        use: Callable[[Reading], object],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("How is this transform meant?")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.trials, self._use = trials, use
        self.choices = QListWidget()
        self.choices.setViewMode(QListWidget.ViewMode.IconMode)
        self.choices.setMovement(QListWidget.Movement.Static)
        self.choices.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.choices.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.choices.setWordWrap(True)
        self.choices.setStyleSheet("QListWidget::item:selected { background: #0a6fc2; }")
        cell = QSize(THUMBNAIL + 44, THUMBNAIL + 5 * self.fontMetrics().height() + 8)
        for trial in trials:
            tre = "" if trial.tre is None else f"TRE {figure(trial.tre)} {unit}, "
            text = f"{tre}similarity {trial.similarity:.2f}\n{trial.reading.title}"
            item = QListWidgetItem(_icon(trial), f"{text[0].upper()}{text[1:]}", self.choices)
            item.setSizeHint(cell)
        self.format = Text()
        self.use = button("Use this reading", "Load the transform so.", self._choose)
        self.use.setObjectName("primary")
        allow(self.use, "Select a picture first.")
        self.choices.itemSelectionChanged.connect(self._on_selected)
        self.choices.itemDoubleClicked.connect(self._choose)
        advice = " Choose the picture in which the images agree; the best fit comes first."
        cancel = button("Cancel", "Change nothing.", self.reject)
        bar = row(self.format, None, self.use, cancel)
        bar.setStretch(0, 10)
        column(self, Text(question + advice), self.choices, bar).setContentsMargins(8, 8, 8, 8)
        self.resize(4 * cell.width() + 50, min(2, (len(trials) + 3) // 4) * cell.height() + 100)

    def _on_selected(self) -> None:
        chosen = self.choices.selectedItems() and self.trials[self.choices.currentRow()]
        allow(self.use, "" if chosen else "Select a picture first.")
        self.format.say(f"In a command: --format {chosen.reading.format}" if chosen else "")

    def _choose(self) -> None:
        self._use(self.trials[self.choices.currentRow()].reading)
        self.accept()


def _icon(trial: Trial) -> QIcon:
    rows, columns = trial.pixels.shape[:2]
    image = QImage(trial.pixels.tobytes(), columns, rows, QImage.Format.Format_RGBX8888).copy()
    icon = QIcon(QPixmap.fromImage(image))
    icon.addPixmap(QPixmap.fromImage(image), QIcon.Mode.Selected)  # which Qt would tint
    return icon
