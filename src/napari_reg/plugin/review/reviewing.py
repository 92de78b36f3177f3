"""The second tab: every pair with its thumbnail, worst first, and one key for each decision."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QSize, Qt, QUrl
from qtpy.QtGui import QColor, QDesktopServices, QPixmap
from qtpy.QtWidgets import QFileDialog, QListView, QWidget

from napari_reg.batch import Row, export_curvealign, export_series
from napari_reg.batch.curvealign import default_folder
from napari_reg.batch.folder import CONTACT_SHEET
from napari_reg.batch.record import Decision
from napari_reg.batch.summary import tally, thumbnail_of
from napari_reg.geometry import units
from napari_reg.plugin.keys import Keys
from napari_reg.plugin.review.handover import Handover
from napari_reg.plugin.review.study import Study
from napari_reg.plugin.review.view import ReviewView
from napari_reg.plugin.widgets import Text, allow, button, column, figure, row

_ICON = 56
_KEYS = (
    "Space or the arrows move on, and U takes a decision back. "
    "W changes the blend, the wheel zooms, and H zooms out."
)


class ReviewTab(QWidget):
    def __init__(self, study: Study, handover: Handover) -> None:
        super().__init__()
        self.study, self.handover = study, handover
        self.view: ReviewView | None = None
        self.tally, self.verdict = Text(name="heading"), Text()
        self.verdict.setMinimumHeight(5 * self.fontMetrics().height())
        self.verdict.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.list = QListView()
        self.list.setModel(_Rows(study))
        self.list.setIconSize(QSize(_ICON, _ICON))
        self.list.setUniformItemSizes(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.selectionModel().currentChanged.connect(lambda now: study.go_to(now.row()))  # type: ignore[union-attr]
        keys = self.keys = self._keys()
        self.accept = button("Accept (A)", "Export this pair, and go to the next.", keys["A"])
        self.reject = button("Reject (R)", "Leave this pair out, and go to the next.", keys["R"])
        self.fix = button("Fix by hand (F)", "Open this pair in the workbench.", keys["F"])
        self.export = button(
            "",
            "Write the pairs that are accepted, or ok and not rejected.",
            partial(study.attempt, self._export),
        )
        self.export.setObjectName("primary")
        self.sheet = button("Contact sheet", "Open all thumbnails in a browser.", self._open_sheet)
        column(
            self,
            self.tally,
            self.list,
            self.verdict,
            row(self.accept, self.reject, self.fix),
            Text(_KEYS, "hint"),
            row(self.export, self.sheet),
        ).setStretchFactor(self.list, 1)
        study.moved.connect(self._select)
        for signal in (study.moved, study.updated, study.progressed):
            signal.connect(self._refresh)
        self._refresh()

    def _keys(self) -> Keys:
        study = self.study
        actions: dict[str, Any] = {
            "A": partial(self._decide, "accepted"),
            "R": partial(self._decide, "rejected"),
            "U": partial(study.decide, ""),
            "F": self._fix,
            "W": lambda: self.view.next_blend() if self.view else None,
            "H": lambda: self.view.show_all() if self.view else None,
            **dict.fromkeys(("Space", "Down", "Right"), lambda: study.go_to(study.position + 1)),
            **dict.fromkeys(("Up", "Left"), lambda: study.go_to(study.position - 1)),
        }
        return {key: partial(study.attempt, action) for key, action in actions.items()}

    def _decide(self, decision: Decision) -> None:
        current = self.study.current
        is_unseen = current and current.has_result and self.view and not self.view.shown
        if is_unseen and decision == "accepted":
            self.study.tell("This pair is not on screen yet, so it was not accepted.")
        else:
            self.study.decide(decision)

    def _fix(self) -> None:
        if self.study.batch and self.study.current:
            self.handover.fix(self.study.batch, self.study.current)

    def _export(self) -> None:
        if not (batch := self.study.batch):
            return
        if batch.is_series:
            self.study.export(export_series)
        elif default_folder(batch.pairs):
            self.study.export(export_curvealign)
        elif name := QFileDialog.getExistingDirectory(self, "The folder to export to"):
            self.study.export(partial(export_curvealign, folder=Path(name)))

    def _open_sheet(self) -> None:
        if batch := self.study.batch:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(batch.folder / CONTACT_SHEET)))

    def _select(self) -> None:
        self.list.setCurrentIndex(self.list.model().index(self.study.position, 0))  # type: ignore[union-attr]

    def _refresh(self) -> None:
        study, current = self.study, self.study.current
        self.tally.say(tally(study.rows) or "Run a batch, or open its results.")
        self.verdict.say(f"{current.name}: {current.status}. {current.reason}" if current else "")
        nothing = "There is no batch yet." * (not current)
        for control in (self.accept, self.reject):
            allow(control, "" if current and current.has_result else "There is no result here.")
        allow(self.fix, nothing)
        for control in (self.export, self.sheet):
            allow(control, nothing or "Wait for the batch, or cancel it." * study.is_busy)
        is_series = study.batch and study.batch.is_series
        self.export.setText("Write the aligned series" if is_series else "Export for CurveAlign")


class _Rows(QAbstractListModel):
    """Reads a thumbnail only when it comes into view."""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.study = study
        self._icons: dict[int, QPixmap] = {}
        study.listed.connect(self._reset)
        study.updated.connect(self._update)

    def rowCount(self, parent: Any = None) -> int:
        return len(self.study.rows)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            entry = self.study.rows[index.row()]
            return f"{entry.name}\n{_standing(entry)}"
        return self._icon(index.row()) if role == Qt.ItemDataRole.DecorationRole else None

    def _icon(self, place: int) -> QPixmap:
        if place not in self._icons and (batch := self.study.batch):
            icon = QPixmap()
            if not icon.loadFromData(thumbnail_of(batch, self.study.rows[place]) or b"", "JPEG"):
                icon = QPixmap(_ICON, _ICON)
                icon.fill(QColor("#303030"))
            smooth = Qt.TransformationMode.SmoothTransformation
            icon = icon.scaled(_ICON, _ICON, Qt.AspectRatioMode.KeepAspectRatioByExpanding, smooth)
            self._icons[place] = icon.copy(
                (icon.width() - _ICON) // 2, (icon.height() - _ICON) // 2, _ICON, _ICON
            )
        return self._icons[place]

    def _reset(self) -> None:
        self.beginResetModel()
        self._icons.clear()
        self.endResetModel()

    def _update(self, place: int) -> None:
        self._icons.pop(place, None)
        self.dataChanged.emit(self.index(place), self.index(place))


def _standing(entry: Row) -> str:
    words = [str(entry.status)]
    if entry.tre is not None:
        words.append(f"TRE {figure(entry.tre)} {units.symbol(entry.unit)}")  # type: ignore[arg-type]
    words += ["fixed by hand"] * entry.by_hand
    mark = {"accepted": "  ✔ accepted", "rejected": "  ✘ rejected", "": ""}[entry.decision]
    return ", ".join(words) + mark
