"""Files dropped on the window. napari would ask which reader to use, or know none."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QWidget

from napari_reg.io.images import is_image
from napari_reg.io.images.nifti import header_beside
from napari_reg.plugin.bench import Bench
from napari_reg.plugin.lane import delayed

Action = Callable[[list[Path]], object]


class Drops(QObject):
    """Gives each dropped file to the first action whose test it passes, and opens images."""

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
            # With a key held, napari stacks the files or offers its readers.
            is_ours = rest != paths or (all(map(is_image, paths)) and not _holds_key(event))
            if self._watched[watched] and not is_ours:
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
            for path in dict.fromkeys(map(header_beside, others)):  # .hdr and .img are one image
                self._open(path)
        elif self._waiting and not self.bench.work:
            self.bench.tell("Choose the fixed and the moving image, and the file will be used.")
        else:
            while self._waiting and self.bench.work:
                self.bench.attempt(lambda _: self._waiting.pop(0)())

    def _open(self, path: Path) -> None:
        if not is_image(path):
            return self.bench.warn(f"'{path.name}' is no image, transform or point file.")
        try:
            self.bench.viewer.open(path, plugin="napari-reg")
        except Exception as error:
            self.bench.complain(error)


def _holds_key(event: Any) -> bool:
    return bool(event.modifiers() != Qt.KeyboardModifier.NoModifier)
