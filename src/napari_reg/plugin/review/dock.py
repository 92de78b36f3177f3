"""The Batch dock: a tab to run and one to review, over a progress bar and a line for messages."""

from __future__ import annotations

from napari.viewer import Viewer
from qtpy.QtWidgets import (
    QDockWidget,
    QMainWindow,
    QProgressBar,
    QTabWidget,
)

from napari_reg.batch import Batch, BatchProgress
from napari_reg.plugin.docked import Docked
from napari_reg.plugin.keys import KeyListener
from napari_reg.plugin.launch import make_room
from napari_reg.plugin.review.handover import Handover
from napari_reg.plugin.review.planning import SetupTab
from napari_reg.plugin.review.reviewing import ReviewTab
from napari_reg.plugin.review.study import Study
from napari_reg.plugin.review.view import ReviewView
from napari_reg.plugin.widgets import button, column, row


class BatchDock(Docked):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.study = study = Study()
        self.handover = Handover(self.viewer, study, self)
        self.setup, self.review = SetupTab(study, self.handover), ReviewTab(study, self.handover)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.setup, "Run")
        self.tabs.addTab(self.review, "Review")
        self.bar = QProgressBar()
        self.cancel = button("Cancel", "Stop, and keep the finished pairs.", study.cancel)
        column(self, self.tabs, row(self.bar, self.cancel), self.message).setContentsMargins(
            4, 0, 4, 0
        )
        self._is_in_front = True
        self._listener = KeyListener(self.review.keys, self)
        for widget in (self.review, self.review.list):
            widget.installEventFilter(self._listener)
        study.told.connect(self._tell)
        study.progressed.connect(self._show_progress)
        study.finished.connect(lambda: self.tabs.setCurrentWidget(self.review))
        for signal in (self.tabs.currentChanged, study.listed, self.handover.lent):
            signal.connect(self._arrange)
        self._show_progress(None)

    @property
    def is_idle(self) -> bool:
        """Whether the screen and the batch's folder have caught up with everything."""
        return self.study.is_idle and (not self.review.view or self.review.view.is_idle)

    def _close(self) -> None:
        self.handover.come_back(to_front=False)
        self.study.close()
        if self.review.view:
            self.review.view.shut_down()

    def _attach(self) -> None:
        frame = None if self.review.view else self.parent()
        if isinstance(frame, QDockWidget) and isinstance(window := frame.parent(), QMainWindow):
            self.review.view = view = ReviewView(self.study, window.centralWidget())  # type: ignore[arg-type]
            view.installEventFilter(self._listener)
            self.handover.fixed.connect(view.reload)
            frame.visibilityChanged.connect(self._on_visibility)
            self._arrange()

    def _on_visibility(self, is_in_front: bool) -> None:
        self._is_in_front = is_in_front
        self._arrange()

    def _arrange(self) -> None:
        """The pair under review covers napari's canvas only while its list is on screen."""
        if self.review.view and not self.is_closed:
            is_reviewing = self._is_in_front and self.tabs.currentWidget() is self.review
            self.review.view.cover(is_reviewing and bool(self.study.rows))
            if is_reviewing:
                self.review.list.setFocus()

    def _show_progress(self, progress: BatchProgress | None) -> None:
        for widget in (self.bar, self.cancel):
            widget.setVisible(progress is not None)
        if progress:
            self.bar.setRange(0, max(1, progress.total))
            self.bar.setValue(progress.done)
            self.bar.setFormat(str(progress) if progress.total else "Starting")


def open_batch_dock(viewer: Viewer) -> BatchDock:
    return viewer.window.add_plugin_dock_widget("napari-reg", "Batch")[1]


def launch(batch: Batch | None = None) -> None:
    """Open napari with this dock, and return when the window closes."""
    import napari

    viewer = napari.Viewer(title="napari-reg")
    make_room(viewer)
    dock = open_batch_dock(viewer)
    if batch:
        dock.setup.open_results(batch)
    napari.run()
