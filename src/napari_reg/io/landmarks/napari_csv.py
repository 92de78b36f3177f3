"""napari's points CSV, in a layer's data coordinates. The layer's scale is not in the file."""

from __future__ import annotations

from pathlib import Path

from napari_reg.errors import LandmarkError
from napari_reg.io import tables
from napari_reg.io.landmarks.coordinates import System
from napari_reg.io.landmarks.stored import Column, Format, Stored
from napari_reg.io.landmarks.table import names_in, points_in


def _read(path: Path, text: str) -> Stored | None:
    table = tables.below_header(path, text, {"axis_0", "axis_1"}.issubset)
    if table is None:
        return None
    if "shape_type" in table.columns:
        raise LandmarkError(f"'{path}' holds shapes; choose the CSV file of a Points layer.")
    if "axis_3" in table.columns:
        raise LandmarkError(f"'{path}' has more than three axes; remove those of time or channel.")
    axes: list[str] = [own for own in ("axis_0", "axis_1", "axis_2") if own in table.columns]
    # Other readers turn a medical volume otherwise, and a layer may have lacked the image's scale.
    systems: tuple[System, ...] = ("layer", "zyx", "array", "world-zyx")
    is_ours = set(names_in(table, "unit")) == {"layer"}
    column = Column(points_in(table, axes), systems[:1] if is_ours else systems)
    others = table.besides(*axes, "index", "name", "unit")
    return Stored([column], names_in(table, "name"), others=others)


def _text(stored: Stored) -> str:
    axes = [f"axis-{axis}" for axis in range(stored.columns[0].points.shape[1])]
    rows = ([row, *values, name, "layer"] for row, (name, values) in enumerate(stored.rows))
    return stored.extended(["index", *axes, "name", "unit"], rows)


NAPARI = Format("napari points", ".csv", "layer", _read, _text)
