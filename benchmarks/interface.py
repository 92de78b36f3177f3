"""How quickly the dock answers, on simulated data in a real window.

    python benchmarks/interface.py [drag slice run review]

With no screen, run it under `xvfb-run -a -s "-screen 0 1366x768x24"`. It exits with 1 if a figure
misses its target.
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QObject, QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget, QWidget
from tables import row, table
from window import Window

Row = tuple[str, float, str, float | None]  # what, figure, unit, target
FRAMES, REPEATS = 60, 5


class Workbench(QObject):
    def __init__(self, window: Window) -> None:
        super().__init__()
        self.window, self.viewer, self.wait = window, window.viewer, window.wait
        QTest.qWait(1000)
        began = time.perf_counter()
        self.dock = window.dock()
        QApplication.processEvents()
        self.dock.repaint()
        self.seconds_to_open = time.perf_counter() - began
        self.canvas = self.dock.window().findChild(QOpenGLWidget)
        self._loop, self._scenes = QEventLoop(), 0
        self.dock.bench.drawn.connect(self._on_drawn)

    @property
    def workspace(self) -> Any:
        return self.dock.bench.work.workspace

    def open(self, fixed: Any, moving: Any) -> None:
        from napari_reg.plugin.layers.showing import layer_data

        self.window.clear()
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


def drag(bench: Workbench) -> Iterator[Row]:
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
        bench.open(image, image)
        size = image.grid.shape[0]
        fixed = rng.uniform(0.1, 0.9, (50, 2)) * size
        pairs = nr.Landmarks(fixed, fixed + rng.normal(0, 0.003 * size, (50, 2)), roles="fit")
        bench.workspace.add_landmarks(pairs, "Import")
        assert bench.workspace.state.fitted == "thin-plate"
        for view, surface in (("side by side", "moving"), ("overlaid", "overlay")):
            bench.dock.bench.show(view)
            bench.wait()
            pane, panes = bench.dock.area.panes[surface, 0], bench.dock.area.panes
            point = getattr(bench.workspace.state.landmarks, pane.side)[0]
            start = QPoint(*on_screen(pane.plane(), point).round().astype(int).tolist())

            def move(frame: int, pane: QWidget = pane, start: QPoint = start) -> None:
                QTest.mouseMove(pane, start + QPoint(5 + frame % 10, 0))

            QTest.mousePress(pane, Qt.MouseButton.LeftButton, pos=start)
            yield f"Drag, {name}, {view}", bench.median_ms(move, panes["overlay", 0]), "ms", 33
            QTest.mouseRelease(pane, Qt.MouseButton.LeftButton, pos=start)
            bench.wait()


def slices(bench: Workbench) -> Iterator[Row]:
    import napari_reg as nr
    from napari_reg.workspace.state import Outcome, Request, State

    rng = np.random.default_rng(0)
    volume = nr.Image(rng.integers(1, 4096, (256,) * 3, np.uint16), spacing=1.0, unit="mm")
    bench.open(volume, volume)
    field = nr.DisplacementField(volume.grid.resized((64,) * 3), rng.normal(0, 1, (3, 64, 64, 64)))
    warp = nr.Affine.similarity((5, 10, 15), centre=volume.grid.centre) @ field
    none = bench.workspace.state.landmarks
    bench.workspace.history.add(
        State("Warp", none, warp, Outcome(warp, Request("auto", none), none))
    )
    bench.workspace.go_to(1)
    bench.wait()

    def page(frame: int) -> None:
        bench.viewer.dims.set_current_step(0, 60 + frame)

    def jump(frame: int) -> None:
        bench.viewer.dims.set_current_step(0, int(shuffled[frame]))

    shuffled = rng.permutation(np.arange(130, 250))
    for how, step in (("in order", page), ("a jump", jump)):
        yield (
            f"New slice of a warped 256³ volume, {how}",
            bench.median_ms(step, bench.canvas),
            "ms",
            33,
        )


def run(bench: Workbench) -> Iterator[Row]:
    import napari_reg as nr
    from napari_reg.samples import mri_us, shg_bf

    slide, head = shg_bf(), mri_us()
    shifted = nr.resample(head.moving, head.truth, onto=head.moving.grid).replace(mask=None)
    for preset, fixed, moving, pairs in (
        ("shg-bf", slide.fixed, slide.moving, slide.landmarks),
        ("mri-us", head.fixed, head.moving, head.landmarks),
        ("brain", shifted, head.moving, head.landmarks),
    ):
        bench.open(fixed, moving)
        bench.workspace.add_landmarks(pairs, "Import")
        bench.dock.registering.preset.setCurrentText(preset)
        bench.wait()
        alone = partial(_on_a_thread, partial(nr.register, fixed, moving, preset, landmarks=pairs))
        alone()
        times = np.array([(alone().seconds, *_watched(bench)) for _ in range(REPEATS)])
        unwatched, watched, to_result, _ = np.median(times, axis=0)
        yield f"Click to result on screen, {preset}", to_result, "s", None
        yield f"Slower for being watched, {preset}", 100 * (watched / unwatched - 1), "%", 20
        yield f"Longest stall in a run, {preset}", 1000 * times[:, -1].max(), "ms", 100


def _on_a_thread(job: Callable[[], Any]) -> Any:
    """As the dock runs it, but with the window standing still."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(job).result()


