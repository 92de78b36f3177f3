"""The thing being evaluated: a transform, with as much of its pair as is at hand."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Pair
from napari_reg.inputs import start
from napari_reg.io.result_folder import REPORT
from napari_reg.result import Result, load_result
from napari_reg.transforms import Transform


@dataclass(frozen=True, eq=False)
class Subject:
    """Unless `has_images`, only the grids of `pair` mean anything."""

    transform: Transform
    pair: Pair
    has_images: bool
    result: Result | None = None
    path: Path | None = None


Alignment = Result | Transform | Subject | str | Path


def subject_of(
    alignment: Alignment,
    fixed: Image | Grid | None,
    moving: Image | Grid | None,
    format: str | None = None,
) -> Subject:
    """Open a result or a transform, or its folder or file, and check that it suits the pair."""
    if isinstance(alignment, Subject):
        return alignment
    path = Path(alignment) if isinstance(alignment, str | Path) else None
    if path and is_result(path):
        alignment = load_result(path)
    result = alignment if isinstance(alignment, Result) else None
    if result:
        if isinstance(fixed, Image) and isinstance(moving, Image):
            result = result.with_images(fixed, moving)
        fixed, moving = result.fixed or result.fixed_grid, result.moving or result.moving_grid
    if fixed is None or moving is None:
        raise InputError("A transform alone cannot be evaluated; give its fixed and moving image.")
    pair = Pair(_as_image(fixed), _as_image(moving))
    if result:
        alignment = result.transform
    elif path:
        alignment = io.read_transform(path, pair.fixed.grid, pair.moving.grid, format)
    if not isinstance(alignment, Transform) or alignment.ndim != pair.ndim:
        raise InputError(
            f"That is no {pair.ndim}D transform; give one that was made for this pair."
        )
    has_images = isinstance(fixed, Image) and isinstance(moving, Image)
    return Subject(start(pair, alignment), pair, has_images, result, path)


def is_result(path: Path) -> bool:
    return path.name == REPORT or (path / REPORT).is_file()


def _as_image(given: Image | Grid) -> Image:
    if isinstance(given, Image):
        return given
    return Image(np.broadcast_to(np.uint8(1), given.shape), given)
