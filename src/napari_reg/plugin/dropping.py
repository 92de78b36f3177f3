"""Files dropped on the window that mean something to the dock, and nothing to napari."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QWidget

from napari_reg.io.images import is_image
from napari_reg.plugin.bench import Bench
from napari_reg.plugin.lane import delayed

Action = Callable[[list[Path]], object]


class Drops(QObject):
    """Gives each dropped file to the first action whose test it passes. napari opens the rest."""

    def __init__(self, bench: Bench, parent: QWidget) -> None:
        super().__init__(parent)
        self.bench = bench
        self._takers: dict[Action, Callable[[Path], bool]] = {}
        self._waiting: list[Callable[[], object]] = []
        self._others: list[Path] = []
        self._watched: dict[QWidget, bool] = {}  # and whether each took drops already
        self._soon = delayed(self, self._act)
        bench.opened.connect(self._soon.start)

    @property
    def is_idle(self) -> bool:
        return not self._soon.isActive()

    def take(self, test: Callable[[Path], bool], action: Action) -> None:
        """`action` gets all the files of its kind at once, as soon as there is a pair."""
        self._takers[action] = test

    def watch(self, widget: QWidget) -> None:
        for own in (widget, *filter(QWidget.acceptDrops, widget.findChildren(QWidget))):
            self._watched.setdefault(own, own.acceptDrops())
            own.installEventFilter(self)
        widget.setAcceptDrops(True)

    def close(self) -> None:
        self._takers, self._waiting = {}, []

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() not in (QEvent.Type.DragEnter, QEvent.Type.Drop) or not self._takers:
            return False
        urls = event.mimeData().urls()
        if not urls or not all(url.isLocalFile() for url in urls):
            return False
        if event.type() == QEvent.Type.Drop:
            rest = paths = [Path(url.toLocalFile()) for url in urls]
            for action, test in self._takers.items():
                if own := [path for path in rest if self._passes(test, path)]:
                    self._waiting.append(partial(action, own))
                    rest = [path for path in rest if path not in own]
            if rest == paths and self._watched[watched]:
                return False
            # Later, so that the program that the files came from is not kept waiting.
            self._others += rest
            self._soon.start(0)
        event.setDropAction(Qt.DropAction.CopyAction)  # after a move, it would delete them
        event.accept()
        return True

    def _passes(self, test: Callable[[Path], bool], path: Path) -> bool:
        try:
            return test(path)
        except Exception as error:
            self.bench.complain(error)
            return False

    def _act(self) -> None:
        if self._others:
            others, self._others = self._others, []
            self._soon.start(100)  # they may make a new pair, which the rest is then meant for
            try:
                for path in others:
                    if is_image(path):
                        self.bench.viewer.open(path, plugin="napari-reg")
                    else:
                        self.bench.warn(f"'{path.name}' is no image, transform or point file.")
            except Exception as error:
                self.bench.complain(error)
        elif self._waiting and not self.bench.work:
            self.bench.tell("Choose the fixed and the moving image, and the file will be used.")
        else:
            while self._waiting and self.bench.work:
                self.bench.attempt(lambda _: self._waiting.pop(0)())
