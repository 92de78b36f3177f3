"""What every dock has in common: its look, its line for messages, and how it ends."""

from __future__ import annotations

from typing import Any

from napari.viewer import Viewer
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QApplication, QSizePolicy, QWidget

from napari_reg.plugin.widgets import Banner

_STYLE = """
#heading, #subheading { font-weight: bold; }
#hint { font-size: 8pt; }
#fold { background: transparent; padding: 1px 2px; font-size: 8pt; }
#fold:hover { text-decoration: underline; }
#small { padding: 1px; font-size: 8pt; }
#primary { font-weight: bold; padding: 4px 14px; }
#primary:enabled { background: #0a6fc2; color: white; }
#primary:hover { background: #2187dc; }
#offer, #offer QLabel { background: #0a6fc2; color: white; }
QHeaderView::section { padding: 0px; font-size: 8pt; }
QComboBox { padding: 3px 0px 3px 6px; }
QTableView { font-size: 8pt; }
QProgressBar { border: none; text-align: center; }
"""


class Docked(QWidget):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari hands plugins a proxy, whose layers would never be the same object twice.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.is_closed = False
        self.message = Banner()
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setStyleSheet(_STYLE)
        self.setMinimumWidth(350)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        QApplication.instance().aboutToQuit.connect(self.shut_down)  # type: ignore[union-attr]

    def shut_down(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._close()

    def event(self, event: Any) -> bool:
        # This is all that a plugin hears when napari closes its dock.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()
        elif event.type() == QEvent.Type.Show:
            self._attach()
        return super().event(event)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumWidth(), 500)

    def _tell(self, text: str, is_problem: bool) -> None:
        self.message.say(text, "failed" * is_problem)

    def _attach(self) -> None:
        """Reach into napari's window, which the dock has from when it is shown."""
        raise NotImplementedError

    def _close(self) -> None:
        """Stop all work, and leave the viewer as it was found."""
        raise NotImplementedError
