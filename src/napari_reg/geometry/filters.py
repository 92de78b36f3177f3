"""Separable filters over the last axes of a tensor. Edges repeat their last value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from napari_reg.deferred import Tensor, torch

Taps = tuple[float, ...]


def gaussian(values: Tensor, sigmas: Sequence[float]) -> Tensor:
    """Smooth each of the last axes by its sigma, in pixels."""
    return convolve(values, [_gaussian_taps(round(float(sigma), 3)) for sigma in sigmas])


def box_mean(values: Tensor, radius: int, ndim: int) -> Tensor:
    return convolve(values, [(1 / (2 * radius + 1),) * (2 * radius + 1)] * ndim)


def convolve(values: Tensor, kernels: Sequence[Taps]) -> Tensor:
    """Filter each of the last axes with its own odd, symmetric kernel."""
    for axis, taps in enumerate(kernels, start=values.ndim - len(kernels)):
        size = values.shape[axis]
        if len(taps) == 1:
            continue
        # Both beat torch's own convolutions and pooling several times over on a CPU.
        if values.device.type == "cpu" and size > 14 * len(taps):
            values = _add_shifts(values, taps, axis)
        else:
            values = _along(values, _band(size, taps, values.dtype, values.device), axis)
    return values


def resize(values: Tensor, shape: Sequence[int], sigma: float = 0.45) -> Tensor:
    """Return `values` with another `shape` over the same extent.

    Shrinking averages with a Gaussian of `sigma` new pixels, and growing interpolates linearly.
    """
    for axis, new in enumerate(shape, start=values.ndim - len(shape)):
        old = values.shape[axis]
        if new != old:
            values = _along(values, _resampler(old, new, sigma, values.dtype, values.device), axis)
    return values


def differences(values: Tensor, axis: int) -> Tensor:
    """Return central differences along `axis`, per pixel, and zero at both ends."""
    result = torch.zeros_like(values)
    inner = values.shape[axis] - 2
    if inner > 0:
        ahead, behind = values.narrow(axis, 2, inner), values.narrow(axis, 0, inner)
        result.narrow(axis, 1, inner).add_(ahead, alpha=0.5).sub_(behind, alpha=0.5)
    return result


@lru_cache(maxsize=256)
def _gaussian_taps(sigma: float) -> Taps:
    if sigma < 0.05:
        return (1.0,)
    if sigma < 0.7:  # a sampled Gaussian this narrow would have the wrong variance
        return (sigma**2 / 2, 1 - sigma**2, sigma**2 / 2)
    radius = max(2, round(2.5 * sigma))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return tuple((taps / taps.sum()).tolist())


def _add_shifts(values: Tensor, taps: Taps, axis: int) -> Tensor:
    size, radius = values.shape[axis], len(taps) // 2
    result = values * taps[radius]
    for shift, tap in enumerate(taps[radius + 1 :], start=1):
        rest = size - shift
        result.narrow(axis, shift, rest).add_(values.narrow(axis, 0, rest), alpha=tap)
        result.narrow(axis, 0, rest).add_(values.narrow(axis, shift, rest), alpha=tap)
    beyond = values.new_tensor(np.cumsum(taps[:radius])).view(-1, *[1] * (values.ndim - axis - 1))
    result.narrow(axis, 0, radius).addcmul_(values.narrow(axis, 0, 1), beyond.flip(0))
    result.narrow(axis, size - radius, radius).addcmul_(values.narrow(axis, size - 1, 1), beyond)
    return result


def _along(values: Tensor, matrix: Tensor, axis: int) -> Tensor:
    if axis == values.ndim - 1:
        return values @ matrix.T
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    stacked = values.reshape(math.prod(before), values.shape[axis], math.prod(after))
    return (matrix.expand(len(stacked), -1, -1) @ stacked).view(*before, len(matrix), *after)


@lru_cache(maxsize=128)
def _band(size: int, taps: Taps, dtype: torch.dtype, device: torch.device) -> Tensor:
    matrix, rows = np.zeros((size, size)), np.arange(size)
    for shift, tap in enumerate(taps, start=-(len(taps) // 2)):
        matrix[rows, (rows + shift).clip(0, size - 1)] += tap
    return torch.tensor(matrix, dtype=dtype, device=device)


@lru_cache(maxsize=64)
def _resampler(
    old: int, new: int, sigma: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    step = old / new
    centres = ((torch.arange(new, dtype=dtype) + 0.5) * step - 0.5).clamp(0, old - 1)
    distance = (torch.arange(old, dtype=dtype) - centres[:, None]).abs()
    if step < 1.2:
        weights = (1 - distance).clamp(min=0)
    else:
        reach = distance / (sigma * step)  # cut off, since denormal weights are very slow
        weights = torch.exp(-0.5 * reach.clamp(max=4) ** 2) * (reach < 4)
    return (weights / weights.sum(dim=1, keepdim=True)).to(device)
