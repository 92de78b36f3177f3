"""What a worker does with one pair, on a device that it has to itself."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_reg.batch.drafts import Drafts
from napari_reg.batch.method import Method
from napari_reg.batch.record import Record
from napari_reg.deferred import torch
from napari_reg.errors import InputError
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.pixel_sizes import start_for
from napari_reg.registration import choose_device, register

_busy: set[str] = set()
_released = threading.Condition()


def register_pair(pair: ListedPair, preset: Method, drafts: Drafts, *, device: str) -> Path:
    """Register a pair into a new draft folder. Only the batch's own process moves it into place."""
    if not drafts.path.is_dir():
        raise InputError(
            f"A worker cannot see '{drafts.folder}'; put the images and results on a shared disk."
        )
    record = Record.of(pair, preset, drafts.folder)  # first, so a file that changes now is redone
    fixed, moving, landmarks = pair.read()
    masks = pair.read_masks()
    initial = pair.transform and start_for(pair.transform, fixed, moving)
    with claimed(device) as device:
        result = register(
            fixed, moving, preset, landmarks=landmarks, masks=masks, initial=initial, device=device
        )
        return drafts.save(result, record)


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
