"""Working copies of an image: checked, normalised, and at any resolution."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import filters
from napari_reg.geometry.image import Image, to_numpy
from napari_reg.geometry.level import Level

Contrast = Literal["linear", "density", "stains", "echo"]

# Larger images are averaged down to this before any work; output always uses the original.
MAX_WORKING_PIXELS = {2: 2048**2, 3: 256**3}
MIN_SIDE = 4
MAX_CHANNELS = 4


@dataclass(frozen=True)
class Preparation:
    """How pixel values become what stages compare.

    "linear" only rescales them. "density" gives one channel that grows with the amount of tissue:
    optical density in bright-field, the square root of the signal otherwise. "stains" is the same
    per channel. "echo" is "linear" here, since what makes echoes depends on the resolution.
    `ignore_padding` masks the pixels that have the padding's value, and `ignore_glass` those
    away from the tissue.
    """

    contrast: Contrast = "linear"
    ignore_padding: bool = False
    ignore_glass: bool = False


@dataclass(frozen=True, eq=False)
class Pyramid:
    finest: Level
    _levels: dict[tuple[int, ...], Level] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, image: Image, preparation: Preparation, device: str, side: str) -> Pyramid:
        """Prepare `image`, or say what is wrong with it, calling it the `side` image."""
        if min(image.grid.shape) < MIN_SIDE:
            raise InputError(
                f"The {side} image is only {'x'.join(map(str, image.grid.shape))} pixels; "
                f"give one with at least {MIN_SIDE} along each axis, or a single 2D slice."
            )
        if image.mask is not None and not image.mask.any():
            raise InputError(
                f"The {side} mask is empty; paint the region to align, or use no mask."
            )
        level = _load(image, device)
        if not level.values.sum().isfinite():  # many tools write NaN where they have no data
            known = level.values.sum(dim=0, keepdim=True).isfinite()
            level = Level(level.values.where(known, 0), level.grid, level.valid * known)
            if not level.valid.any():
                raise InputError(f"The {side} image has only NaN pixels; check the file.")
        samples = _samples(level)
        if not (samples.amax(dim=1) > samples.amin(dim=1)).any() and _is_flat(level):
            where = "" if image.mask is None else " inside its mask"
            raise InputError(f"The {side} image is blank{where}; check the file and its channel.")
        return cls(_prepare(level, image, preparation))

    def at(self, spacing: float) -> Level:
        """Return the image with pixels of about `spacing` world units, or its own if larger."""
        shape = self.finest.grid.coarsened(spacing).shape
        if shape not in self._levels:
            finer = [
                level for level in self._levels.values() if level.grid.spacing.max() < spacing / 1.9
            ]
            source = min(finer, key=lambda level: level.grid.size, default=self.finest)
            self._levels[shape] = source.coarsened(spacing)
        return self._levels[shape]


def _load(image: Image, device: str) -> Level:
    """Read the image a slab at a time, averaging whole blocks of pixels if it is too large."""
    spacing = image.grid.spacing_for(MAX_WORKING_PIXELS[image.ndim])
    source = image.level_for(spacing * 1.5)
    grid, ndim = source.grid, image.ndim
    block = np.clip(np.round(spacing / grid.spacing), 1, np.array(grid.shape) // 2).astype(int)
    shape = np.array(grid.shape) // block
    rows = block[0] * max(1, 2**23 // (block[0] * math.prod(grid.shape[1:])))
    channels = 3 if image.is_rgb else image.channels
    pool = F.avg_pool2d if ndim == 2 else F.avg_pool3d
    mask = image.mask
    if mask is not None and mask.shape != grid.shape:
        steps = np.divide(mask.shape, grid.shape)
        mask = mask[
            np.ix_(*(((np.arange(n) + 0.5) * s).astype(int) for n, s in zip(grid.shape, steps)))
        ]
    slabs = []
    for top in range(0, shape[0] * block[0], rows):
        pixels = to_numpy(source.data[top : top + rows])
        pixels = np.moveaxis(pixels.reshape(*pixels.shape[:ndim], -1)[..., :channels], -1, 0)
        slab = torch.from_numpy(np.array(pixels, np.float32, order="C"))
        if mask is not None:
            valid = torch.from_numpy(mask[None, top : top + rows].copy())
            slab = torch.cat([slab.where(valid, 0), valid])
        slabs.append(pool(slab, block.tolist()) if block.max() > 1 else slab)
    values = (torch.cat(slabs, dim=1) if len(slabs) > 1 else slabs[0]).to(device)
    grid = grid.sublattice(shape.tolist(), (block - 1) / 2, block)
    if mask is None:
        return Level(values, grid)
    return Level(values[:-1] / values[-1:].clamp(min=1e-6), grid, values[-1:])


def _samples(level: Level) -> Tensor:
    """Return some valid pixels, (C, N): enough for percentiles, and quick to sort."""
    values = level.values.flatten(1)
    if level.weight is None:
        return values[:, :: values.shape[1] // 20_011 + 1]
    valid = (level.weight.flatten() >= 0.5 * level.weight.max()).nonzero()[:, 0]
    return values[:, valid[:: len(valid) // 20_011 + 1]]


def _quantiles(rows: Tensor, *shares: float) -> Tensor:
    """Return (shares, rows). numpy's are ten times as fast as torch's, which sort."""
    return rows.new_tensor(np.quantile(rows.numpy(force=True), shares, axis=-1))


def _is_flat(level: Level) -> bool:
    values = level.values[:, level.valid[0] > 0]
    return bool((values.amax(dim=1) == values.amin(dim=1)).all())


def _prepare(level: Level, image: Image, preparation: Preparation) -> Level:
    is_amount = preparation.contrast in ("density", "stains")
    optical = is_amount and image.is_bright_field
    if preparation.ignore_padding:
        level = _without_padding(level)
    if optical:
        level = _optical_density(level)
    if (preparation.contrast != "stains" and image.is_rgb) or preparation.contrast == "density":
        level = level.with_values(level.values.mean(dim=0, keepdim=True))
    if len(level.values) > MAX_CHANNELS:
        level = _principal_channels(level)
    low, high = _range(level)
    values = level.values.sub(low).div_(high - low)
    if not optical:
        values.clamp_(0, 1)
        if is_amount:
            values.sqrt_()
    if preparation.ignore_glass:
        level = _on_tissue(
            level.with_values(1 - values if image.is_bright_field and not optical else values)
        )
    if level.weight is not None:
        mean = _samples(level.with_values(values)).mean(dim=1).view(low.shape)
        values = values.where(level.weight > 0, mean)
    return level.with_values(values)


def _range(level: Level) -> tuple[Tensor, Tensor]:
    """Return each channel's range without its hottest pixels, shaped to broadcast."""
    flat = level.values.flatten(1)
    low, high = _quantiles(_samples(level), 0.0005, 0.9995)
    sparse = high <= low  # so little signal that the percentiles miss it
    low, high = flat.amin(dim=1).where(sparse, low), flat.amax(dim=1).where(sparse, high)
    shape = (-1, *[1] * level.grid.ndim)
    return low.view(shape), high.where(high > low, low + 1).view(shape)


