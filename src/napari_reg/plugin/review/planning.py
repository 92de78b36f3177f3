"""The first tab: which pairs, how and where to, all shown before anything runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from qtpy.QtGui import QColor
from qtpy.QtWidgets import QFileDialog, QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from napari_reg.batch import Batch
from napari_reg.batch.series import Link, link_of
from napari_reg.plugin.review.choices import Choices, Plan, size_as_text
from napari_reg.plugin.review.handover import Handover
from napari_reg.plugin.review.study import Study
from napari_reg.plugin.widgets import (
    Combo,
    Fold,
    Text,
    allow,
    ask_to_open,
    button,
    caption,
    column,
    describe,
    row,
)
from napari_reg.presets import PRESETS
from napari_reg.workspace import SIDES, Side

_HINT = (
    "Fixed images, such as SHG, stay as they are. Moving ones, such as H&E, are aligned to them. "
    "The two folders are paired by file name."
)


class SetupTab(QWidget):
    """Every change makes a new `planned` batch, which Run then starts."""

    def __init__(self, study: Study, handover: Handover) -> None:
        super().__init__()
        self.study, self.handover = study, handover
        self.planned: Batch | None = None
        self._folders: dict[Side, Path] = {}
        self._choices, self._version = Choices(), 0
        self._make_controls()
        more = QWidget()
        column(more, row("Cluster", self.scheduler))
        column(
            self,
            _heading("1  Pairs"),
            row(*self.folder_buttons.values()),
            row("or", self.list_button, self.series_button, self.open_button),
            self.link,
            self.hint,
            self.table,
            _heading("2  Method"),
            row("Preset", self.method, self.try_button, self.adopt_button),
            row("µm/px", *self.sizes.values()),
            self.size_note,
            row(_heading("3  Run"), None, Fold("Cluster", more)),
            more,
            row(self.out_text, self.out_button),
            self.notes,
            row(self.run_button),
        ).setStretchFactor(self.table, 1)
        handover.tried.connect(self._use)
        study.progressed.connect(lambda progress: self._refresh() if progress else self._plan())
        self._refresh()

    def open_results(self, batch: Batch) -> None:
        self._folders, self._choices = {}, Choices(batch.folder)
        self._plan()
        self.study.open(batch, self.study.finished.emit)

    def _make_controls(self) -> None:
        attempt = self.study.attempt
        self.folder_buttons = {
            side: self._folder_button(
                f"{side.title()} folder…", _HINT, partial(self._choose_folder, side)
            )
            for side in SIDES
        }
        tables = "Tables (*.csv *.tsv *.txt *.json)"
        ask = partial(ask_to_open, self, "Open a list of pairs", tables, self._choose_list)
        self.list_button = button("List…", "A table with the columns fixed and moving.", ask)
        self.series_button = self._folder_button(
            "Series…", "A folder of sections, rounds or time points.", self._choose_series
        )
        self.open_button = self._folder_button(
            "Results…",
            "Resume or review an earlier batch.",
            lambda folder: self.open_results(Batch.open(folder)),
        )
        self.link = Combo(
            "The middle image stays as it is, or that of the last run.",
            lambda link: self._change(link=link),
        )
        self.link.offer([(f"Each to its {link}", link) for link in get_args(Link)], None)
        self.hint, self.table = Text(_HINT, "hint"), QTreeWidget()
        self.table.setHeaderLabels(["Fixed", "Moving"])
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setColumnWidth(0, 165)
        self.method = Combo(
            "How every pair is registered.", lambda method: self._change(method=method)
        )
        self._offer("auto")
        self.try_button = button(
            "Try", "Open the selected pair in the workbench.", partial(attempt, self._try)
        )
        self.adopt_button = button(
            "As just tried",
            "Take the stages and pixel sizes of the workbench's last run.",
            partial(attempt, self.handover.adopt_settings),
        )
        self.sizes = {
            side: describe(QLineEdit(), f"The {side} images' pixel size.") for side in SIDES
        }
        for side, field in self.sizes.items():
            field.setPlaceholderText(f"{side}: from file")
            field.editingFinished.connect(self._take_typed)
        self.size_note, self.notes, self.out_text = Text(name="hint"), Text(), Text(name="hint")
        self.scheduler = describe(QLineEdit(), "A dask scheduler whose workers see these files.")
        self.scheduler.setPlaceholderText("none, or tcp://node1:8786")
        self.out_button = self._folder_button(
            "Change…", "The folder for the results.", lambda out: self._change(out=out)
        )
        self.out_button.setFixedWidth(self.out_button.sizeHint().width() + 10)
        self.run_button = button(
            "Run", "Register the pairs that are not finished.", partial(self._plan, self._run)
        )
        self.run_button.setObjectName("primary")

    def _folder_button(self, text: str, tip: str, then: Callable[[Path], object]) -> Any:
        def ask() -> None:
            if name := QFileDialog.getExistingDirectory(self, tip):
                self.study.attempt(partial(then, Path(name)))

        return button(text, tip, ask)

    def _choose_folder(self, side: Side, folder: Path) -> None:
        self._folders[side] = folder
        if len(self._folders) == 2:
            self._choose(tuple(self._folders[own] for own in SIDES), self._folders["moving"])
        else:
            self._choose((), None)

    def _choose_list(self, path: Path) -> None:
        self._folders = {}
        self._choose((path,), path.with_suffix(""))

    def _choose_series(self, folder: Path) -> None:
        self._folders = {}
        self._choose((folder,), folder, is_series=True)

    def _choose(
        self, sources: tuple[Path, ...], beside: Path | None, *, is_series: bool = False
    ) -> None:
        out = beside and beside.parent / f"{beside.name}-aligned"
        self._change(sources=sources, is_series=is_series, out=out)

    def _change(self, **changes: Any) -> None:
        self.study.tell("")  # what was wrong may be mended now
        self._choices = replace(self._choices, **changes)
        self._plan()

    def _take_typed(self) -> None:
        if any(field.isModified() for field in self.sizes.values()):
            self._change()

    def _use(self, method: Any, sizes: Sequence[tuple[float, ...] | None]) -> None:
        self._offer(method)
        typed = (size_as_text(new) or old for new, old in zip(sizes, self._choices.sizes))
        self._change(method=method, sizes=tuple(typed))
        self.study.tell("The batch has the settings that you tried. Press Run.")

    def _offer(self, method: Any) -> None:
        own = [] if isinstance(method, str) else [("own stages", method)]
        self.method.offer([*own, *((name, name) for name in ("auto", *PRESETS))], method)

    def _try(self) -> None:
        if self.planned:
            place = self.table.indexOfTopLevelItem(self.table.currentItem())
            unmatched = self.table.topLevelItemCount() - len(self.planned.pairs)
            self.handover.try_out(self.planned.pairs[max(0, place - unmatched)], self.method.value)

    def _run(self, batch: Batch) -> None:
        self.study.run(batch, self.scheduler.text().strip() or None)

    def _plan(self, then: Callable[[Batch], object] | None = None) -> None:
        """Look at the files as they are now, off the window's thread."""
        fields = zip(self.sizes.values(), self._choices.sizes)
        sizes = tuple(field.text() if field.isModified() else old for field, old in fields)
        for field in self.sizes.values():
            field.setModified(False)
        choices = self._choices = replace(self._choices, sizes=sizes)
        self._version += 1
        version = self._version

        def plan() -> Plan | Exception:
            try:
                return choices.plan()
            except Exception as error:
                return error

        def show(found: Plan | Exception) -> None:
            if version == self._version:
                self._show(found if isinstance(found, Plan) else Plan())
                if isinstance(found, Exception):
                    self.study.complain(found)
                elif then and self.planned:
                    then(self.planned)

        self.study.chores.submit(plan, show, key="plan")

    def _show(self, plan: Plan) -> None:
        batch, unmatched, size_note, notes = plan
        self.planned = batch
        self.table.clear()
        for path in unmatched:
            cells = [path.name, "no partner"]
            is_fixed = path.parent == self._choices.sources[0].absolute()
            item = QTreeWidgetItem(self.table, cells if is_fixed else cells[::-1])
            for place in range(2):
                item.setForeground(place, QColor("#e08a00"))
        if batch:
            for pair in batch.pairs:
                names = [_short(path, bool(self._folders)) for path in (pair.fixed, pair.moving)]
                QTreeWidgetItem(self.table, names)
            self._offer(batch.preset)
            self.link.show_value(self._choices.link or link_of(batch.pairs))
        for (side, field), typed in zip(self.sizes.items(), self._choices.sizes):
            if not field.isModified():
                field.setText(typed or size_as_text(batch.pixel_size(side) if batch else None))
        self.size_note.say(size_note and f"{size_note} If you know it, type it here.")
        self.notes.say(f"{len(unmatched)} without a partner. " * bool(unmatched) + notes)
        self._refresh()

    def _refresh(self) -> None:
        busy = "Wait for the batch, or cancel it." * self.study.is_busy
        for side, control in self.folder_buttons.items():
            folder = self._folders.get(side)
            name = folder.name[-18:].replace("&", "&&") if folder else ""
            control.setText(f"{side.title()}: {name}" if folder else f"{side.title()} folder…")
            allow(control, busy)
        sources = self.list_button, self.series_button, self.open_button, self.link
        for control in (*sources, self.method, self.adopt_button, *self.sizes.values()):
            allow(control, busy)
        for control in (self.run_button, self.try_button):
            allow(control, busy or "Choose the pairs first." * (not self.planned))
        out = self._choices.out
        allow(self.out_button, busy or "Choose the pairs first." * (not out))
        self.hint.setVisible(not self.planned)
        self.notes.setVisible(bool(self.planned) and not busy)  # it counts what is left to do
        self.link.setVisible(self._choices.is_series)
        self.out_text.say(f"Results in {out}" if out else "No folder for results yet")


def _heading(text: str) -> QWidget:
    label = caption(text)
    label.setObjectName("heading")
    return label


def _short(path: Path, is_folder_known: bool) -> str:
    return path.name if is_folder_known else f"{path.parent.name}/{path.name}"
