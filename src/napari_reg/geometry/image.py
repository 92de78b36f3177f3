"""Pixel data on a grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.errors import InputError
from napari_reg.geometry import lazy
from napari_reg.geometry.grid import Grid
from napari_reg.geometry.matrices import is_tensor
from napari_reg.geometry.units import Unit

_SMALL = 2**21  # pixels: a level that napari and the previews can read whole, at once


def to_numpy(data: Any) -> np.ndarray:
    """Return an array, tensor or lazy array as a numpy array, without a copy where possible."""
    return data.numpy(force=True) if is_tensor(data) else np.asarray(data)


class Image:
    """Data of shape `grid.shape`, or `(*grid.shape, channels)`. Treat it as immutable.

    `data` is a numpy array, a tensor, or a lazy array that slices like one. Give at most one of:

    - `grid`;
    - `affine`, from array index to world, which for a volume is RAS mm as in nibabel;
    - `spacing`, the x, y[, z] pixel size of a [z,] y, x array, in µm unless `unit` is given.

    Without them the image is uncalibrated. A last axis of 3 or 4 after two others is colour.
    `mask` marks the valid pixels, and `levels` are coarser copies of `data` over the same extent.
    A large image's mask may be coarser too. `channel_names` has one for each channel, or none.
    """

    def __init__(
        self,
        data: Any,
        grid: Grid | None = None,
        *,
        affine: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        unit: Unit | None = None,
        mask: Any = None,
        levels: Sequence[Any] = (),
        is_label: bool = False,
        is_rgb: bool | None = None,
        channel_names: Sequence[str] = (),
        name: str = "",
        path: Path | None = None,
    ) -> None:
        self.data = data if hasattr(data, "dtype") else np.asarray(data)
        shape = tuple(self.data.shape)
        if sum(given is not None for given in (grid, affine, spacing)) > 1:
            raise InputError("The geometry is given twice; pass one of grid, affine and spacing.")
        self.grid = grid or _grid_for(shape, affine, spacing, unit, is_rgb)
        ndim = self.grid.ndim
        if shape[:ndim] != self.grid.shape or len(shape) > ndim + 1:
            raise InputError(
                f"Data of shape {shape} does not fit a grid of shape {self.grid.shape}; "
                "put channels, if any, on one last axis."
            )
        if self.dtype.kind not in "buif":
            raise InputError(f"Pixels of type {self.dtype} cannot be aligned; use real numbers.")
        self.channels = math.prod(shape[ndim:])
        self.channel_names = tuple(channel_names)
        if len(self.channel_names) not in (0, self.channels):
            raise InputError(
                f"There are {len(self.channel_names)} channel names for {self.channels} channels; "
                "give one for each."
            )
        self.mask = None if mask is None else self._as_mask(mask)
        self.levels = tuple(levels)
        self.is_label = is_label
        self.is_rgb = ndim == 2 and self.channels in (3, 4) if is_rgb is None else is_rgb
        self.name = name
        self.path = path

    def __repr__(self) -> str:
        return f"Image({self.name!r}, {tuple(self.data.shape)}, {self.dtype}, {self.grid.unit})"

    @property
    def ndim(self) -> int:
        return self.grid.ndim

    @property
    def dtype(self) -> np.dtype:
        return to_numpy(self.data[:0]).dtype if is_tensor(self.data) else np.dtype(self.data.dtype)

    def replace(self, **changes: Any) -> Image:
        """Return a copy with some of the constructor's arguments changed."""
        kept = ("data", "grid", "mask", "levels", "is_label", "is_rgb", "name", "path")
        image = Image(**{name: getattr(self, name) for name in kept} | changes)
        if "channel_names" not in changes and image.channels == self.channels:
            image.channel_names = self.channel_names
        return image

    @property
    def is_large(self) -> bool:
        """Whether to work on it tile by tile."""
        size = self.grid.size * self.channels * self.dtype.itemsize
        return isinstance(self.data, lazy.LazyArray) or size > lazy.LARGE_BYTES

    def is_valid_at(self, world: np.ndarray) -> np.ndarray:
        """Say which points are on the image, and inside its mask."""
        inside = self.grid.contains(world)
        if self.mask is None:
            return inside
        index = np.rint(self.grid.resized(self.mask.shape).world_to_index(world)).astype(int)
        index = index.clip(0, np.subtract(self.mask.shape, 1))
        return inside & self.mask[tuple(np.moveaxis(index, -1, 0))]

    def level_for(self, spacing: float) -> Image:
        """Return the coarsest pyramid level whose pixels are no larger than `spacing`."""
        for data in reversed(self.levels):
            grid = level_grid(self.grid, data.shape[: self.ndim])
            if (grid.spacing <= np.maximum(spacing, self.grid.spacing) * 1.01).all():
                return self.replace(data=data, grid=grid, mask=None, levels=())
        return self

    def with_pyramid(self) -> Image:
        """Return the image with levels down to a small one. Those added are made on first use."""
        levels, data = list(self.levels), (self.data, *self.levels)[-1]
        while (
            not is_tensor(data)
            and (grid := level_grid(self.grid, data.shape[: self.ndim])).size > _SMALL
        ):
            spacing = np.where(np.greater(grid.shape, 1), grid.spacing, np.inf)
            axes = np.flatnonzero(spacing < 1.5 * spacing.min()).tolist()
            data = lazy.Halved(data, self.ndim, axes, self.is_label)
            data = lazy.Kept(data) if data.nbytes <= lazy.LARGE_BYTES / 2 else data
            levels.append(data)
        return self.replace(levels=levels) if len(levels) > len(self.levels) else self

    @cached_property
    def preview(self) -> np.ndarray:
        """About 50,000 evenly spread pixels, as float32 of shape (..., channels)."""
        data = self.levels[-1] if self.levels else self.data
        step = math.ceil((math.prod(data.shape[: self.ndim]) / 50_000) ** (1 / self.ndim))
        pixels = to_numpy(data[(slice(None, None, step),) * self.ndim]).astype(np.float32)
        return pixels.reshape(*pixels.shape[: self.ndim], self.channels)

    @cached_property
    def is_bright_field(self) -> bool:
        """Whether this looks like stained tissue against light, not signal against dark."""
        if self.is_label or self.ndim == 3 or (self.channels > 1 and not self.is_rgb):
            return False
        grey = self.preview[..., :3].mean(axis=-1)
        grey = grey[np.isfinite(grey)]
        if grey.size == 0 or grey.min() < 0:
            return False
        # Black padding is common around slides, but a picture that is mostly black is no slide.
        lit = grey[grey > 0]
        if lit.size < 0.4 * grey.size:
            return False
        low, middle, high = np.percentile(lit, (2, 50, 98))
        if self.is_rgb and np.ptp(self.preview[..., :3], axis=-1).any():
            return bool(middle > 0.4 * high)
        # In grey, only glass tells: the outermost lit pixels are as bright as any.
        rim = np.concatenate([grey_edge[grey_edge > 0] for grey_edge in self._edges()])
        return bool(rim.size and np.median(rim) > 0.25 * low + 0.75 * high and middle > 0.4 * high)

    @property
    def background(self) -> float:
        """The value that stands for no data: white in bright-field, else zero or the minimum."""
        if self.is_label or self.dtype.kind == "b":
            return 0
        finite = self.preview[np.isfinite(self.preview)]
        if not self.is_bright_field:
            return float(finite.min(initial=0))
        # A 12-bit camera's white is 4095, whatever type it is stored in.
        brightest = float(finite.max())
        return 2 ** max(8, int(brightest).bit_length()) - 1 if self.dtype.kind == "u" else brightest

    def _edges(self) -> list[np.ndarray]:
        grey = self.preview[..., 0]
        return [grey[0], grey[-1], grey[:, 0], grey[:, -1]]

    def _has_shape_of(self, coarser: np.ndarray) -> np.bool:
        spacing = self.grid.resized(coarser.shape).spacing
        return (spacing <= 1.1 * np.maximum(self.grid.spacing, spacing.min())).all()

    def _as_mask(self, mask: Any) -> np.ndarray:
        pixels = to_numpy(mask.data if isinstance(mask, Image) else mask)
        is_coarser = self.is_large and pixels.ndim == self.ndim
        if pixels.shape != self.grid.shape and not (is_coarser and self._has_shape_of(pixels)):
            raise InputError(
                f"The mask has the shape {pixels.shape} but its image {self.grid.shape}; "
                "give a one-channel mask of the same size."
            )
        return pixels if pixels.dtype == bool else pixels > 0


