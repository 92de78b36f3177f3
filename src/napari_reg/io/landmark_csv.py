"""Our landmark CSV: fixed_x, fixed_y[, fixed_z], moving_x, ..., and maybe id, role and units."""

from __future__ import annotations

import csv
import itertools
import re
from pathlib import Path
from typing import cast, get_args

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Landmarks, Role, Unit
from napari_reg.io.files import atomic
from napari_reg.io.tables import SUMMARY, Table, parse_table, read_text

_SIDES = ("fixed", "moving")
_UNITS: dict[str, Unit] = {
    **dict.fromkeys(("px", "pixel"), "px"),
    **dict.fromkeys(("um", "μm", "micron", "micrometer", "micrometre"), "um"),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), "mm"),
}
# An id that a spreadsheet would run as a formula, or that reading would trim, gets an apostrophe.
_NEEDS_APOSTROPHE = re.compile(r"^[=+\-@'\s]|\s$|^$")


def read_landmarks(path: str | Path) -> Landmarks:
    """Read pairs of points. Without a role a pair is "check"; a side left empty is NaN.

    Points with no stated unit are in their image's world unit: see `Landmarks.on_grids`.
    """
    path = Path(path)
    table = parse_table(path, read_text(path), [f"{s}_{axis}" for s in _SIDES for axis in "xy"])
    fixed, moving = _points(table, [f"{side}_" for side in _SIDES])
    fixed_unit, moving_unit = (_unit(table, side) for side in _SIDES)
    return Landmarks(fixed, moving, _ids(table), _roles(table), fixed_unit, moving_unit)


def read_points(path: str | Path) -> np.ndarray:
    """Read one image's points, (N, ndim), from the columns x, y[, z] or from bare numbers."""
    path = Path(path)
    text = read_text(path)
    first = text.lstrip().split("\n", 1)[0].split("\r", 1)[0]
    if not re.search(r"[^\d\s.,;eE+\-\"]", first):
        separator = next((mark for mark in ";\t" if mark in first), ",")
        count = len(next(csv.reader([first], delimiter=separator)))
        if count in (2, 3):
            table = parse_table(path, separator.join("xyz"[:count]) + "\n" + text, ["x", "y"])
            table.lines[:] = [line - 1 for line in table.lines]
            return _points(table, [""])[0]
    return _points(parse_table(path, text, ["x", "y"]), [""])[0]


def write_landmarks(landmarks: Landmarks, path: str | Path) -> Path:
    """Write pairs so that `read_landmarks` gives exactly them back."""
    stated = {f"{side}_unit": getattr(landmarks, f"{side}_unit") for side in _SIDES}
    units = {name: unit for name, unit in stated.items() if unit}
    coordinates = [f"{side}_{axis}" for side in _SIDES for axis in "xyz"[: landmarks.ndim]]
    points = np.hstack([landmarks.fixed, landmarks.moving]).reshape(-1, 2, landmarks.ndim)
    placed = np.isfinite(points).all(axis=-1, keepdims=True)
    cells = np.where(placed, points.astype(object), "").reshape(-1, len(coordinates))
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(["id", *coordinates, "role", *units])
        rows = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for name, row, role in zip(landmarks.ids, cells, landmarks.roles):
            is_marked = _NEEDS_APOSTROPHE.search(name) or SUMMARY.fullmatch(name)
            rows.writerow(["'" + name if is_marked else name, *row, role, *units.values()])
    return Path(path)


def _points(table: Table, prefixes: list[str]) -> list[np.ndarray]:
    depths = [f"{prefix}z" in table.columns for prefix in prefixes]
    if any(depths) != all(depths):
        raise LandmarkError(f"'{table.path}' has z for one side only; give fixed_z and moving_z.")
    axes = "xyz" if all(depths) else "xy"
    values = table.numbers([prefix + axis for prefix in prefixes for axis in axes])
    values = values.reshape(-1, len(prefixes), len(axes))
    if np.isfinite(values).any() and np.isnan(values[..., 2:]).all():  # z is there, but unused
        values = values[..., :2]
    empty = np.isnan(values)
    for row in np.flatnonzero((empty.any(axis=-1) & ~empty.all(axis=-1)).any(axis=-1)):
        raise table.error(int(row), "has only part of a point; give all its coordinates or none")
    return list(values.swapaxes(0, 1))


def _ids(table: Table) -> list[str]:
    cells = table.columns.get("id", [""] * len(table.lines))
    given = {
        row: cell[1:] if cell.startswith("'") else cell.strip()
        for row, cell in enumerate(cells)
        if cell.strip()
    }
    taken: set[str] = set()
    for row, name in given.items():
        if name in taken:
            raise table.error(row, f"repeats the id {name!r}; give each pair its own")
        taken.add(name)
    free = (name for name in map(str, itertools.count(1)) if name not in taken)
    return [given[row] if row in given else next(free) for row in range(len(cells))]


def _roles(table: Table) -> list[Role]:
    roles = [cell.strip().lower() or "check" for cell in table.columns.get("role", [])]
    for row, role in enumerate(roles):
        if role not in get_args(Role):
            raise table.error(row, f"has the role {role!r}; use fit, check or off")
    return cast(list[Role], roles)


def _unit(table: Table, side: str) -> Unit | None:
    cells = [table.units.get(f"{side}_{axis}", "") for axis in "xyz"]
    for heading in (f"{side}_unit", f"{side}_units", "unit", "units"):
        cells += table.columns.get(heading, [])
    names = {cell.strip().casefold().removesuffix("s") for cell in cells} - {""}
    if unknown := names - set(_UNITS):
        raise LandmarkError(f"'{table.path}' has the unit {min(unknown)!r}; use px, um or mm.")
    units = {_UNITS[name] for name in names}
    if len(units) > 1:
        raise LandmarkError(f"'{table.path}' mixes units on the {side} side; use one throughout.")
    return next(iter(units), None)
