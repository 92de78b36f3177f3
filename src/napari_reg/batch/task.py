"""What a worker does with one pair."""

from __future__ import annotations

from pathlib import Path

from napari_reg import io
from napari_reg.batch.devices import claimed
from napari_reg.batch.drafts import Drafts
from napari_reg.batch.method import Method
from napari_reg.batch.record import Record
from napari_reg.errors import InputError
from napari_reg.io.pair_list import ListedPair
from napari_reg.registration import register


def register_pair(pair: ListedPair, preset: Method, drafts: Drafts, *, device: str) -> Path:
    """Register a pair into a new draft folder. Only the batch's own process moves it into place."""
    if not drafts.path.is_dir():
        raise InputError(
            f"A worker cannot see '{drafts.folder}'; put the images and results on a shared disk."
        )
    record = Record.of(pair, preset, drafts.folder)  # first, so a file that changes now is redone
    fixed, moving, landmarks = pair.read()
    masks = pair.read_masks()
    initial = pair.transform and io.read_transform(pair.transform, fixed, moving)
    with claimed(device) as device:
        result = register(
            fixed, moving, preset, landmarks=landmarks, masks=masks, initial=initial, device=device
        )
        return drafts.save(result, record)