def _without_padding(level: Level) -> Level:
    """Mask the lowest value, and the pixels next to it, which interpolation has darkened."""
    lowest = level.values.amax(dim=0, keepdim=True) <= _samples(level).min()
    if lowest.float().mean() < 0.002:
        return level
    weight = level.valid * ~_dilated(lowest, 1)
    trimmed = Level(level.values, level.grid, weight)
    return level if weight.sum() < 64 or _is_flat(trimmed) else trimmed


def _on_tissue(amount: Level) -> Level:
    """Mask where there is little of anything nearby. Smoothing closes gaps and drops dust."""
    grid = amount.grid
    coarse = amount.coarsened(grid.extent.max() / 128)
    density = coarse.smooth(coarse.values.mean(dim=0, keepdim=True), grid.extent.max() / 128)
    glass, tissue = _quantiles(density.flatten(), 0.01, 0.9)
    on_tissue = filters.resize(density, grid.shape) >= glass + 0.2 * (tissue - glass)
    return Level(amount.values, grid, amount.valid * on_tissue)


def _optical_density(level: Level) -> Level:
    """Return absorbance relative to the glass. Black padding becomes glass."""
    glass = _quantiles(_samples(level), 0.95).clamp(min=1e-6).view(-1, 1, 1)
    passed = level.values / glass
    padding = _dilated(passed.amax(dim=0, keepdim=True) < 0.03, 2)
    return level.with_values(passed.clamp_(0.02, 1.05).log_().neg_().mul_(~padding))


def _principal_channels(level: Level) -> Level:
    axes = torch.linalg.eigh(_samples(level).cov().cpu()).eigenvectors[:, -MAX_CHANNELS:]
    axes = (axes * axes.sum(dim=0).sign()).to(level.values)
    return level.with_values(torch.tensordot(axes.T, level.values, dims=1))


def _dilated(mask: Tensor, steps: int) -> Tensor:
    for axis in list(range(1, mask.ndim)) * steps:
        rest, grown = mask.shape[axis] - 1, mask.clone()
        grown.narrow(axis, 1, rest).logical_or_(mask.narrow(axis, 0, rest))
        grown.narrow(axis, 0, rest).logical_or_(mask.narrow(axis, 1, rest))
        mask = grown
    return mask
