"""Writing points and pairs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Grid, Landmarks, Unit
from napari_reg.io.files import atomic
from napari_reg.io.landmarks import coordinates
from napari_reg.io.landmarks.coordinates import Place, System, grid_of
from napari_reg.io.landmarks.formats import BY_SUFFIX, POINT_FORMATS
from napari_reg.io.landmarks.loading import PointFile
from napari_reg.io.landmarks.stored import SIDES, Column, Format, Stored


def write_points(
    points: ArrayLike,
    path: str | Path,
    image: Place = None,
    *,
    format: str | None = None,
    names: Sequence[str] = (),
    like: PointFile | None = None,
) -> Path:
    """Write world points of `image` in `format`, or else in the format that the suffix names.

    like: the file that the points came from, whose names they keep. A table also keeps its other
    columns, and its unit if the image allows.
    """
    kind, grid = _format_for(Path(path), format, 1), grid_of(image)
    points, names = np.asarray(points, float), like.names if like else names
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not np.isfinite(points).all():
        raise LandmarkError("The points are not (N, 2) or (N, 3) numbers; give one row a point.")
    if len(names) not in (0, len(points)):
        raise LandmarkError("The names are not as many as the points; give one each, or none.")
    column = _column(kind, points, grid.unit if grid else None, grid)
    if (
        like
        and grid
        and POINT_FORMATS[like.format] is kind
        and kind.system == "world"
        and _can_state(like.system, grid)
    ):
        column = Column(coordinates.from_world(points, like.system, grid), (like.system,))
    _write({Path(path): kind.text(Stored([column], names, others=like.others if like else {}))})
    return Path(path)


def write_landmarks(
    landmarks: Landmarks,
    path: str | Path,
    moving_path: str | Path | None = None,
    *,
    fixed: Place = None,
    moving: Place = None,
    format: str | None = None,
) -> Path:
    """Write one file of pairs, or the fixed points at `path` and the others at `moving_path`.

    Only one file in the table's or BigWarp's format has pairs that are off or half placed.
    """
    paths = [Path(path)] if moving_path is None else [Path(path), Path(moving_path)]
    kinds = [_format_for(own, format, 3 - len(paths)) for own in paths]
    grids = grid_of(fixed), grid_of(moving)
    if grids[0] and grids[1]:
        landmarks = landmarks.on_grids(grids[0], grids[1])
    if paths[1:] or not kinds[0].has_roles:
        landmarks = landmarks.having("fit", "check")
    columns = [
        _column(kind, getattr(landmarks, side), getattr(landmarks, f"{side}_unit"), grid)
        for kind, side, grid in zip(itertools.cycle(kinds), SIDES, grids)
    ]
    parts = [[column] for column in columns] if paths[1:] else [columns]
    texts = [
        kind.text(Stored(own, landmarks.ids, landmarks.roles)) for kind, own in zip(kinds, parts)
    ]
    if len(set(paths)) < len(paths):
        raise LandmarkError(f"'{path}' is given for both images; choose a file for each.")
    _write(dict(zip(paths, texts)))
    return Path(path)


def _can_state(system: System, grid: Grid) -> bool:
    """Whether a table's column of units has a word for `system`, and `grid` has such points."""
    lengths = ("um", "mm") * (grid.unit != "px") + ("ras", "lps") * (grid.frame == "ras")
    return system in ("pixels", *lengths)


def _format_for(path: Path, format: str | None, images: int) -> Format:
    suffixes = [suffix for suffix in BY_SUFFIX if path.name.lower().endswith(suffix)]
    if not (format or suffixes) and path.suffix:
        raise LandmarkError(f"'{path.name}' names no point format; use {', '.join(BY_SUFFIX)}.")
    name = format.lower() if format else BY_SUFFIX[suffixes[0]] if suffixes else "table"
    if name not in POINT_FORMATS:
        raise LandmarkError(f"The format {name!r} is unknown; use {', '.join(POINT_FORMATS)}.")
    kind = POINT_FORMATS[name]
    if images not in kind.images:
        holds = "one image's points; give a file for each" if images == 2 else "pairs; write those"
        raise LandmarkError(f"A file in the {kind.title} format holds {holds}.")
    return kind


def _column(kind: Format, points: np.ndarray, unit: Unit | None, grid: Grid | None) -> Column:
    if points.shape[1] not in kind.ndims:
        raise LandmarkError(f"The {kind.title} format is for 2D; choose another for a volume.")
    own: System = "pixels" if unit == "px" else unit or "world"
    if grid:
        world = points if unit == grid.unit else coordinates.to_world(points, own, grid)
        own = "pixels" if grid.unit == "px" else grid.unit
        system = own if kind.system == "world" else kind.system
        return Column(coordinates.from_world(world, system, grid), (system,))
    if kind.system == "world":
        return Column(points, (own,))
    if unit and kind.system != "scaled" and unit != coordinates.UNITS[kind.system]:
        raise LandmarkError(f"The {kind.title} format needs the images' geometry; give them too.")
    return Column(coordinates.from_world(points, kind.system, None), (kind.system,))


def _write(texts: dict[Path, str]) -> None:
    with ExitStack() as together:
        for path, text in texts.items():
            together.enter_context(atomic(path)).write_text(text, encoding="utf-8", newline="")
