"""Running the pairs of a batch that have no result yet."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari_reg.batch.cluster import SCHEDULER_GONE, Cluster
from napari_reg.batch.folder import Batch, Row
from napari_reg.batch.method import Method
from napari_reg.batch.problems import problem_of
from napari_reg.batch.summary import sum_up
from napari_reg.batch.task import register_pair
from napari_reg.batch.workers import LocalWorkers
from napari_reg.errors import RegistrationError
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.pair_list import listing

_TICK = 0.25


@dataclass(frozen=True)
class BatchProgress:
    """`done` counts the pairs kept from earlier runs too. `row` is a pair that has just ended."""

    done: int
    total: int
    row: Row | None = None
    seconds_left: float | None = None
    has_workers: bool = True

    def __str__(self) -> str:
        text = f"{self.done} of {self.total}"
        if not self.has_workers:
            return f"{text}, waiting for a worker"
        if not (left := self.seconds_left):
            return text
        units = (3600, "h") if left > 7200 else (60, "min") if left > 120 else (1, "s")
        return f"{text}, about {max(1, round(left / units[0]))} {units[1]} left"


def register_batch(
    pairs: str | Path | tuple[str | Path, str | Path] | Sequence[ListedPair] | None,
    out: str | Path,
    preset: Method | None = None,
    *,
    pixel_sizes: Sequence[Any] = (None, None),
    on_progress: Callable[[BatchProgress], object] | None = None,
    **options: Any,
) -> Batch:
    """Register many pairs into `out`, and skip those that are finished there already.

    pairs: a CSV file, a (fixed folder, moving folder) tuple, a list, or None to resume.
    preset: a preset's name or a list of stages; by default the last run's, or else "auto".
    pixel_sizes: those of the fixed and the moving images in µm, to stand in for their files'.
    `run_batch` describes the other options. A bad pair does not raise: see `Batch.rows`.
    """
    listed: Any = pairs
    if isinstance(pairs, str | Path):
        listed = listing([pairs]).pairs
    elif pairs and not isinstance(pairs[0], ListedPair):
        listed = listing(listed).pairs
    return run_batch(Batch.plan(out, listed, preset, pixel_sizes), on_progress, **options)


def run_batch(
    batch: Batch,
    on_progress: Callable[[BatchProgress], object] | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> Batch:
    """Call `on_progress` several times a second. If it raises, the finished pairs are kept.

    workers: how many processes to use here; by default one for each core, or each GPU.
    scheduler: the address of a dask scheduler, whose workers do the work instead.
    """
    tell = on_progress or (lambda _: None)
    with batch.running(), ExitStack() as afterwards:
        afterwards.callback(sum_up, batch.folder)
        due = [pair for pair in batch.pairs if not batch.row(pair).has_result]
        tell(BatchProgress(len(batch.pairs) - len(due), len(batch.pairs)))
        if due:
            local = partial(LocalWorkers, len(due), workers, device)
            pool = local() if scheduler is None else Cluster(scheduler)
            afterwards.callback(pool.close)
            for progress in _work_through(batch, due, pool, device):
                tell(progress)
    return batch


def _work_through(
    batch: Batch, due: list[ListedPair], pool: LocalWorkers | Cluster, device: str
) -> Iterator[BatchProgress]:
    total, waiting = len(batch.pairs), iter(due)
    running: dict[Future[Path], ListedPair] = {}
    kept, ended, first_ended = total - len(due), 0, 0.0
    left, size = None, pool.size
    while ended < len(due):
        # Only so many ahead, so that the time spent here does not grow with the batch.
        for pair in itertools.islice(waiting, max(0, 64 + 16 * size - len(running))):
            task = register_pair, pair, batch.preset, batch.drafts
            running[pool.submit(*task, device=device)] = pair
        finished = wait(running, _TICK, FIRST_COMPLETED).done
        if not finished:
            size = pool.size
            yield BatchProgress(kept + ended, total, None, left, has_workers=size > 0)
        for future in finished:
            row = _take_in(batch, running.pop(future), future)
            ended, first_ended = ended + 1, first_ended or time.monotonic()
            if ended > max(size, 1):  # the first of each worker also loaded its libraries
                pace = (time.monotonic() - first_ended) / (ended - max(size, 1))
                left = pace * (len(due) - ended)
            yield BatchProgress(kept + ended, total, row, left)


def _take_in(batch: Batch, pair: ListedPair, future: Future[Path]) -> Row:
    if future.cancelled():
        raise RegistrationError(SCHEDULER_GONE)
    if error := future.exception():
        batch.note_problem(pair, problem_of(error))
    else:
        batch.install(pair, future.result())
    return batch.row(pair)
