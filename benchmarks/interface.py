"""How quickly the dock answers, on simulated data in a real window.

    xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/interface.py [drag slice run]

It exits with 1 if a figure misses its target.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QObject, QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget, QWidget

Row = tuple[str, float, str, float | None]  # what, figure, unit, target
FRAMES, REPEATS = 60, 5


class Window(QObject):
    def __init__(self) -> None:
        super().__init__()
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 730)
        QTest.qWait(1000)
        began = time.perf_counter()
        self.dock = self.viewer.window.add_plugin_dock_widget("napari-reg", "Register")[1]
        QApplication.processEvents()
        self.dock.repaint()
        self.seconds_to_open = time.perf_counter() - began
        self.canvas = self.dock.window().findChild(QOpenGLWidget)
        self._loop, self._scenes = QEventLoop(), 0
        self.dock.bench.drawn.connect(self._on_drawn)

    @property
    def workspace(self) -> Any:
        return self.dock.bench.work.workspace

    def wait(self) -> None:
        def check() -> None:
            if self.dock.is_idle:
                self._loop.quit()

        timer = QTimer(interval=10, timeout=check)
        timer.start()
        for _ in range(3):
            self._loop.exec()
        timer.stop()

    def open(self, fixed: Any, moving: Any) -> None:
        from napari_reg.plugin.layers.showing import layer_data

        self.viewer.layers.clear()
        self.wait()
        for side, image in (("fixed", fixed), ("moving", moving)):
            self.dock.pairing.choose(side, self.dock.pairing.add(layer_data(image)))
        self.wait()

    def median_ms(self, step: Callable[[int], None], widget: QWidget) -> float:
        """From `step` until `widget` has been painted with the overlay that follows from it."""
        widget.installEventFilter(self)
        seconds = []
        for frame in range(FRAMES):
            self._scenes, began = 0, time.perf_counter()
            step(frame)
            self._loop.exec()
            seconds.append(time.perf_counter() - began)
        widget.removeEventFilter(self)
        return 1000 * float(np.median(seconds))

    def _on_drawn(self) -> None:
        self._scenes += 1

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint and self._scenes:
            self._loop.quit()  # takes effect once the paint is on the screen
        return False


class Tiled:
    """A lazy array of any size that repeats a tile, as a stand-in for a slide's level."""

    def __init__(self, tile: np.ndarray, size: int) -> None:
        self.tile, self.shape, self.dtype = tile, (size, size, 3), tile.dtype
        self.ndim, self.size = 3, 3 * size**2

    def __getitem__(self, box: Any) -> np.ndarray:
        box = box if isinstance(box, tuple) else (box, slice(None))
        rows, columns = (np.arange(self.shape[0])[along] % len(self.tile) for along in box[:2])
        return self.tile[rows][:, columns]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[:, :]


def drag(window: Window) -> Iterator[Row]:
    import napari_reg as nr
    from napari_reg.plugin.panes.painting import on_screen
    from napari_reg.samples import shg_bf

    tile, rng = shg_bf().moving.data[:512, :512], np.random.default_rng(0)
    full, *levels = (Tiled(tile, 40_000 >> halvings) for halvings in range(7))
    images = {
        "4096 px RGB": nr.Image(np.tile(tile, (8, 8, 1))),
        "40,000 px pyramid": nr.Image(full, levels=levels),
    }
    for name, image in images.items():
        window.open(image, image)
        size = image.grid.shape[0]
        fixed = rng.uniform(0.1, 0.9, (50, 2)) * size
        pairs = nr.Landmarks(fixed, fixed + rng.normal(0, 0.003 * size, (50, 2)), roles="fit")
        window.workspace.add_landmarks(pairs, "Import")
        assert window.workspace.state.fitted == "thin-plate"
        for view, surface in (("side by side", "moving"), ("overlaid", "overlay")):
            window.dock.bench.show(view)
            window.wait()
            pane, panes = window.dock.area.panes[surface, 0], window.dock.area.panes
            point = getattr(window.workspace.state.landmarks, pane.side)[0]
            start = QPoint(*on_screen(pane.plane(), point).round().astype(int).tolist())

            def move(frame: int, pane: QWidget = pane, start: QPoint = start) -> None:
                QTest.mouseMove(pane, start + QPoint(5 + frame % 10, 0))

            QTest.mousePress(pane, Qt.MouseButton.LeftButton, pos=start)
            yield f"Drag, {name}, {view}", window.median_ms(move, panes["overlay", 0]), "ms", 33
            QTest.mouseRelease(pane, Qt.MouseButton.LeftButton, pos=start)
            window.wait()