def _watched(bench: Workbench) -> tuple[float, float, float]:
    """Return the run's own time, the time until its result is drawn, and the longest stall."""
    bench.workspace.go_to(1)
    bench.wait()
    beats, shown = [time.perf_counter()], []

    def note() -> None:
        if not bench.workspace.run:
            shown.append(time.perf_counter())

    pulse = QTimer(interval=10, timeout=lambda: beats.append(time.perf_counter()))
    bench.canvas.frameSwapped.connect(note)
    pulse.start()
    bench.dock.registering.go.click()
    bench.wait()
    pulse.stop()
    bench.canvas.frameSwapped.disconnect(note)
    return bench.workspace.state.outcome.seconds, shown[-1] - beats[0], np.diff(beats).max()


def review(bench: Workbench) -> Iterator[Row]:
    """From a key press until the next pair is painted, after a pause of half a second."""
    from timing.inputs import study

    import napari_reg as nr

    with tempfile.TemporaryDirectory() as scratch:
        study(root := Path(scratch), 12, seed=0)
        dock = bench.window.dock("Batch")
        dock.setup.open_results(nr.register_batch((root / "fixed", root / "moving"), root / "out"))
        bench.wait(lambda: dock.is_idle and dock.review.view and dock.review.view.shown)
        view, painted, waits = dock.review.view, [], []
        view.painted.connect(lambda: view.shown and painted.append(time.perf_counter()))
        for _ in range(10):
            QTest.qWait(500)
            painted.clear()
            began = time.perf_counter()
            QTest.keyClick(dock.review.list, Qt.Key.Key_A)
            bench.wait(lambda: painted)
            waits.append(painted[0] - began)
        dock.shut_down()
    yield "The next pair in a batch's review", 1000 * np.median(waits), "ms", 200


def main() -> int:
    parts = {"drag": drag, "slice": slices, "run": run, "review": review}
    bench = Workbench(Window())
    rows: list[Row] = [("Dock open", bench.seconds_to_open, "s", 0.5)]
    for name in sys.argv[1:] or parts:
        rows += parts[name](bench)
    bench.window.close()
    table("What", "Measured", "Target")
    for what, figure, unit, target in rows:
        row(what, f"{figure:.3g} {unit}", f"{target} {unit}" if target else "")
    return any(target and figure > target for _, figure, _, target in rows)


if __name__ == "__main__":
    sys.exit(main())
