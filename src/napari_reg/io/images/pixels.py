"""Steps on pixel arrays that several formats share."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.geometry.image import to_numpy


def check_time(path: Path, time: int, count: int) -> None:
    if not 0 <= time < count:
        choice = "time point 0" if count == 1 else f"one from 0 to {count - 1}"
        raise InputError(f"'{path}' has no time point {time}; choose {choice}.")


def from_channels(data: np.ndarray, grid: Grid, *, is_rgb: bool, has_alpha: bool = False) -> Image:
    """Return the image of `data`, which is `grid.shape` and any channels, the last maybe alpha."""
    data, mask = data.reshape(*grid.shape, -1), None
    if has_alpha:
        data, opaque = data[..., :-1], data[..., -1] > 0
        # Some programs leave alpha at zero throughout and mean nothing by it.
        mask = opaque if opaque.any() and not opaque.all() else None
    data = np.require(data, data.dtype.newbyteorder("="), "W")
    return Image(data[..., 0] if data.shape[-1] == 1 else data, grid, mask=mask, is_rgb=is_rgb)


def storable(image: Image) -> np.ndarray:
    """Return the pixels with a last axis of channels, in a type that file formats know."""
    data = to_numpy(image.data).reshape(*image.grid.shape, -1)
    native = data.dtype.newbyteorder("=")
    return data.astype({"bool": "uint8", "float16": "float32"}.get(native.name, native), copy=False)


def is_upright(grid: Grid) -> bool:
    """Whether the array is [z,] y, x along the world's axes, as picture formats take it to be."""
    directions = grid.affine[:-1, :-1] / grid.spacing
    return grid.frame == "raster" and np.allclose(directions, np.eye(grid.ndim)[::-1])
