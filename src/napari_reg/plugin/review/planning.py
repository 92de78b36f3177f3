"""The first tab: which pairs, how and where to, all shown before anything runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtGui import QColor
from qtpy.QtWidgets import QFileDialog, QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from napari_reg.batch import Batch
from napari_reg.batch.preview import listing, notes_on, pixel_size_note
from napari_reg.batch.series import series_pairs
from napari_reg.errors import InputError
from napari_reg.io.pair_list import Pairing, as_pixel_size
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


class SetupTab(QWidget):
    """Every change makes a new `planned` batch, which Run then starts."""

    def __init__(self, study: Study, handover: Handover) -> None:
        super().__init__()
        self.study, self.handover = study, handover
        self.planned: Batch | None = None
        self._folders: dict[Side, Path] = {}
        self._source: Callable[[], Pairing] | None = None
        self._series: Path | None = None
        self._out: Path | None = None
        self._is_method_chosen, self._version = False, 0
        self._edited: set[QLineEdit] = set()
        self._make_controls()
        more = QWidget()
        column(more, row("Cluster", self.scheduler))
        column(
            self,
            _heading("1  Pairs"),
            row(*self.folder_buttons.values()),
            row("or", self.list_button, self.series_button, self.open_button),
            self.link,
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
        self._source, self._series, self._out, self._folders = None, None, batch.folder, {}
        self._is_method_chosen = False
        for field in self.sizes.values():
            field.clear()
        self._edited.clear()
        self._plan()
        self.study.open(batch, self.study.finished.emit)

    def _make_controls(self) -> None:
        attempt = self.study.attempt
        self.folder_buttons = {
            side: self._folder_button(
                f"{side.title()} folder…",
                f"The images that {how}. The two folders are paired by file name.",
                partial(self._choose_folder, side),
            )
            for side, how in zip(SIDES, ("stay as they are, such as SHG", "are aligned to them"))
        }
        self.list_button = button(
            "List…",
            "A table with the columns fixed and moving.",
            partial(
                ask_to_open,
                self,
                "Open a list of pairs",
                "Tables (*.csv *.tsv *.txt *.json)",
                self._choose_list,
            ),
        )
        self.series_button = self._folder_button(
            "Series…", "A folder of sections, rounds or time points.", self._choose_series
        )
        self.open_button = self._folder_button(
            "Results…",
            "Resume or review an earlier batch.",
            lambda folder: self.open_results(Batch.open(folder)),
        )
        self.link = Combo("The middle image stays as it is.", lambda _: self._plan())
        self.link.offer(
            [("Each to the middle image", "reference"), ("Each to its neighbour", "neighbour")],
            None,
        )
        self.table = QTreeWidget()
        self.table.setHeaderLabels(["Fixed", "Moving"])
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setColumnWidth(0, 165)
        self.method = Combo("How every pair is registered.", self._choose_method)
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
            field.editingFinished.connect(partial(self._on_typed, field))
        self.size_note, self.notes, self.out_text = Text(name="hint"), Text(), Text(name="hint")
        self.scheduler = describe(QLineEdit(), "A dask scheduler whose workers see these files.")
        self.scheduler.setPlaceholderText("none, or tcp://node1:8786")
        self.out_button = self._folder_button(
            "Change…", "The folder for the results.", self._choose_out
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
            folders = [self._folders[own] for own in SIDES]
            self._choose(partial(listing, folders), folders[1])
        else:
            self._source = self._series = self._out = None
            self._plan()

    def _choose_list(self, path: Path) -> None:
        self._folders = {}
        self._choose(partial(listing, [path]), path.with_suffix(""))

    def _choose_series(self, folder: Path) -> None:
        self._folders = {}
        self._choose(None, folder, series=folder)

    def _choose(
        self, source: Callable[[], Pairing] | None, beside: Path, series: Path | None = None
    ) -> None:
        self._source, self._series = source, series
        self._choose_out(beside.parent / f"{beside.name}-aligned")

    def _choose_out(self, folder: Path) -> None:
        self._out = folder
        self._plan()

    def _choose_method(self, _: object) -> None:
        self._is_method_chosen = True
        self._plan()

    def _on_typed(self, field: QLineEdit) -> None:
        if field.isModified():
            field.setModified(False)
            self._edited.add(field)
            self._plan()

    def _use(self, method: Any, sizes: Sequence[tuple[float, ...] | None]) -> None:
        self._offer(method)
        for field, size in zip(self.sizes.values(), sizes):
            if size:
                field.setText(_as_text(size))
        self._choose_method(method)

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
        source, series, link, out = self._source, self._series, self.link.value, self._out
        method = self.method.value if self._is_method_chosen else None
        typed = [
            field.text().strip() or "0" * (field in self._edited) for field in self.sizes.values()
        ]
        self._version += 1
        version = self._version

        def plan() -> tuple[Batch, list[Path], str, str] | Exception | None:
            try:
                if not out:
                    return None
                pairs, unmatched = source() if source else (None, [])
                pairs = series_pairs(series, None, link) if series else pairs
                batch = Batch.plan(
                    out, pairs, method, list(map(_as_size, typed)), is_series=bool(series)
                )
                return batch, unmatched, pixel_size_note(batch.pairs), " ".join(notes_on(batch))
            except Exception as error:
                return error

        def show(found: tuple[Batch, list[Path], str, str] | Exception | None) -> None:
            if version == self._version:
                self._show(*found if isinstance(found, tuple) else (None, [], "", ""))
                if isinstance(found, Exception):
                    self.study.complain(found)
                elif then and self.planned:
                    then(self.planned)

        self.study.chores.submit(plan, show, key="plan")

    def _show(self, batch: Batch | None, unmatched: list[Path], size_note: str, notes: str) -> None:
        self.planned = batch
        self.table.clear()
        for path in unmatched:
            cells = [path.name, "no partner"][
                :: 1 if path.parent == self._folders.get("fixed") else -1
            ]
            item = QTreeWidgetItem(self.table, cells)
            for place in range(2):
                item.setForeground(place, QColor("#e08a00"))
        if batch:
            for pair in batch.pairs:
                QTreeWidgetItem(
                    self.table,
                    [_short(path, bool(self._folders)) for path in (pair.fixed, pair.moving)],
                )
            self._offer(batch.preset)
            for side, field in self.sizes.items():
                if (size := batch.pixel_size(side)) and not field.text():
                    field.setText(_as_text(size))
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
        for control in (self.list_button, self.series_button, self.open_button, self.link):
            allow(control, busy)
        for control in (self.method, self.adopt_button, *self.sizes.values()):
            allow(control, busy)
        for control in (self.run_button, self.try_button):
            allow(control, busy or "Choose the pairs first." * (not self.planned))
        allow(self.out_button, busy or "Choose the pairs first." * (not self._out))
        self.link.setVisible(bool(self._series))
        self.out_text.say(f"Results in {self._out}" if self._out else "No folder for results yet")


def _heading(text: str) -> QWidget:
    label = caption(text)
    label.setObjectName("heading")
    return label


def _short(path: Path, is_folder_known: bool) -> str:
    return path.name if is_folder_known else f"{path.parent.name}/{path.name}"


def _as_text(size: Sequence[float]) -> str:
    return " ".join(map(repr, as_pixel_size(size)))


def _as_size(text: str) -> list[float] | float | None:
    if text == "0":
        return 0
    try:
        return [float(word) for word in text.replace(",", ".").split()] or None
    except ValueError:
        raise InputError(
            f"'{text}' is no pixel size; type one number in µm, such as 0.5."
        ) from None
