"""Giving a pair other pixel sizes. Its landmarks and transforms stay on their pixels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Landmarks
from napari_reg.io.result_folder import read_report
from napari_reg.transforms import Affine, Transform

PixelSize = tuple[float, ...]

_SIDES = ("fixed", "moving")


def as_pixel_size(size: float | Sequence[float]) -> PixelSize:
    lengths = tuple(map(float, size if isinstance(size, Sequence) else [size]))
    if not lengths or not all(0 < length < math.inf for length in lengths):
        raise InputError("A pixel size is not above zero; give it in µm, such as 0.5.")
    return lengths[:1] if len(set(lengths)) == 1 else lengths


def with_pixel_size(image: Image, size: float | PixelSize | None) -> Image:
    if size is None:
        return image
    if image.grid.frame != "raster":
        raise InputError(f"'{image.name}' is a scan with its own header; give it no pixel size.")
    return image.replace(grid=Grid.upright(image.grid.shape, as_pixel_size(size), unit="um"))


def is_same_picture(first: Grid, second: Grid) -> bool:
    """A mask is seldom saved with its picture's pixel size, but has its size in pixels."""
    return first.frame == second.frame == "raster" and first.shape == second.shape


def landmarks_for(
    sized: Sequence[Image],
    filed: Sequence[Image],
    path: Path | None,
    read: Callable[[Grid, Grid], Landmarks | None],
) -> Landmarks | None:
    """Read the landmarks at `path`, of two images that may have other pixel sizes than their files.

    They were placed on the files as they are, unless a result saved them or that cannot be.
    """
    fixed, moving = (image.grid for image in sized)
    before = _registered_grids(path, sized) or [image.grid for image in filed]
    try:
        pairs = read(*before)
        pairs = pairs and pairs.on_grids(*before)
    except InputError:
        pairs = read(fixed, moving)
        return pairs and pairs.on_grids(fixed, moving)
    if not pairs or [fixed, moving] == before:
        return pairs
    return replace(
        pairs,
        fixed=_between(before[0], fixed)(pairs.fixed),
        moving=_between(before[1], moving)(pairs.moving),
        fixed_unit=fixed.unit,
        moving_unit=moving.unit,
    )


def start_for(path: Path, fixed: Image, moving: Image, format: str | None = None) -> Transform:
    """Read a transform to start from, which may be a result of this pair with other pixel sizes."""
    before = None if format else _registered_grids(io.transform_file(path), (fixed, moving))
    if not before or (before[0].matches(fixed.grid) and before[1].matches(moving.grid)):
        return io.read_transform(path, fixed, moving, format)
    made = io.read_transform(path, before[0], before[1])
    return _between(before[1], moving.grid) @ made @ _between(fixed.grid, before[0])


def _registered_grids(path: Path | None, images: Sequence[Image]) -> list[Grid] | None:
    """Return the grids of the result that saved `path`, if it is a result of these pictures."""
    if not path:
        return None
    try:
        report = read_report(path.parent)
        grids = [io.grid_from_json(report["grids"][side]) for side in _SIDES]
        names = [report["inputs"][side] for side in _SIDES]
    except (InputError, KeyError):
        return None
    is_saved = any(file["name"] == path.name for file in report["files"].values())
    is_same_pair = all(
        image.path and image.path.name == name and is_same_picture(image.grid, grid)
        for image, name, grid in zip(images, names, grids)
    )
    return grids if is_saved and is_same_pair else None


def _between(source: Grid, target: Grid) -> Affine:
    """Return the map that keeps each point on its pixel."""
    matrix = target.affine @ source.inverse_affine
    return Affine(matrix).with_units(source.unit, target.unit)
