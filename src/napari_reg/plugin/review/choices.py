"""What the user has chosen for a batch, and the plan that the files make of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_reg.batch import Batch
from napari_reg.batch.method import Method
from napari_reg.batch.preview import notes_on, pixel_size_note
from napari_reg.batch.series import Link, series_pairs
from napari_reg.errors import InputError
from napari_reg.io.pair_list import listing
from napari_reg.io.pixel_sizes import as_pixel_size


class Plan(NamedTuple):
    batch: Batch | None = None
    unmatched: Sequence[Path] = ()
    size_note: str = ""
    notes: str = ""


@dataclass(frozen=True)
class Choices:
    """`sources` is a list, two folders or a series. What is None stays as in `out`'s last run.

    `sizes` has each side's pixel size as typed; "" asks for the files' own.
    """

    out: Path | None = None
    sources: tuple[Path, ...] = ()
    is_series: bool = False
    link: Link | None = None
    method: Method | None = None
    sizes: tuple[str | None, ...] = (None, None)

    def plan(self) -> Plan:
        """Look at the files as they are now."""
        if not self.out:
            return Plan()
        unmatched: list[Path] = []
        pairs = None
        if self.is_series:
            pairs = series_pairs(self.sources, self.out, None, self.link)
        elif self.sources:
            pairs, unmatched = listing(self.sources)
        sizes = [None if text is None else _as_size(text) for text in self.sizes]
        batch = Batch.plan(self.out, pairs, self.method, sizes, is_series=self.is_series)
        return Plan(batch, unmatched, pixel_size_note(batch.pairs), " ".join(notes_on(batch)))


def size_as_text(size: Sequence[float] | None) -> str:
    return " ".join(map(repr, as_pixel_size(size))) if size else ""


def _as_size(text: str) -> list[float] | float:
    try:
        lengths = [float(word) for word in text.replace(",", ".").split()]
    except ValueError:
        raise InputError(
            f"'{text}' is no pixel size; type one number in µm, such as 0.5."
        ) from None
    return lengths if any(lengths) else 0
