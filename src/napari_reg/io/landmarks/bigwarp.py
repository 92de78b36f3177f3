"""BigWarp's CSV: name, active, the moving point, the fixed point, in calibrated units."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_reg.io import tables
from napari_reg.io.landmarks.stored import Column, Format, Stored
from napari_reg.io.landmarks.table import names_in, points_in

_UNPLACED = "Infinity"


def _is_row(cells: list[str]) -> bool:
    return len(cells) in (6, 8) and cells[1].lower() in ("true", "false")


def _read(path: Path, text: str) -> Stored | None:
    table = tables.without_header(path, text.replace(_UNPLACED, "nan"), _is_row)
    if table is None:
        return None
    name, active, *numbers = table.names
    states = [cell.strip().lower() for cell in table.columns[active]]
    for row, state in enumerate(states):
        if state not in ("true", "false"):
            raise table.error(row, f"has {state[:40]!r} as its second cell; give true or false")
    kept = np.flatnonzero(np.equal(states, "true"))
    columns = [
        Column(points_in(table, part.tolist())[kept], ("scaled", "pixels"), side, is_presumed=True)
        for part, side in zip(np.array_split(numbers, 2), ("moving", "fixed"))
    ]
    names = names_in(table, name)
    return Stored(columns, [names[row] for row in kept])


def _text(stored: Stored) -> str:
    rows = []
    for (name, values), role in zip(stored.rows, stored.roles):
        is_active = role != "off" and np.isfinite(values).all()
        moving_first = np.roll(values, len(values) // 2).tolist()
        cells = [value if np.isfinite(value) else _UNPLACED for value in moving_first]
        rows.append([name, str(is_active).lower(), *cells])
    return tables.table_text((), rows, quote_all=True)


BIGWARP = Format("BigWarp", ".csv", "scaled", _read, _text, images=(2,), has_roles=True)
