"""The table of landmark pairs and their errors."""

from __future__ import annotations

from typing import Any

import numpy as np
from qtpy.QtCore import (
    QAbstractTableModel,
    QItemSelectionModel,
    QModelIndex,
    QSortFilterProxyModel,
    Qt,
)
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_reg.plugin.bench import Bench
from napari_reg.plugin.widgets import figure
from napari_reg.workspace import edits
from napari_reg.workspace.measures import Measures
from napari_reg.workspace.views.marks import COLOURS

_Role = Qt.ItemDataRole
NAME, NOTE = 0, 4  # columns
_MEANINGS = {
    "check": "The alignment was not fitted to this pair, so this is a true error.",
    "left out": "The error at this pair when the fit is made without it.",
    "residual": "The alignment was fitted to this pair, so this is no measure of its accuracy.",
    "": "One side of this pair is not placed yet.",
}


class _Pairs(QAbstractTableModel):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.measures: Measures | None = None

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(self.measures.state.landmarks.ids) if self.measures else ()

    def take(self, measures: Measures | None) -> None:
        if measures and self.ids == measures.state.landmarks.ids:
            self.measures = measures
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.ids) - 1, NOTE))
        else:
            self.beginResetModel()
            self.measures = measures
            self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.measures.errors) if self.measures else 0

    def columnCount(self, parent: Any = None) -> int:
        return 5

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if role != _Role.DisplayRole or orientation != Qt.Orientation.Horizontal:
            return None
        unit = self.measures.unit if self.measures else ""
        return ("Pair", "Use", "Before", f"Now ({unit})", "Note")[section]

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        return flags | Qt.ItemFlag.ItemIsEditable if index.column() == NAME else flags

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        measures, row, column = self.measures, index.row(), index.column()
        if not measures:
            return None
        if role in (_Role.DisplayRole, _Role.EditRole):
            value = self._value(measures, row, column)
            return value if isinstance(value, str) else "" if np.isnan(value) else figure(value)
        if role == _Role.UserRole:
            value = self._value(measures, row, column)
            return (
                value.zfill(12) if isinstance(value, str) else float(np.nan_to_num(value, nan=-1))
            )
        if role == _Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        if role == _Role.ToolTipRole:
            return "Double-click to rename." if column == NAME else _MEANINGS[measures.kinds[row]]
        if column == NOTE and measures.suspicious[row]:
            colours = {_Role.BackgroundRole: COLOURS["suspicious"], _Role.ForegroundRole: "black"}
            return QColor(colours[_Role(role)]) if role in colours else None
        return None

    def setData(self, index: QModelIndex, value: Any, role: int = 0) -> bool:
        old = self.ids[index.row()]
        if value != old:
            self.bench.attempt(
                lambda work: work.workspace.commit(edits.rename(work.workspace.state, old, value))
            )
        return True

    def _value(self, measures: Measures, row: int, column: int) -> Any:
        pairs, kind = measures.state.landmarks, measures.kinds[row]
        if column == NOTE:
            note = {"check": "", "": "unfinished", "left out": "if left out"}.get(kind, kind)
            is_locked = pairs.ids[row] in measures.state.locked
            return "suspect" if measures.suspicious[row] else "locked" if is_locked else note
        return (pairs.ids, pairs.roles, measures.errors_before, measures.errors)[column][row]


class PairTable(QTableView):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench, self._pairs = bench, _Pairs(bench)
        self._sorted = QSortFilterProxyModel(self)
        self._sorted.setSourceModel(self._pairs)
        self._sorted.setSortRole(_Role.UserRole)
        self.setModel(self._sorted)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setEditTriggers(
            QTableView.EditTrigger.DoubleClicked | QTableView.EditTrigger.EditKeyPressed
        )
        self.setShowGrid(False)
        self.setWordWrap(False)
        rows, columns = self.verticalHeader(), self.horizontalHeader()
        assert rows is not None
        assert columns is not None
        rows.hide()
        rows.setMinimumSectionSize(1)
        rows.setDefaultSectionSize(self.fontMetrics().height() + 3)
        columns.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        columns.setHighlightSections(False)
        columns.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(lambda index: bench.visit(self._id_at(index)))
        bench.measured.connect(self._refresh)
        bench.settled.connect(self._follow_selection)

    @property
    def selected_ids(self) -> list[str]:
        return [self._id_at(index) for index in self.selectedIndexes() if index.column() == NAME]

    def _id_at(self, index: QModelIndex) -> str:
        return self._pairs.ids[self._sorted.mapToSource(index).row()]

    def _refresh(self) -> None:
        self._pairs.take(self.bench.measures)
        self._follow_selection()

    def _follow_selection(self) -> None:
        selected = self.bench.work and self.bench.work.workspace.selected
        if selected in self._pairs.ids and selected not in self.selected_ids:
            index = self._sorted.mapFromSource(
                self._pairs.index(self._pairs.ids.index(selected), 0)
            )
            flags = QItemSelectionModel.SelectionFlag
            self.updateGeometries()  # or a new last row is not scrolled fully into view
            self.selectionModel().setCurrentIndex(index, flags.ClearAndSelect | flags.Rows)  # type: ignore[union-attr]
