"""What the dock shows of an outcome: the verdict, a coloured layer and a table of structures."""

from __future__ import annotations

from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer, Points
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from napari_reg.plugin.sections.charts import LegendBar
from napari_reg.plugin.sections.figures import WORDS
from napari_reg.plugin.shapes.layers import add_layer, layer_beside
from napari_reg.plugin.shapes.outcome import DISPLACEMENT, DISTANCE, Outcome
from napari_reg.plugin.widgets import Banner, Combo, Text, column, row, set_tip

_HEADINGS = {
    "label": ("Label", "The structure's number."),
    "mean_displacement": ("Moved", "Its mean displacement, beyond the whole shape's rigid motion."),
    "max_displacement": ("Most", "Its largest such displacement."),
    "volume_change_percent": ("Volume %", "How much larger it is in the moving shape."),
    "hd95": ("HD95", "The distance within which 95 % of its points have a partner."),
}


class Report(QWidget):
    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        self.outcome: Outcome | None = None
        self.layer: Layer | None = None
        self.title, self.verdict, self.hint = Text(name="heading"), Banner(), Text(name="hint")
        self.legend, self.table = LegendBar(), StructureTable()
        self.colour = Combo("What the aligned shape's colour shows.", self._paint)
        self.colour.offer([(title, title) for title in (DISTANCE, DISPLACEMENT)], DISTANCE)
        colouring = row("Colour", self.colour), self.legend
        column(self, self.title, self.verdict, *colouring, self.table, self.hint)

    def present(self, outcome: Outcome) -> None:
        result, fixed, moving = outcome.result, outcome.fixed.layer, outcome.moving.layer
        text = f"{WORDS[result.status]}: {result.reason}"
        if tre := result.figures.get("tre"):
            text += f" Mean TRE: {tre['after']['mean']:.3g} {outcome.unit}"
        self.verdict.say(text, result.status)
        self.table.show_rows(result.figures["structures"])
        # By name, as this stays on show while other layers are chosen above it.
        self.title.say(f"{moving.name} → {fixed.name}")
        self.hint.say(f"Lengths are in {outcome.unit or 'the units of the moving layer'}.")
        for covered in filter(None, (self.layer, moving)):  # kept, as the user may want to compare
            covered.visible = False
        data = layer_beside(outcome.fixed, outcome.aligned, f"{moving.name} aligned")
        self.outcome, self.layer = outcome, add_layer(self.viewer, data)
        self._paint(self.colour.value)

    def _paint(self, title: str) -> None:
        if self.outcome and self.layer is not None:
            colours = self.outcome.colours(title)
            self.legend.legend = self.outcome.legend(title)
            self.legend.update()
            if not isinstance(self.layer, Points):
                self.layer.vertex_colors = colours
            elif len(self.layer.data) == len(colours):  # unless the user has edited it
                self.layer.face_color = colours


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
