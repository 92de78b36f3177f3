"""The real napari window, and someone who presses its buttons."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import napari
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QFileDialog


class Window:
    def __init__(self) -> None:
        self._state = tempfile.TemporaryDirectory()  # so that no autosave of the user's is touched
        os.environ["NAPARI_REG_STATE"] = self._state.name
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 730)
        self._docks: list[Any] = []
        self._problem = ""

    def dock(self, name: str = "Register") -> Any:
        """Return one of the plugin's docks, opened if need be."""
        dock = self.viewer.window.add_plugin_dock_widget("napari-reg", name)[1]
        if dock not in self._docks:
            self._docks.append(dock)
            if teller := getattr(dock, "bench", None) or getattr(dock, "study", None):
                teller.told.connect(self._on_told)
        return dock

    def wait(self, until: Callable[[], bool] | None = None) -> None:
        """Run the window, by default until every dock is idle. A dock's complaint is raised."""
        until = until or (lambda: all(dock.is_idle for dock in self._docks))
        loop, timer = QEventLoop(), QTimer(interval=5)
        timer.timeout.connect(lambda: until() and loop.quit())
        timer.start()
        for _ in range(3):  # one step's end can start the next
            loop.exec()
        timer.stop()
        problem, self._problem = self._problem, ""
        if problem:
            raise RuntimeError(problem)

    def press(self, button: QAbstractButton, path: Path | None = None) -> None:
        """Click, and answer any file dialog with `path`."""
        if not button.isEnabled():
            raise RuntimeError(f"'{button.text()}' is disabled: {button.toolTip()}")
        with patch.multiple(
            QFileDialog,
            getOpenFileName=lambda *_: (str(path), ""),
            getSaveFileName=lambda *_: (str(path), ""),
            getExistingDirectory=lambda *_: str(path),
        ):
            QTest.mouseClick(button, Qt.MouseButton.LeftButton)

    def clear(self) -> None:
        self.viewer.layers.clear()
        with suppress(RuntimeError):  # the dock says that its pair is gone
            self.wait()

    def close(self) -> None:
        for dock in self._docks:
            dock.shut_down()
        self.viewer.close()

    def _on_told(self, text: str, is_problem: bool) -> None:
        if is_problem:
            self._problem = text
