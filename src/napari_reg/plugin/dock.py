"""The dock: five steps from top to bottom, and a line for messages."""

from __future__ import annotations

from typing import Any

from napari.viewer import Viewer
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFrame, QMainWindow, QScrollArea, QWidget

from napari_reg import io
from napari_reg.io.annotations import is_annotation_file
from napari_reg.plugin import keys
from napari_reg.plugin.bench import Bench
from napari_reg.plugin.canvas.gl_context import guard_removals
from napari_reg.plugin.canvas.overlay import Canvas
from napari_reg.plugin.docked import Docked
from napari_reg.plugin.dropping import Drops
from napari_reg.plugin.keeping import Keeper
from napari_reg.plugin.pairing import Pairing
from napari_reg.plugin.panes.area import PaneArea
from napari_reg.plugin.sections.check import CheckSection
from napari_reg.plugin.sections.export import ExportSection
from napari_reg.plugin.sections.landmark_files import is_landmark_file
from napari_reg.plugin.sections.landmarks import LandmarksSection
from napari_reg.plugin.sections.pair import PairSection
from napari_reg.plugin.sections.register import RegisterSection
from napari_reg.plugin.widgets import Text, button, column, row
from napari_reg.workspace.autosave import Abandoned


class Dock(Docked):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.bench = Bench(self.viewer)
        self.pairing = Pairing(self.bench)
        self.keeper = Keeper(self.bench, self.pairing)
        self.pair = PairSection(self.pairing)
        self.landmarks = LandmarksSection(self.bench)
        self.registering = RegisterSection(self.pairing)
        self.check = CheckSection(self.bench)
        self.export = ExportSection(self.keeper)
        shortcuts = keys.actions(self.bench, self.registering.register)
        self.canvas = Canvas(self.bench, keys.for_canvas(shortcuts))
        self.area: PaneArea | None = None
        self._listener = keys.KeyListener(shortcuts, self)
        for widget in (self, self.landmarks.table):
            widget.installEventFilter(self._listener)
        self.drops = Drops(self.bench, self)
        self.drops.take(io.is_transform_file, self.check.loader.take)
        self.drops.take(is_annotation_file, self.export.annotations.take)
        self.drops.take(is_landmark_file, self.landmarks.files.take)
        self.drops.watch(self)
        self.check.loader.loaded.connect(lambda: self.registering.onward.setChecked(True))
        self._lay_out()
        self.bench.told.connect(self._tell)
        self.bench.restyled.connect(self._open_panes)
        self.keeper.offered.connect(self._offer)
        QTimer.singleShot(300, self._warm_up)  # once the dock has been drawn

    @property
    def is_idle(self) -> bool:
        """Whether the screen and the autosave have caught up with everything."""
        parts = self.bench, self.pairing, self.canvas, self.keeper, self.check.figures.judge
        return all(part.is_idle for part in (*parts, self.drops, self.export.saver.lane))

    def register_when_shown(self) -> None:
        """Register once the overlay is on screen, so that it is seen to move."""

        def start() -> None:
            self.bench.drawn.disconnect(start)
            self.registering.register()

        self.bench.drawn.connect(start)

    def _close(self) -> None:
        self.drops.close()
        self.registering.presets.shut_down()
        self.pairing.close()
        self.bench.close()
        self.canvas.close()
        if self.area:
            self.area.deleteLater()

    def _attach(self) -> None:
        if centre := self._centre():
            guard_removals(self.viewer, centre)
            self.drops.watch(centre)

    def resizeEvent(self, event: Any) -> None:
        # The table gets what the other controls leave when at their fullest, so that they stay put.
        line = self.fontMetrics().height()
        self.landmarks.table.setFixedHeight(max(5 * line, self.height() - 40 * line))

    def _warm_up(self) -> None:
        self.bench.drawing.submit(lambda: None)  # starting the lane imports torch

    def _lay_out(self) -> None:
        self._abandoned: Abandoned | None = None
        self.offer, self.offer_text = QFrame(), Text()
        self.offer.setObjectName("offer")
        self.recover = button("Recover", "Open it again.", self._recover)
        self.discard = button("Discard", "Delete it for good.", self._discard)
        later = button("Later", "Keep it, and ask again next time.", self.offer.hide)
        layout = column(self.offer, self.offer_text, row(None, self.recover, self.discard, later))
        layout.setContentsMargins(4, 4, 4, 4)
        self.offer.hide()

        steps = QWidget()
        layout = column(steps, self.pair, self.landmarks, self.registering, self.check)
        layout.setSpacing(7)
        layout.addStretch(1)
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidget(steps)
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # Export does not scroll, so that nothing can push saving off the screen.
        layout = column(self, self.offer, self.scroll_area, self.message, self.export)
        layout.setContentsMargins(4, 0, 4, 0)

    def _centre(self) -> QWidget | None:
        """Return the part of napari's window that holds the canvas."""
        window = self.parent()
        while window and not isinstance(window, QMainWindow):
            window = window.parent()
        return window.centralWidget() if isinstance(window, QMainWindow) else None

    def _open_panes(self) -> None:
        if self.bench.shows_panes and not self.area and (centre := self._centre()):
            self.area = PaneArea(self.bench, centre)
            self.area.installEventFilter(self._listener)

    def _offer(self, work: Abandoned | None) -> None:
        self._abandoned = work
        self.offer.setVisible(work is not None)
        if work:
            pair = " and ".join(work.names)
            self.offer_text.say(f"Unsaved work on {pair}, from {work.when:%d %b, %H:%M}.")

    def _recover(self) -> None:
        if self._abandoned:
            self.keeper.open(self._abandoned.folder, is_autosave=True)

    def _discard(self) -> None:
        if self._abandoned:
            self.keeper.discard(self._abandoned)
