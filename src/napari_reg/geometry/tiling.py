"""Cutting large work into tiles, and running them on threads or on a cluster."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Each thread holds a tile's worth of memory, and beyond this many the disk is the limit.
_MAX_THREADS = 8
_TASKS_ON_A_CLUSTER = 64
_THREAD_NAME = "napari-reg tiles"
_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)


def boxes(shape: Sequence[int], edges: ArrayLike) -> list[Box]:
    """Return tiles that cover `shape`, in the array's own order."""
    along = [
        [slice(start, min(start + edge, size)) for start in range(0, size, edge)]
        for size, edge in zip(shape, np.broadcast_to(edges, len(shape)).tolist())
    ]
    return list(itertools.product(*along))


def starts(box: Box) -> list[int]:
    return [along.start for along in box]


def sizes(box: Box) -> list[int]:
    return [along.stop - along.start for along in box]


@contextmanager
def tiles_on(executor: Executor | None) -> Iterator[None]:
    """Within this, the tiles of large images go to `executor`, whose workers must see the files."""
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


def mapped(
    job: Callable[[Item], Outcome], items: Iterable[Item], *, is_portable: bool = False
) -> Iterator[Outcome]:
    """Yield `job(item)` in order, with only a few under way, so that memory stays bounded.

    is_portable: the job reads its pixels from files, so another machine can do it.
    """
    if is_portable and (executor := _executor.get()):
        yield from _ahead(executor, job, items, _TASKS_ON_A_CLUSTER)
    elif (threads := _threads()) == 1:
        yield from map(job, items)
    else:
        with ThreadPoolExecutor(threads, _THREAD_NAME, keep_to_one_core) as pool:
            yield from _ahead(pool, job, items, 2 * threads)


def _threads() -> int:
    """As many as torch may use, which batch workers and OMP_NUM_THREADS limit."""
    if threading.current_thread().name.startswith(_THREAD_NAME):
        return 1
    torch = sys.modules.get("torch")
    allowed = torch.get_num_threads() if hasattr(torch, "get_num_threads") else os.cpu_count()  # type: ignore[union-attr]
    return min(allowed or 1, _MAX_THREADS)


def keep_to_one_core() -> None:
    """The tiles' threads fill the cores, and torch's own would only spin beside them."""
    if hasattr(torch := sys.modules.get("torch"), "get_num_threads"):
        torch.get_num_threads()  # type: ignore[union-attr]  # sets this thread up now, not later
        with suppress(ImportError):  # the engine does not require it
            import threadpoolctl

            threadpoolctl.threadpool_limits(1, user_api="openmp")


def _ahead(
    executor: Executor, job: Callable[[Item], Outcome], items: Iterable[Item], count: int
) -> Iterator[Outcome]:
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(job, item))
            if len(pending) >= count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
