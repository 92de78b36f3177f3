"""Workers behind a dask scheduler that someone else has started. Nothing here listens."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any

from napari_reg.errors import InputError, RegistrationError

SCHEDULER_GONE = "The scheduler has gone; start it again, and repeat the command."
WORKER_DIED = "A worker died on this, perhaps for lack of memory; run again with fewer workers."
_SECONDS_TO_CONNECT = 10


class Cluster(Executor):
    """Where workers declare the resource GPU, each task takes one. A dead worker's are rerun."""

    def __init__(self, address: str) -> None:
        if not find_spec("distributed"):
            raise InputError("A scheduler needs dask; run pip install distributed.")
        if not address.strip():  # for which dask would start a cluster of its own
            raise InputError("The scheduler's address is empty; give one like tcp://node1:8786.")
        from distributed import Client

        try:
            self._client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"No dask scheduler answers at '{address}'; check that it runs, "
                "and give the address that it printed, such as tcp://node1:8786."
            ) from error
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        has_gpus = any(worker["resources"].get("GPU") for worker in workers)
        self._tasks = self._client.get_executor(
            pure=False, resources={"GPU": 1} if has_gpus else None
        )

    @property
    def size(self) -> int:
        """How many workers there are now."""
        if self._client.status != "running":
            return 0
        try:
            return len(self._client.nthreads())
        except OSError:
            return 0

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        if self._client.status != "running":
            raise RegistrationError(SCHEDULER_GONE)
        return self._tasks.submit(task, *arguments, **options)

    def close(self) -> None:
        """Leave. The scheduler then drops our tasks, and it and its workers live on."""
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True  # or a lost scheduler prints a traceback
        try:
            self._client.close()
        finally:
            log.disabled = was_disabled


@contextmanager
def cluster(address: str) -> Iterator[Cluster]:
    with closing(Cluster(address)) as workers:
        try:
            yield workers
        except CancelledError:
            raise RegistrationError(SCHEDULER_GONE) from None
        except Exception as error:
            if not is_death(error):
                raise
            raise RegistrationError(WORKER_DIED) from None


def is_death(error: BaseException) -> bool:
    """Whether a task ended its worker here, or several in turn on a cluster."""
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
