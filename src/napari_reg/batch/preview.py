"""What users should know before a batch runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from napari_reg.batch.curvealign import naming_note
from napari_reg.batch.folder import Batch
from napari_reg.errors import InputError
from napari_reg.geometry import Image
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.result_folder import REPORT

_TRIED = 5


def first_images(pairs: Sequence[ListedPair]) -> tuple[Image, Image]:
    """Return the images of the first pair that can be read, with any pixel size given for it."""
    for pair in pairs[: _TRIED - 1]:
        with suppress(InputError):
            return pair.read()[:2]
    return pairs[:_TRIED][-1].read()[:2]


def pixel_size_note(pairs: Sequence[ListedPair]) -> str:
    """Say which side has no pixel size, going by the first pair."""
    try:
        images = first_images(pairs)
    except InputError:  # each pair will say so in its own row
        return ""
    sides = [side for side, own in zip(("fixed", "moving"), images) if own.grid.unit == "px"]
    if not sides:
        return ""
    return f"The {' and '.join(sides)} images have no pixel size, so the scale is searched for."


def notes_on(batch: Batch) -> Iterator[str]:
    if note := naming_note(batch.pairs):
        yield note
    if missing := sorted(file for file in batch.inputs if not os.path.exists(file)):  # noqa: PTH110
        others = f", nor {len(missing) - 1} more of those listed" * (len(missing) > 1)
        yield f"There is no file '{missing[0]}'{others}."
    rows = batch.rows()
    kept = sum(row.has_result for row in rows) + len(batch.renamed())
    outdated = sum((batch.place_of(r.pair) / REPORT).exists() for r in rows if not r.has_result)
    method = f"the preset {batch.preset}" if isinstance(batch.preset, str) else "a recipe"
    note = f"{len(rows) - kept} to register with {method}"
    for side in ("fixed", "moving"):
        if size := batch.pixel_size(side):
            note += f", {side} pixels of {' × '.join(f'{length:g}' for length in size)} µm"
    if outdated:
        note += f", {outdated} of them again as their files or settings have changed"
    yield f"{note}; {kept} finished already." if kept else f"{note}."
