"""The panes, under a line that says what to do next."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QSizePolicy, QSplitter, QWidget

from napari_reg.plugin import keys
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.panes.comparison import ComparisonView
from napari_reg.plugin.panes.pane import Pane
from napari_reg.plugin.widgets import Text, allow, button, column, describe, row
from napari_reg.transforms import Transform
from napari_reg.workspace.placing import Surface, unfinished


class PaneArea(QWidget):
    """Lives beside napari's canvas in `centre`, and hides it while they are in use."""

    def __init__(self, bench: Bench, centre: QWidget) -> None:
        super().__init__()
        self.bench = bench
        self.panes: dict[tuple[Surface, int], Pane] = {}
        self.comparison: ComparisonView | None = None
        self._work: Work | None = None
        self._linked_by: Transform | None = None
        self._covered = [own for own in centre.children() if isinstance(own, QWidget)]
        self._rows = QSplitter(Qt.Orientation.Vertical)

        self.advice = Text("Click a feature.")
        self.advice.setFixedHeight(2 * self.fontMetrics().height() + 4)
        accept = bench.doing(lambda work: work.placer.accept_prediction())
        self.accept = button("Accept", "Take the predicted point (J).", accept)
        self.snap = button(
            "Snap", "Move the point to the best match nearby (K).", bench.doing(keys.snap)
        )
        self.link = describe(QCheckBox("Link views"), "Show the same place on both sides.")
        self.link.setChecked(True)
        self.link.toggled.connect(bench.doing(self._set_link))
        show_all = bench.doing(lambda work: work.navigator.show_all())
        whole = button("Show all", "Zoom out to the whole image (H).", show_all)
        done = button("Done", "Go back to napari's canvas (N).", lambda: bench.show("overlay"))
        bar = row(self.advice, self.accept, self.snap, self.link, whole, done)
        bar.setStretch(0, 1)
        self._placing = QWidget()
        column(self._placing, bar, self._rows).setStretch(1, 1)
        self._layout = column(self, self._placing)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.hide()
        centre.layout().addWidget(self)  # type: ignore[union-attr]

        bench.restyled.connect(self._arrange)
        bench.changed.connect(self._refresh)
        bench.settled.connect(self._on_settled)
        bench.measured.connect(self._on_measured)
        self._arrange()

    def _arrange(self) -> None:
        bench = self.bench
        if bench.work is not self._work:
            self._build(bench.work)
        is_open = bench.shows_panes and bench.work is not None
        self._placing.setVisible(bench.is_placing)
        if self.comparison:
            self.comparison.setVisible(bench.view == "compared")
        for index in range(self._rows.count() - 1):
            self._rows.widget(index).setVisible(bench.view == "side by side")  # type: ignore[union-attr]
        if is_open == self.isHidden():
            for widget in self._covered:
                widget.setVisible(not is_open)
            self.setVisible(is_open)
            if bench.is_placing:
                self.panes["overlay", 0].setFocus()
        self._on_settled()

    def _build(self, work: Work | None) -> None:
        if self._work:
            self._work.navigator.moved.disconnect(self._refresh)
        for old in filter(None, [*map(self._rows.widget, range(3)), self.comparison]):
            old.setParent(None)
            old.deleteLater()
        self._work, self.panes, self.comparison = work, {}, None
        if not work:
            return
        work.navigator.moved.connect(self._refresh)
        self.comparison = ComparisonView(self.bench, work)
        self._layout.addWidget(self.comparison)
        surfaces: tuple[Surface, ...] = ("fixed", "moving", "overlay")
        cuts = work.navigator.cuts
        self.panes = {(s, cut): Pane(self.bench, work, s, cut) for s in surfaces for cut in cuts}
        panes = list(self.panes.values())
        for line in (
            (panes[:2], panes[2:]) if len(cuts) == 1 else (panes[:3], panes[3:6], panes[6:])
        ):
            holder = QWidget()
            column(holder, row(*line))
            self._rows.addWidget(holder)
        self._rows.setSizes([1000] * self._rows.count())

    def _set_link(self, work: Work) -> None:
        work.navigator.wants_link = self.link.isChecked()
        work.navigator.relink()

    def _refresh(self) -> None:
        for pane in self.findChildren(Pane):
            pane.refresh()
        self.bench.await_drawing()

    def _on_measured(self) -> None:
        if self._work and self._work.workspace.is_settled:
            self._refresh()

    def _on_settled(self) -> None:
        work = self._work
        if not work or work is not self.bench.work or self.isHidden():
            return
        workspace, state = work.workspace, work.workspace.state
        if workspace.is_settled and state.transform is not self._linked_by:
            self._linked_by = state.transform
            self._set_link(work)
        if self.comparison and self.bench.compared and self.bench.view == "compared":
            self.comparison.compare_with(self.bench.compared)
        missing, busy = unfinished(state, workspace.selected), self.bench.obstacle
        unknown = "" if work.navigator.can_link else "Nothing aligns the images yet."
        allow(
            self.accept, busy or unknown or ("" if missing else "Click one side of a pair first.")
        )
        allow(self.snap, busy or unknown or ("" if workspace.selected else "Select a pair first."))
        allow(self.link, unknown)
        self.advice.say(busy or self._advice(work, missing))
        self._refresh()

    def _advice(self, work: Work, missing: str | None) -> str:
        if missing:
            ghost = ", or accept the dotted ring" * work.navigator.can_link
            shown = self.bench.view == "side by side"
            return f"Now click the same feature in the {missing} image{ghost * shown}."
        first = "either image" if self.bench.view == "side by side" else "the fixed image"
        if work.workspace.pair.ndim == 3:
            return f"Click a feature in {first}. Right-click moves the cuts, Ctrl+wheel pages."
        return f"Click a feature in {first}, or drag a point. Shift+drag pulls the overlay."
