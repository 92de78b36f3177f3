"""One task at a time on each GPU of a worker process."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from napari_reg.deferred import torch
from napari_reg.registration import choose_device

_busy: set[str] = set()
_released = threading.Condition()


def devices_for(device: str) -> list[str]:
    """Return the devices here that `device` stands for: "cuda" and "auto" mean every GPU."""
    chosen = choose_device(device)
    return [f"cuda:{n}" for n in range(torch.cuda.device_count())] if chosen == "cuda" else [chosen]


@contextmanager
def claimed(device: str) -> Iterator[str]:
    """Wait until one of the devices is free, and hold it. The CPU is always free."""
    candidates = devices_for(device)
    if candidates == ["cpu"]:
        yield "cpu"
        return
    with _released:
        mine = _released.wait_for(lambda: next((own for own in candidates if own not in _busy), ""))
        _busy.add(mine)
    try:
        yield mine
    finally:
        with _released:
            _busy.remove(mine)
            _released.notify_all()
