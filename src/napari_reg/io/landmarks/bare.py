"""Rows of numbers and nothing else, as Learn2Reg's are."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.io import tables
from napari_reg.io.landmarks.stored import Column, Format, Stored
from napari_reg.io.landmarks.table import points_in


def _is_row(cells: list[str]) -> bool:
    """One bad cell does not make a title of the first row."""
    return sum(map(tables.is_number, cells)) >= max(2, len(cells) - 1)


def _read(path: Path, text: str) -> Stored | None:
    table = tables.without_header(path, text, _is_row)
    if table is None:
        return None
    if len(table.names) not in (2, 3, 4, 6):
        raise LandmarkError(
            f"'{path}' has {len(table.names)} columns and no header; add one, such as id,x,y,z."
        )
    parts = np.array_split(table.names, 1 if len(table.names) < 4 else 2)
    return Stored(
        [
            Column(points_in(table, part.tolist()), ("world", "pixels", "zyx", "lps"))
            for part in parts
        ]
    )


def _text(stored: Stored) -> str:
    return tables.table_text((), (values for _, values in stored.rows))


LEARN2REG = Format("Learn2Reg", ".csv", "pixels", _read, _text)
