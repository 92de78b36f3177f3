"""Steps on pixel arrays that several formats share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.geometry.image import to_numpy
from napari_reg.io import spaces


class NoSuchTime(InputError):
    """A file has only `count` time points."""

    count = 1


def check_time(path: Path, time: int, count: int) -> None:
    if not 0 <= time < count:
        choice = "time point 0" if count == 1 else f"one from 0 to {count - 1}"
        error = NoSuchTime(f"'{path}' has no time point {time}; choose {choice}.")
        error.count = count
        raise error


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
    return data.astype(stored_type(data.dtype), copy=False)


def stored_type(dtype: np.dtype) -> np.dtype:
    native = dtype.newbyteorder("=")
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(native.name, native))


def as_one_of(data: np.ndarray, types: Sequence[str], format: str) -> np.ndarray:
    """Return `data` in its own type if that is among `types`, else the first that loses nothing."""
    if data.dtype.name in types:
        return data
    with np.errstate(invalid="ignore", over="ignore"):
        for kind in types:
            if np.array_equal(converted := data.astype(kind), data, equal_nan=True):
                return converted
    raise InputError(f"{format} cannot hold these {data.dtype} values; save them as .nii.gz.")


def one_channel_volume(image: Image, format: str) -> tuple[np.ndarray, np.ndarray]:
    """Return x, y, z pixels and their RAS affine, for formats that hold nothing else."""
    if image.channels > 1:
        raise InputError(f"{format} holds one channel; save this as .nii.gz, .nrrd or .tif.")
    grid, pixels = spaces.itk_grid(image.grid), spaces.itk_pixels(storable(image), image.grid)
    return pixels.reshape((*grid.shape, 1)[:3]), spaces.nifti_affine(image.grid)


def is_orthogonal(affine: np.ndarray) -> bool:
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)


def is_upright(grid: Grid) -> bool:
    """Whether the array is [z,] y, x along the world's axes, as picture formats take it to be."""
    directions = grid.affine[:-1, :-1] / grid.spacing
    return grid.frame == "raster" and np.allclose(directions, np.eye(grid.ndim)[::-1])
