"""The thing being evaluated: a transform, with as much of its pair as is at hand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Pair
from napari_reg.inputs import start
from napari_reg.io.result_folder import REPORT, TRANSFORM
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


Alignment = Result | Transform | Subject | str | Path | Sequence[str | Path]


def subject_of(
    alignment: Alignment,
    fixed: Image | Grid | None,
    moving: Image | Grid | None,
    format: str | None = None,
    labels: Sequence[Any] = (None, None),
) -> Subject:
    """Open a result or a transform, or its folder or files, and check that it suits the pair.

    Label maps stand in for images that are not given.
    """
    if isinstance(alignment, Subject):
        return alignment
    listed = [alignment] if isinstance(alignment, str | Path) else alignment
    paths = list(map(Path, listed)) if isinstance(listed, list | tuple) else []
    path = paths[0] if paths else None
    if path and not paths[1:] and is_result(path):
        alignment = load_result(path)
    result = alignment if isinstance(alignment, Result) else None
    if result:
        if isinstance(fixed, Image) and isinstance(moving, Image):
            result = result.with_images(fixed, moving)
        fixed, moving = result.fixed or result.fixed_grid, result.moving or result.moving_grid
    is_foreign = any(own.name != TRANSFORM for own in paths)
    fixed = fixed or _stand_in(labels[0], is_foreign)
    moving = moving or _stand_in(labels[1], is_foreign)
    if fixed is None or moving is None:
        raise InputError("A transform alone cannot be evaluated; give its fixed and moving image.")
    pair = Pair(_as_image(fixed), _as_image(moving))
    if result:
        alignment = result.transform
    elif path:
        alignment = io.read_transform(paths, pair.fixed.grid, pair.moving.grid, format)
    if not isinstance(alignment, Transform) or alignment.ndim != pair.ndim:
        raise InputError(
            f"That is no {pair.ndim}D transform; give one that was made for this pair."
        )
    has_images = isinstance(fixed, Image) and isinstance(moving, Image)
    return Subject(start(pair, alignment), pair, has_images, result, path)


def is_result(path: Path) -> bool:
    return path.name == REPORT or (path / REPORT).is_file()


def _stand_in(labels: Any, is_foreign: bool) -> Grid | None:
    if not isinstance(labels, Image):
        return None
    if is_foreign and labels.grid.unit == "px":  # masks often lose their picture's pixel size
        raise InputError(
            "The label maps have no pixel size, so they cannot tell what this transform's lengths "
            "mean; give its fixed and moving image too."
        )
    return labels.grid


def _as_image(given: Image | Grid) -> Image:
    if isinstance(given, Image):
        return given
    return Image(np.broadcast_to(np.uint8(1), given.shape), given)