def level_grid(full: Grid, shape: Sequence[int]) -> Grid:
    """Return the grid of a pyramid level. Its size is often rounded from a power of two."""
    ratio = np.divide(full.shape, shape)
    step = 2 ** np.round(np.log2(ratio))
    step = np.where(np.abs(full.shape / step - shape) < 1, step, ratio)
    return full.sublattice(shape, (step - 1) / 2, step)


def _grid_for(
    shape: tuple[int, ...],
    affine: ArrayLike | None,
    spacing: ArrayLike | None,
    unit: Unit | None,
    is_rgb: bool | None,
) -> Grid:
    if affine is not None:
        matrix = np.asarray(affine)
        if len(matrix) == 4:
            return Grid(shape[:3], matrix, unit or "mm", "ras")
        return Grid(shape[:2], matrix, unit or "um")
    if spacing is not None and np.size(spacing) > 1:
        ndim = int(np.size(spacing))
    else:
        is_rgb = len(shape) == 3 and shape[-1] in (1, 3, 4) if is_rgb is None else is_rgb
        ndim = len(shape) - (is_rgb or len(shape) == 4)
    if spacing is None:
        return Grid.upright(shape[:ndim], unit=unit or "px")
    return Grid.upright(shape[:ndim], spacing, unit=unit or "um")
