"""Running a job in a process of its own, while this one watches its memory."""

import itertools
import os
import statistics
import tempfile
import time
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import psutil

from timing.feature import Case, Feature, close_window

_PATIENCE = 900  # seconds
_ENOUGH = 0.5  # seconds, after which a job is not repeated


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    error: str


Outcome = Measured | str  # or why there are no figures


def measure(feature: Feature, way: str, folders: list[Path], by_cpu: bool) -> list[Outcome]:
    """Run one job on each input. They share a process, so the smallest must come first."""
    firsts: list[Measured] = []
    with ProcessPoolExecutor(1, get_context("spawn"), _silence) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())

        def run(folder: Path) -> Measured:
            job = pool.submit(_run, feature, way, folder, by_cpu)
            megabytes = _peak_of(job, process, with_itself=way != "cli")
            seconds, error = job.result()
            return Measured(seconds, megabytes, error)

        def repeated(first: Measured, folder: Path) -> Measured:
            times, began = [first.seconds], time.monotonic() - first.seconds * feature.steps
            while len(times) < 3 and time.monotonic() < began + _ENOUGH:
                times.append(run(folder).seconds)
            return first._replace(seconds=statistics.median(times))

        try:
            if way != "cli":
                run(folders[0])  # to warm it up
            for folder in folders:  # before any repeat, whose leftovers would count as memory
                firsts.append(run(folder))
            outcomes = list(map(repeated, firsts, folders))
            if way == "dock":
                pool.submit(close_window).result()
        except Exception as problem:
            with suppress(psutil.NoSuchProcess):  # or a hung job would hold up the rest
                for member in (*process.children(recursive=True), process):
                    member.kill()
            # The last input takes the blame for what went wrong after the first runs.
            outcomes = [*firsts[: len(folders) - 1], *[explained(problem)] * len(folders)]
    return outcomes[: len(folders)]


def explained(problem: Exception) -> str:
    if isinstance(problem, ModuleNotFoundError):
        return f"not installed: {problem.name}"
    if isinstance(problem, FileNotFoundError):
        return f"not found: {problem.filename}"
    return f"FAILED: {type(problem).__name__}: {' '.join(str(problem).split())}".replace("|", "/")


def _silence() -> None:
    """Some peers print from C, into the middle of the table."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _peak_of(job: Future, process: psutil.Process, *, with_itself: bool) -> float:
    """Wait for `job`, and return the most MB that the process and its children held at once."""
    peak, deadline = 0, time.monotonic() + _PATIENCE
    for look in itertools.count():
        with suppress(psutil.NoSuchProcess):
            if look % 5 == 0:  # listing them costs far more than reading their sizes
                family = [process] * with_itself + process.children(recursive=True)
            peak = max(peak, sum(member.memory_info().rss for member in family))
        if wait([job], 0.01).done:
            break
        if time.monotonic() > deadline:
            raise TimeoutError(f"no answer in {_PATIENCE} s")
    return peak / 2**20


def _run(feature: Feature, way: str, folder: Path, by_cpu: bool) -> tuple[float, str]:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        case = Case(folder, Path(scratch, "out"))
        error = feature.error(case, getattr(feature, way)(case))
    error += f" ({case.status})" * (case.status != "ok")
    return (case.cpu_seconds if by_cpu else case.seconds) / feature.steps, error
