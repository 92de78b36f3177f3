"""How pixel values become what stages compare."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters
from napari_reg.geometry.image import Image
from napari_reg.geometry.level import Level

Contrast = Literal["linear", "density", "stains", "echo"]

MAX_CHANNELS = 4


@dataclass(frozen=True)
class Preparation:
    """One way to prepare both images of a pair.

    "linear" only rescales them. "density" gives one channel that grows with the amount of tissue:
    optical density in bright-field, the square root of the signal otherwise. "stains" is the same
    per channel. "echo" is "linear" here, since what makes echoes depends on the resolution.
    `ignore_padding` masks the pixels that have the padding's value, and `ignore_glass` those
    away from the tissue.
    """

    contrast: Contrast = "linear"
    ignore_padding: bool = False
    ignore_glass: bool = False


def prepared(level: Level, image: Image, preparation: Preparation) -> Level:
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


def is_flat(level: Level) -> bool:
    def varies(values: Tensor) -> bool:
        return bool((values.amax(dim=1) > values.amin(dim=1)).any())

    return not (varies(_samples(level)) or varies(level.values[:, level.valid[0] > 0]))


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
    return level if weight.sum() < 64 or is_flat(trimmed) else trimmed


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
