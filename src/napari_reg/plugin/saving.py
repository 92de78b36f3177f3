"""Writing a result folder. A slide takes minutes, so nothing else waits for it."""

from __future__ import annotations

import threading
from dataclasses import replace
from pathlib import Path

from napari.utils.notifications import show_error, show_info
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QApplication

from napari_reg.errors import RegistrationError
from napari_reg.io.images.pyramid_blocks import reporting
from napari_reg.plugin.bench import Work
from napari_reg.plugin.keeping import Keeper
from napari_reg.plugin.lane import Lane
from napari_reg.workspace.exporting import result_of


class Saver(QObject):
    """A save goes on when the dock closes, and quitting napari waits for it."""

    streaming = Signal(bool)  # whether a large image is being written

    def __init__(self, keeper: Keeper) -> None:
        super().__init__()
        self.keeper, self.bench = keeper, keeper.bench
        self.lane = Lane(self._on_error)
        self._stopping = threading.Event()
        QApplication.instance().aboutToQuit.connect(self._finish)  # type: ignore[union-attr]

    def save(self, work: Work, folder: Path) -> None:
        state, pair = work.workspace.state, work.workspace.pair
        sources = [own.layer.source.path for own in work.taken.values() if own.layer.source.path]
        whole = work.taken["moving"].with_all_channels()

        def write() -> str:
            result = result_of(state, pair)
            if whole.channels > pair.moving.channels:
                result = replace(result, moving=whole)
            self._stopping.clear()
            try:
                with reporting(self._on_written):
                    result.save(folder, inputs=sources)
            finally:
                self.streaming.emit(False)
            return result.status

        def done(status: str) -> None:
            self.bench.tell(f"Saved in {folder}, with the status '{status}'.")
            if self.bench.is_closed:
                show_info(f"napari-reg has saved the result, with the status '{status}'.")
            elif work is self.bench.work and work.workspace.state is state:
                self.keeper.forget(work)

        self.bench.tell("Saving…")
        self.lane.submit(write, done)

    def stop(self) -> None:
        self._stopping.set()

    def _on_written(self, share: float) -> None:
        if self._stopping.is_set():
            raise RegistrationError("Saving was stopped, and the folder is as it was.")
        self.streaming.emit(True)
        self.bench.tell(f"Saving… {share:.0%}")

    def _on_error(self, error: Exception) -> None:
        self.bench.complain(error)
        if self.bench.is_closed:
            show_error("napari-reg could not save the result; open its dock to recover the work.")

    def _finish(self) -> None:
        self.lane.close(finish=True)
