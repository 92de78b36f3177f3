"""Points as a file has them, before they are placed on an image."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.geometry import Role
from napari_reg.io import tables
from napari_reg.io.landmarks.coordinates import System

SIDES = ("fixed", "moving")


@dataclass(frozen=True, eq=False)
class Column:
    """One image's points, (N, 2 or 3) with NaN where one is not placed.

    `systems` are the coordinate systems that the file leaves open. If `is_presumed`, the format
    prescribes the first, and the others are mistakes that people make. `label` is what the file
    calls the image: "fixed" or "moving" if it tells which that is. Points that are
    `from_corner` count from the outer corner of the first pixel.
    """

    points: np.ndarray
    systems: tuple[System, ...]
    label: str = ""
    is_presumed: bool = False
    from_corner: bool = False


@dataclass(frozen=True, eq=False)
class Stored:
    """One column of points, or two for pairs. A row without a name has None.

    `others` are a table's further columns, by heading.
    """

    columns: Sequence[Column]
    names: Sequence[str | None] = ()
    roles: Sequence[Role] = ()
    others: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def extended(self, header: list[str], rows: Iterable[list[Any]]) -> str:
        """Return the text of a table that goes on with the other columns."""
        others = zip(*self.others.values()) if self.others else itertools.repeat(())
        whole = ([*row, *cells] for row, cells in zip(rows, others))
        return tables.table_text([*header, *self.others], whole)

    @property
    def titles(self) -> list[str]:
        """Each row's name, or else its number."""
        names = self.names or [None] * len(self.columns[0].points)
        return [str(row) if name is None else name for row, name in enumerate(names, 1)]

    @property
    def rows(self) -> Iterator[tuple[str, list[float]]]:
        """Each row's title, and the coordinates of all its points."""
        points = np.hstack([column.points for column in self.columns])
        return zip(self.titles, map(np.ndarray.tolist, points))


@dataclass(frozen=True)
class Format:
    """`read` gives None for the text of another format. `text` is given points in `system`.

    `images` says whether a file is for one image, for two, or either. Only a format that
    `has_roles` is given pairs that are switched off or half placed.
    """

    title: str
    suffix: str
    system: System
    read: Callable[[Path, str], Stored | None]
    text: Callable[[Stored], str]
    images: tuple[int, ...] = (1,)
    ndims: tuple[int, ...] = (2, 3)
    has_roles: bool = False
