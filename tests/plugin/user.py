"""Someone at the window. Mouse and key events enter at the window, as the system's do."""

import numpy as np
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_reg.plugin.launch import open_dock
from napari_reg.plugin.layers.showing import layer_data
from napari_reg.plugin.panes.painting import on_screen

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PLAIN, CTRL, SHIFT = (
    getattr(Qt.KeyboardModifier, f"{name}Modifier") for name in ("No", "Control", "Shift")
)


class User:
    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch
        self.open_dock()

    def open_dock(self):
        self.dock = open_dock(self.viewer)
        self.window = self.dock.window()
        self.window.activateWindow()
        self.wait()

    def close_dock(self):
        if self.dock.parent():
            self.viewer.window.remove_dock_widget(self.dock)

    @property
    def work(self):
        return self.dock.bench.work

    @property
    def state(self):
        return self.work.workspace.state

    @property
    def message(self):
        return self.dock.message.text()

    @property
    def verdict(self):
        return self.dock.check.figures.verdict.text()

    def tre(self, when="now", statistic="mean"):
        cell = self.dock.check.figures.cells[when, statistic]
        assert cell.isVisible()
        return float(cell.text())

    def wait(self):
        for _ in range(3):  # one step's end can start the next
            self.qtbot.wait(1)
            self.qtbot.waitUntil(lambda: self.dock.is_idle, timeout=180_000)

    def add(self, *images):
        layers = [self.dock.pairing.add(layer_data(image)) for image in images]
        self.wait()
        return layers

    def open_pair(self, fixed, moving):
        for side, layer in zip(("fixed", "moving"), self.add(fixed, moving)):
            self.dock.pairing.choose(side, layer)
        self.wait()

    def click(self, widget, at=None, button=LEFT, wait=True):
        assert widget.isEnabled()
        if self.dock.scroll_area.isAncestorOf(widget):
            self.dock.scroll_area.ensureWidgetVisible(widget)
        assert widget.isVisible()
        self._mouse(QTest.mouseClick, widget, at or widget.rect().center(), button)
        if wait:
            self.wait()

    def press(self, key, modifiers=PLAIN):
        QTest.keyClick(self.window.windowHandle(), getattr(Qt.Key, f"Key_{key}"), modifiers)
        self.wait()

    def type_in(self, field, text):
        self.click(field)
        field.selectAll()
        QTest.keyClicks(field, text)
        self.press("Return")

    def choose(self, combo, title):
        """Go to an entry with the arrow keys."""
        assert combo.isEnabled()
        goal = combo.findText(title)
        assert goal >= 0
        combo.showPopup()
        view = combo.view()
        while view.currentIndex().row() != goal:
            down = view.currentIndex().row() < goal
            QTest.keyClick(view, Qt.Key.Key_Down if down else Qt.Key.Key_Up)
        QTest.keyClick(view, Qt.Key.Key_Return)
        self.wait()

    def pick_file(self, button, path):
        """Press a button, and answer its file dialog."""
        for dialog in ("getOpenFileName", "getSaveFileName"):
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))
        self.click(button)

    def drop(self, *paths, on=None):
        """Drag files from a file manager onto a widget, by default napari's canvas."""
        on, data = on or self.window.centralWidget(), QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        at, copy = on.mapTo(self.window, on.rect().center()), Qt.DropAction.CopyAction
        for event in (
            QDragEnterEvent(at, copy, data, LEFT, PLAIN),
            QDropEvent(QPointF(at), copy, data, LEFT, PLAIN),
        ):
            QApplication.sendEvent(self.window.windowHandle(), event)
        self.wait()

    def unfold(self, part):
        if not part.fold.isChecked():
            self.click(part.fold)

    def click_row(self, row, column=1):
        table = self.dock.landmarks.table
        index = table.model().index(row, column)
        table.scrollTo(index)
        self.click(table.viewport(), table.visualRect(index).center())

    def column(self, column):
        model = self.dock.landmarks.table.model()
        return [model.index(row, column).data() for row in range(model.rowCount())]

    def pane(self, surface, cut=0):
        return self.dock.area.panes[surface, cut]

    def click_point(self, surface, world, cut=0, button=LEFT):
        self.click(self.pane(surface, cut), self.where(surface, world, cut), button)

    def where(self, surface, world, cut=0):
        pane = self.pane(surface, cut)
        at = QPointF(*on_screen(pane.plane(), np.asarray(world, float)).tolist()).toPoint()
        assert pane.rect().contains(at)
        return at

    def drag(self, surface, world, by, modifiers=PLAIN, midway=lambda: None):
        """Drag from a world point by screen pixels, calling `midway` with the button down."""
        pane, start = self.pane(surface), self.where(surface, world)
        self._mouse(QTest.mousePress, pane, start, LEFT, modifiers)
        for share in (0.5, 1):
            end = start + QPoint(*by) * share
            QTest.mouseMove(self.window.windowHandle(), pane.mapTo(self.window, end))
            self.wait()
        midway()
        self._mouse(QTest.mouseRelease, pane, end, LEFT, modifiers)
        self.wait()

    def wheel(self, surface, notches, modifiers=PLAIN, cut=0):
        pane = self.pane(surface, cut)
        at, turn = QPointF(pane.rect().center()), QPoint(0, 120 * notches)
        buttons, phase = Qt.MouseButton.NoButton, Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(at, at, QPoint(), turn, buttons, modifiers, phase, False)
        QApplication.sendEvent(pane, event)
        self.wait()

    def _mouse(self, send, widget, at, button, modifiers=PLAIN):
        send(self.window.windowHandle(), button, modifiers, widget.mapTo(self.window, at))
