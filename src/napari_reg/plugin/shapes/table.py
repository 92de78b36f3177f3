"""The table of structures."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_reg.plugin.widgets import set_tip

_HEADINGS = {
    "label": ("Label", "The structure's number."),
    "mean_displacement": ("Moved", "Its mean displacement, beyond the whole shape's rigid motion."),
    "max_displacement": ("Most", "Its largest such displacement."),
    "volume_change_percent": ("Volume %", "How much larger it is in the moving shape."),
    "hd95": ("HD95", "The distance within which 95 % of its points have a partner."),
}


class StructureTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, len(_HEADINGS))
        for place, (title, tip) in enumerate(_HEADINGS.values()):
            self.setHorizontalHeaderItem(place, heading := QTableWidgetItem(title))
            set_tip(heading, tip)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)  # type: ignore[union-attr]
        self.verticalHeader().hide()  # type: ignore[union-attr]
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 4)  # type: ignore[union-attr]
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)

    def show_rows(self, rows: list[dict[str, Any]]) -> None:
        self.setSortingEnabled(False)
        self.setRowCount(len(rows))
        for number, values in enumerate(rows):
            for place, name in enumerate(_HEADINGS):
                value, cell = values[name], QTableWidgetItem()
                # As numbers, so that they sort as numbers.
                shown = float(f"{value:.3g}") if isinstance(value, float) else value
                cell.setData(Qt.ItemDataRole.DisplayRole, shown)
                self.setItem(number, place, cell)
        self.setSortingEnabled(True)
        self.sortByColumn(0, Qt.SortOrder.AscendingOrder)
