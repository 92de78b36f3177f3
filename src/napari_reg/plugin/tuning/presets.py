"""Two small buttons for a dock: load a saved preset, or tune one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from napari_reg.plugin.tuning.window import TuningWindow
from napari_reg.plugin.widgets import ask_to_open, button
from napari_reg.recipes import read_recipe
from napari_reg.stages import Stage


class PresetLinks:
    """`current` gives the preset or stages to tune, and `use` takes a file's name and stages."""

    def __init__(
        self,
        current: Callable[[], str | Sequence[Stage]],
        use: Callable[[str, list[Stage]], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        self._current, self._use, self._on_error = current, use, on_error
        self.window: TuningWindow | None = None
        self.load = button("Load…", "Use a saved preset, or the settings in a report.", self._ask)
        self.tune = button("Tune…", "Find the settings that suit your own pairs.", self._open)
        self.links = self.load, self.tune
        for link in self.links:
            link.setObjectName("fold")

    def shut_down(self) -> None:
        if self.window:
            self.window.shut_down()

    def _ask(self) -> None:
        ask_to_open(self.load, "Load a preset", "Presets and reports (*.json)", self._read)

    def _read(self, path: Path) -> None:
        try:
            self._use(path.name, read_recipe(path))
        except Exception as error:
            self._on_error(error)

    def _open(self) -> None:
        self.window = self.window or TuningWindow(self.tune, self._current, self._read)
        self.window.show()
        self.window.raise_()
