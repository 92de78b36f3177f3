"""What a feature is, and what its jobs work with."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import psutil

import napari_reg as nr

WAYS = {"python": "Python", "cli": "CLI", "dock": "Dock", "peer": "Peer"}


@dataclass(frozen=True)
class Input:
    """`make(folder, amount, seed)` writes the files. The large input has ten times the `amount`."""

    make: Callable[[Path, int, int], None]
    amount: int
    unit: str


@dataclass(frozen=True)
class Feature:
    """A subclass has one job for each way in that it offers: `python`, `cli`, `dock` and `peer`.

    A job takes a Case, times its work with it, and returns an answer for `error`.
    `baseline` names the peer, or says why there is none. `limit` is for the small cold command.
    """

    input: Input | None
    baseline: str
    limit: float | None = None

    steps: ClassVar[int] = 1  # how many a job takes, if the time to show is that of one

    def error(self, case: Case, answer: Any) -> str:
        return ""


class Case:
    """One run of a job: its input files, a free path `out`, and the clock."""

    def __init__(self, folder: Path, out: Path) -> None:
        self.folder, self.out = folder, out
        self.seconds = self.cpu_seconds = float("nan")
        self.status = "ok"  # a verdict, which the table shows if it is any other

    def __getitem__(self, stem: str) -> Path:
        """Return an input file, whatever its suffix."""
        (path,) = self.folder.glob(f"{stem}.*")
        return path

    @property
    def paths(self) -> tuple[Path, Path]:
        return self["fixed"], self["moving"]

    def read_pair(self) -> tuple[nr.Image, nr.Image]:
        return nr.read_image(self["fixed"]), nr.read_image(self["moving"])

    @contextmanager
    def timed(self) -> Iterator[None]:
        used, began = _cpu_seconds(), time.perf_counter()
        yield
        self.seconds = time.perf_counter() - began
        self.cpu_seconds = _cpu_seconds() - used

    def scale_time(self, factor: float) -> None:
        """For a job that did only a share of the work."""
        self.seconds *= factor
        self.cpu_seconds *= factor

    def command(self, *arguments: object) -> None:
        """Time `napari-reg` from its start to its exit."""
        words = [sys.executable, "-m", "napari_reg", *map(str, arguments)]
        with self.timed():
            done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode and not (self.out / "report.json").exists():  # a 'failed' verdict
            said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
            raise RuntimeError(f"exit {done.returncode}, {said}")

    @property
    def window(self) -> Any:
        return _window()

    def workbench(self, *, aligned: bool = False) -> Any:
        """Return the Register dock with the pair open and, if asked, the true transform loaded."""
        dock = self.window.dock()
        self.window.clear()
        for side in ("fixed", "moving"):
            (layer,) = self.window.viewer.open(self[side], plugin="napari-reg")
            dock.pairing.choose(side, layer)
        self.window.wait()
        if aligned:
            self.window.press(dock.check.load, self["transform"])
            self.window.wait()
        return dock

    def press(self, button: Any, path: Path | None = None, *, dock: Any = None) -> None:
        """Time a click until `dock` is idle, or else until the workbench has drawn the outcome."""
        with self.timed():
            self.window.press(button, path)
            self.window.wait(lambda: dock.is_idle) if dock else self.wait_until_drawn()

    def wait_until_drawn(self) -> None:
        """Not until the dock is idle, since it pauses before it autosaves."""
        dock = self.window.dock()
        parts = dock.bench, dock.pairing, dock.canvas, dock.check.figures.judge
        self.window.wait(lambda: all(part.is_idle for part in parts))


def close_window() -> None:
    _window().close()


@cache
def _window() -> Any:
    from window import Window  # only now, so that Qt counts for the dock's memory alone

    return Window()


def _cpu_seconds() -> float:
    """Of this process and all that it has started, whether they still run or not."""
    own = psutil.Process()
    others = sum(sum(child.cpu_times()[:4]) for child in own.children(recursive=True))
    return time.process_time() + sum(own.cpu_times()[2:4]) + others
