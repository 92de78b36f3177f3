"""Worker processes on this machine. Each takes one task at a time, so a death names its task."""

from __future__ import annotations

import gc
import os
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from napari_reg.batch.task import devices_for

_BYTES_PER_WORKER = 2 * 2**30
# On Linux. The first two stop torch's aligned blocks from fragmenting the heap by megabytes a
# pair. The others keep freed memory for the next pair, instead of faulting it in again.
_MALLOC = "tcache_count=0", "mxfast=0", f"trim_threshold={2**28}", f"mmap_threshold={2**25}"


class LocalWorkers:
    """One process for each GPU, or else for each core that there is memory for.

    A task's `device` argument is filled in with its process's own.
    """

    def __init__(self, tasks: int, count: int | None = None, device: str = "auto") -> None:
        import loky
        import psutil

        # loky renews a worker that large images have swollen, and would call that a leak.
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        cores = loky.cpu_count(only_physical_cores=False)
        count = count or min(cores, psutil.virtual_memory().available // _BYTES_PER_WORKER)
        count = max(1, min(count, tasks))
        self._threads = max(1, cores // count)
        self._lock, self._is_closed = threading.Lock(), False
        self._processes = [self._start() for _ in range(count)]
        self._feeders = ThreadPoolExecutor(count, "napari-reg batch")
        try:  # the workers are asked, so that they load torch side by side and this process never
            devices = [own.submit(devices_for, device) for own in self._processes][0].result()  # noqa: RUF015
        except BaseException:
            self.close()
            raise
        self._devices = devices * count if devices == ["cpu"] else devices[:count]
        self.size = len(self._devices)
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for slot, process in enumerate(self._processes):
            self._free.put(slot) if slot < self.size else process.shutdown(kill_workers=True)

    def submit(self, task: Callable[..., Any], *arguments: Any, device: str) -> Future[Any]:
        return self._feeders.submit(self._run, task, arguments)

    def close(self) -> None:
        """Stop at once, whatever is under way."""
        self._feeders.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed = True
        for process in self._processes:
            process.shutdown(kill_workers=True)

    def _run(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        from loky import BrokenProcessPool

        slot = self._free.get()
        try:
            return (
                self._processes[slot].submit(task, *arguments, device=self._devices[slot]).result()
            )
        except BrokenProcessPool:
            with self._lock:
                if not self._is_closed:
                    self._processes[slot] = self._start()
            raise
        finally:
            self._free.put(slot)

    def _start(self) -> Any:
        # loky, as the standard library's workers would run the user's script again.
        import loky

        wanted = {"OMP_NUM_THREADS": str(self._threads), "OPENBLAS_NUM_THREADS": "1"}
        wanted["GLIBC_TUNABLES"] = ":".join(f"glibc.malloc.{own}" for own in _MALLOC)
        limits = {name: os.environ.get(name, value) for name, value in wanted.items()}
        return loky.ProcessPoolExecutor(
            1, initializer=_prepare, initargs=(os.getpid(),), env=limits
        )


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.set_threshold(50_000)  # importing torch makes many objects, and no garbage
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()


def _leave_with(parent: int) -> None:
    import psutil

    while psutil.pid_exists(parent) and (os.name == "nt" or os.getppid() == parent):
        time.sleep(0.5)
    os._exit(1)