def slices(window: Window) -> Iterator[Row]:
    import napari_reg as nr
    from napari_reg.workspace.state import Outcome, Request, State

    rng = np.random.default_rng(0)
    volume = nr.Image(rng.integers(1, 4096, (256,) * 3, np.uint16), spacing=1.0, unit="mm")
    window.open(volume, volume)
    field = nr.DisplacementField(volume.grid.resized((64,) * 3), rng.normal(0, 1, (3, 64, 64, 64)))
    warp = nr.Affine.similarity((5, 10, 15), centre=volume.grid.centre) @ field
    none = window.workspace.state.landmarks
    window.workspace.history.add(
        State("Warp", none, warp, Outcome(warp, Request("auto", none), none))
    )
    window.workspace.go_to(1)
    window.wait()

    def page(frame: int) -> None:
        window.viewer.dims.set_current_step(0, 60 + frame)

    def jump(frame: int) -> None:
        window.viewer.dims.set_current_step(0, int(shuffled[frame]))

    shuffled = rng.permutation(np.arange(130, 250))
    for how, step in (("in order", page), ("a jump", jump)):
        yield (
            f"New slice of a warped 256³ volume, {how}",
            window.median_ms(step, window.canvas),
            "ms",
            33,
        )


def run(window: Window) -> Iterator[Row]:
    import napari_reg as nr
    from napari_reg.samples import mri_us, shg_bf

    slide, head = shg_bf(), mri_us()
    shifted = nr.resample(head.moving, head.truth, onto=head.moving.grid).replace(mask=None)
    for preset, fixed, moving, pairs in (
        ("shg-bf", slide.fixed, slide.moving, slide.landmarks),
        ("mri-us", head.fixed, head.moving, head.landmarks),
        ("brain", shifted, head.moving, head.landmarks),
    ):
        window.open(fixed, moving)
        window.workspace.add_landmarks(pairs, "Import")
        window.dock.registering.preset.setCurrentText(preset)
        window.wait()
        alone = partial(_on_a_thread, partial(nr.register, fixed, moving, preset, landmarks=pairs))
        alone()
        times = np.array([(alone().seconds, *_watched(window)) for _ in range(REPEATS)])
        unwatched, watched, to_result, _ = np.median(times, axis=0)
        yield f"Click to result on screen, {preset}", to_result, "s", None
        yield f"Slower for being watched, {preset}", 100 * (watched / unwatched - 1), "%", 20
        yield f"Longest stall in a run, {preset}", 1000 * times[:, -1].max(), "ms", 100


def _on_a_thread(job: Callable[[], Any]) -> Any:
    """As the dock runs it, but with the window standing still."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(job).result()


def _watched(window: Window) -> tuple[float, float, float]:
    """Return the run's own time, the time until its result is drawn, and the longest stall."""
    window.workspace.go_to(1)
    window.wait()
    beats, shown = [time.perf_counter()], []

    def note() -> None:
        if not window.workspace.run:
            shown.append(time.perf_counter())

    pulse = QTimer(interval=10, timeout=lambda: beats.append(time.perf_counter()))
    window.canvas.frameSwapped.connect(note)
    pulse.start()
    window.dock.registering.go.click()
    window.wait()
    pulse.stop()
    window.canvas.frameSwapped.disconnect(note)
    return window.workspace.state.outcome.seconds, shown[-1] - beats[0], np.diff(beats).max()


def main() -> int:
    parts = {"drag": drag, "slice": slices, "run": run}
    with tempfile.TemporaryDirectory() as state:
        os.environ["NAPARI_REG_STATE"] = state
        window = Window()
        rows: list[Row] = [("Dock open", window.seconds_to_open, "s", 0.5)]
        for name in sys.argv[1:] or parts:
            rows += parts[name](window)
        window.dock.shut_down()
        window.viewer.close()
    print("| What | Measured | Target |\n|---|---|---|")
    for what, figure, unit, target in rows:
        print(f"| {what} | {figure:.3g} {unit} | {f'{target} {unit}' if target else ''} |")
    return any(target and figure > target for _, figure, _, target in rows)


if __name__ == "__main__":
    sys.exit(main())
