"""What a worker does with one pair."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_reg import io
from napari_reg.batch.devices import claimed
from napari_reg.batch.folder import save_draft
from napari_reg.batch.record import Record
from napari_reg.errors import InputError
from napari_reg.io.pair_list import ListedPair
from napari_reg.registration import register
from napari_reg.stages import Stage


def register_pair(
    pair: ListedPair, preset: str | Sequence[Stage], method: Any, scratch: Path, *, device: str
) -> Path:
    """Register a pair into a new draft folder. Only the batch's own process moves it into place."""
    if not scratch.is_dir():
        raise InputError(
            f"A worker cannot see '{scratch.parent}'; put the images and results on a shared disk."
        )
    record = Record.of(pair, method=method)  # first, so that a file that changes now is redone
    fixed, moving, landmarks = pair.read()
    masks = pair.read_labels("fixed_mask"), pair.read_labels("moving_mask")
    initial = pair.transform and io.read_transform(pair.transform, fixed, moving)
    with claimed(device) as device:
        result = register(
            fixed, moving, preset, landmarks=landmarks, masks=masks, initial=initial, device=device
        )
        return save_draft(result, record, scratch)
