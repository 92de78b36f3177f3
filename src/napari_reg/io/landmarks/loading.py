"""Reading points and pairs, in whatever format the content shows.

`format` answers what a file leaves open: words, joined by commas, that `AmbiguousFile` offers.
Give the images wherever they are known, as pixel, LPS and BigWarp coordinates need them, and they
rule out most wrong readings.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_reg.errors import InputError, LandmarkError
from napari_reg.geometry import Landmarks
from napari_reg.io import tables
from napari_reg.io.files import reading
from napari_reg.io.landmarks import coordinates, matching
from napari_reg.io.landmarks.coordinates import Place, System, grid_of
from napari_reg.io.landmarks.formats import POINT_FORMATS
from napari_reg.io.landmarks.readings import ORDERS, ambiguous, settle
from napari_reg.io.landmarks.stored import SIDES, Stored

_WHICH = ("first", "second")
_WORDS = (*POINT_FORMATS, *coordinates.UNITS, *ORDERS, *matching.WAYS, *SIDES, *_WHICH)


class OneImageFile(LandmarkError):
    """Pairs were asked of a file that has one image's points."""


class PointFile(NamedTuple):
    """World points, their names, and how to write them back: see `write_points`."""

    points: np.ndarray
    names: list[str]
    format: str
    system: System
    others: dict[str, list[str]]


def read_points(path: str | Path, image: Place = None, *, format: str | None = None) -> np.ndarray:
    """Read one image's points as (N, ndim), in the world of `image`.

    Without the image, LPS becomes RAS, and pixel or voxel indices stay so, in x, y[, z] order.
    """
    return read_point_file(path, image, format=format).points


def read_point_file(
    path: str | Path, image: Place = None, *, format: str | None = None
) -> PointFile:
    """As `read_points`, with the points' names and the file's format."""
    words = _words(format)
    kind, stored = _stored(Path(path), words)
    stored = _one_image(Path(path), stored, words)
    found = settle(f"'{path}'", stored.columns, [grid_of(image)], words)
    (points,), (system,) = found.points, found.systems
    placed = np.flatnonzero(np.isfinite(points).all(axis=1)).tolist()
    names = stored.titles
    if kind == "bigwarp" or (kind == "learn2reg" and system != "pixels"):
        kind = "table"
    elif kind == "table" and stored.columns[0].systems == (system, "world"):
        kind = "imagej"
    others = {heading: [cells[row] for row in placed] for heading, cells in stored.others.items()}
    return PointFile(points[placed], [names[row] for row in placed], kind, system, others)


def read_landmarks(
    path: str | Path,
    moving_path: str | Path | None = None,
    *,
    fixed: Place = None,
    moving: Place = None,
    format: str | None = None,
) -> Landmarks:
    """Read one file of pairs, or the fixed image's points and those at `moving_path`.

    Pairs without a role are "check", and a side that is not placed is NaN.
    """
    words, grids = _words(format), [grid_of(fixed), grid_of(moving)]
    what, stored = f"'{path}'", _stored(Path(path), words)[1]
    if moving_path is not None:
        what += f" and '{moving_path}'"
        files = {Path(path): stored, Path(moving_path): _stored(Path(moving_path), words)[1]}
        if len(files) == 1 or any(own.columns[1:] for own in files.values()):
            raise LandmarkError(
                f"{what} are not the points of one image each; give one file of pairs."
            )
        stored = matching.paired(what, files[Path(path)], files[Path(moving_path)], words)
    elif not stored.columns[1:]:
        raise OneImageFile(
            f"{what} has the points of one image only; give the other image's file too, "
            "or a table with the columns fixed_x, fixed_y, moving_x, moving_y."
        )
    found = settle(what, stored.columns, grids, words)
    units = [
        grid.unit if grid else coordinates.unit_of(system, points.shape[1])
        for grid, system, points in zip(grids, found.systems, found.points)
    ]
    ids = _distinct(stored.names or [None] * len(found.points[0]))
    return Landmarks(found.points[0], found.points[1], ids, stored.roles, units[0], units[1])


def _words(format: str | None) -> list[str]:
    words = (format or "").lower().replace(",", " ").split()
    if unknown := [word for word in words if word not in _WORDS]:
        raise LandmarkError(f"The format {unknown[0]!r} is unknown; use {', '.join(_WORDS)}.")
    return words


def _stored(path: Path, words: Sequence[str]) -> tuple[str, Stored]:
    """Return a file's format and its points. A named format fixes what its files leave open."""
    named = [word for word in words if word in POINT_FORMATS]
    try:
        if not (text := tables.read_text(path)):
            raise InputError(f"'{path}' is empty; copy or export it again.")
        with reading(path, "a landmark"):
            for name in named or POINT_FORMATS:
                if stored := POINT_FORMATS[name].read(path, text):
                    _check_numbers(stored)
                    return name, _as_named(stored, name, words) if named else stored
    except InputError as error:
        raise LandmarkError(str(error)) from error.__cause__
    if named:
        raise LandmarkError(f"'{path}' is not in the format {named[0]}; leave the format out.")
    raise LandmarkError(
        f"'{path}' has no header that names coordinates, and is in no other landmark format; "
        "give it the columns x, y or fixed_x, fixed_y, moving_x, moving_y."
    )


def _check_numbers(stored: Stored) -> None:
    for column in stored.columns:
        if column.points.shape[1] not in (2, 3) or (np.abs(column.points) > 1e15).any():
            raise ValueError("not points")


def _as_named(stored: Stored, name: str, words: Sequence[str]) -> Stored:
    if name not in ("learn2reg", "imagej") or set(words) & set(coordinates.UNITS):
        return stored
    columns = [replace(column, systems=("pixels",)) for column in stored.columns]
    if name == "learn2reg":  # whose files of keypoints have the fixed image's first
        columns = [replace(column, label=side) for column, side in zip(columns, SIDES)]
    return replace(stored, columns=columns)


def _one_image(path: Path, stored: Stored, words: Sequence[str]) -> Stored:
    if not stored.columns[1:]:
        return stored
    columns = {
        own.label if own.label in SIDES else which: own
        for which, own in zip(_WHICH, stored.columns)
    }
    for word in words:
        if word in columns:
            return replace(stored, columns=[columns[word]])
    choices = {word: f"the points of {own.label or word}" for word, own in columns.items()}
    raise ambiguous(f"'{path}' has the points of two images", words, choices)


def _distinct(names: Sequence[str | None]) -> list[str]:
    """Number the pairs that have no name, or no name of their own."""
    counts = Counter(names)
    free = (own for own in map(str, itertools.count(1)) if own not in counts)
    return [next(free) if name is None or counts[name] > 1 else name for name in names]
