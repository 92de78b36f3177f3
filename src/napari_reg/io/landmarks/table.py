"""Tables with coordinates in their headings: our own, a spreadsheet's and measuring tools'."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Role
from napari_reg.io import tables
from napari_reg.io.landmarks.coordinates import System
from napari_reg.io.landmarks.stored import SIDES, Column, Format, Stored
from napari_reg.io.tables import Table

_SIDE_NAMES = {
    **dict.fromkeys(("fixed", "fix", "target", "reference", "ref"), "fixed"),
    **dict.fromkeys(("moving", "mov", "source", "src", "floating"), "moving"),
}
_SYSTEMS: dict[str, System] = {
    **dict.fromkeys(("px", "pixel", "voxel", "vox"), "pixels"),
    **dict.fromkeys(("um", "μm", "micron", "micrometer", "micrometre"), "um"),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), "mm"),
    "world": "world",
    "ra": "ras",
    "lp": "lps",
}
_AXES = {"x": "x", "y": "y", "z": "z", "col": "x", "column": "x", "row": "y"}
_NAME_COLUMNS = ("id", "name", "label", "landmark", "point", "#")
# Objects' centres, which count if a table has no x and y: ImageJ's, then scikit-image's.
_CENTRES = [["xm", "ym", "zm"]] + [
    [f"{name}_{axis}" for axis in range(3)]
    for name in ("centroid", "centroid_weighted", "weighted_centroid")
]


def points_in(table: Table, names: list[str]) -> np.ndarray:
    """Return the named columns as points, which are whole or else empty."""
    points = table.numbers(names)
    empty = np.isnan(points)
    for row in np.flatnonzero(empty.any(axis=1) & ~empty.all(axis=1)):
        raise table.error(int(row), "has only part of a point; give all its coordinates or none")
    return points


def names_in(table: Table, heading: str) -> list[str | None]:
    return [tables.plain(cell) if cell.strip() else None for cell in table.columns.get(heading, [])]


def _read(path: Path, text: str) -> Stored | None:
    table = tables.below_header(path, text, lambda names: bool(_groups(names)))
    if table is None:
        return None
    groups = _groups(table.names)
    if len(groups) > 2:
        raise LandmarkError(
            f"'{path}' has {len(groups)} sets of coordinates; "
            "call the two to use fixed_x, fixed_y and moving_x, moving_y."
        )
    columns = [_column(table, label, axes) for label, axes in groups.items()]
    if len({column.points.shape[1] for column in columns}) > 1:  # unless one side is not placed
        if all(np.isfinite(column.points).any() for column in columns):
            raise LandmarkError(f"'{path}' has z for one side only; give it for both.")
        columns = [
            own if np.isfinite(own.points).any() else replace(own, points=own.points[:, [0, 0, 0]])
            for own in columns
        ]
    heading = next((name for name in _NAME_COLUMNS if name in table.columns), "")
    names = names_in(table, heading)
    if heading == "id" and columns[1:]:
        _check_distinct(table, names)
    used = [heading for axes in groups.values() for heading in axes]
    others = {} if columns[1:] else table.besides(*used, "id", "#", "unit", "units")
    return Stored(columns, names, _roles(table) if columns[1:] else (), others)


def _groups(names: list[str]) -> dict[str, list[str]]:
    """Return the headings of x, y[, z] by the rest of their words, as 'fixed' in 'x_fixed_mm'."""
    for system in ("ras", "lps"):
        if set(system) <= set(names):
            return {"": list(system)}
    found: dict[str, dict[str, str]] = {}
    for name in names:
        words = [word for word in re.findall(r"\d+|[^\W\d_]+", name) if not _system_named(word)]
        if len(axes := [word for word in words if word in _AXES]) == 1:
            label = " ".join(word for word in words if word not in _AXES)
            own = found.setdefault(_SIDE_NAMES.get(label, label), {})
            if axes[0] in "xyz" or _AXES[axes[0]] not in own:  # "row" may only count the rows
                own[_AXES[axes[0]]] = name
    groups = {
        label: [axes[axis] for axis in "xyz" if axis in axes]
        for label, axes in found.items()
        if {"x", "y"} <= set(axes) and label != "feret"  # where ImageJ's longest diameter starts
    }
    if set(SIDES) <= set(groups):
        return {side: groups[side] for side in groups if side in SIDES}
    for centre in [] if groups or "xf" in names else _CENTRES:  # beside xf, xm is the moving x
        if set(centre[:2]) <= set(names):
            return {"": [name for name in centre if name in names]}
    return groups


def _column(table: Table, label: str, headings: list[str]) -> Column:
    has_z = headings[2:] and not (table.lines and np.isnan(table.numbers(headings[2:])).all())
    points = points_in(table, headings if has_z else headings[:2])
    if headings[0] in [own[0] for own in _CENTRES[1:]]:  # in the order of the array
        return Column(points, ("zyx", "array", "world-zyx"))
    stated = _stated_system(table, label, headings)
    if headings[0] == "xm":
        return Column(points, (stated,) if stated else ("pixels", "world"), from_corner=not has_z)
    if stated:
        return Column(points, (stated,), label)
    if table.names[:1] == ["#"] and set(table.columns) == {"#", *headings} and not label:
        return Column(points, ("pixels", "world"))  # ANHIR's, or measured in ImageJ
    return Column(points, ("world", "pixels", "lps"), label, is_presumed=label in SIDES)


def _stated_system(table: Table, label: str, headings: list[str]) -> System | None:
    if (joined := "".join(headings)) in ("ras", "lps"):
        return cast(System, joined)
    cells = [table.units[heading] for heading in headings]
    for heading in (f"{label}_unit", f"{label}_units", "unit", "units"):
        cells += table.columns.get(heading, [])
    typed = {cell.strip() for cell in cells} - {""}
    if unknown := [word for word in typed if not _system_named(word)]:
        raise LandmarkError(f"'{table.path}' has the unit {min(unknown)!r}; use px, um or mm.")
    words = [word for heading in headings for word in heading.split("_")]
    systems = {_system_named(word) for word in (*typed, *words)} - {None}
    if systems & {"ras", "lps"}:
        systems -= {"mm"}
    if len(systems) > 1:
        raise LandmarkError(f"'{table.path}' mixes units on one side; use one throughout.")
    return next(iter(systems), None)


def _system_named(word: str) -> System | None:
    return _SYSTEMS.get(word.casefold().removesuffix("s"))


def _check_distinct(table: Table, names: list[str | None]) -> None:
    taken: set[str | None] = set()
    for row, name in enumerate(names):
        if name is not None and name in taken:
            raise table.error(row, f"repeats the id {name!r}; give each pair its own")
        taken.add(name)


def _roles(table: Table) -> list[Role]:
    roles = [cell.strip().lower() or "check" for cell in table.columns.get("role", [])]
    for row, role in enumerate(roles):
        if role not in get_args(Role):
            raise table.error(row, f"has the role {role!r}; use fit, check or off")
    return cast(list[Role], roles)


def _text(stored: Stored) -> str:
    prefixes = [f"{side}_" for side in SIDES] if stored.columns[1:] else [""]
    axes = "xyz"[: stored.columns[0].points.shape[1]]
    header = ["id", *(prefix + axis for prefix in prefixes for axis in axes)]
    header += ["role"] * bool(stored.columns[1:]) + [f"{prefix}unit" for prefix in prefixes]
    units = [column.systems[0].replace("pixels", "px") for column in stored.columns]
    roles = [[role] for role in stored.roles] if stored.columns[1:] else itertools.repeat([])
    rows = (
        [name, *(value if math.isfinite(value) else "" for value in values), *role, *units]
        for (name, values), role in zip(stored.rows, roles)
    )
    return stored.extended(header, rows)


def _imagej_text(stored: Stored) -> str:
    axes = "XYZ"[: stored.columns[0].points.shape[1]]
    rows = ([number, *values] for number, (_, values) in enumerate(stored.rows, 1))
    return stored.extended([" ", *axes], rows)


TABLE = Format("Table", ".csv", "world", _read, _text, images=(1, 2), has_roles=True)
IMAGEJ = Format("ImageJ, ANHIR", ".csv", "pixels", _read, _imagej_text)
