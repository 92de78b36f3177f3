"""Separable filters over the last axes of a tensor. Edges repeat their last value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry.sampling import constant

Taps = tuple[float, ...]
# A banded matrix as its blocks of rows, each with the inputs that it reads.
Band = list[tuple[slice, Tensor]]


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
        if values.is_cpu and len(taps) <= min(7, size // 4) and values.numel() > 50_000:
            values = _add_shifts(values, taps, axis)
        else:
            band = _filter(size, taps, _block(values, size), values.dtype, values.device)
            values = _along(values, band, axis)
    return values


def resize(values: Tensor, shape: Sequence[int], sigma: float = 0.45) -> Tensor:
    """Return `values` with another `shape` over the same extent.

    Shrinking averages with a Gaussian of `sigma` new pixels, and growing interpolates linearly.
    """
    axes = list(enumerate(shape, start=values.ndim - len(shape)))
    # The last axis is the slowest to work along, so its turn is when the array is smallest.
    for axis, new in axes[::-1] if shape[-1] > values.shape[-1] else axes:
        old = values.shape[axis]
        if new != old:
            band = _resampler(old, new, sigma, _block(values, new), values.dtype, values.device)
            values = _along(values, band, axis)
    return values


def differences(values: Tensor, axis: int) -> Tensor:
    """Return central differences along `axis`, per pixel, and zero at both ends."""
    result = torch.zeros_like(values)
    inner = values.shape[axis] - 2
    if inner > 0:
        ahead, behind = values.narrow(axis, 2, inner), values.narrow(axis, 0, inner)
        result.narrow(axis, 1, inner).add_(ahead, alpha=0.5).sub_(behind, alpha=0.5)
    return result


def peak_offset(behind: np.ndarray, top: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Return how far past `top` the parabola through three neighbouring scores peaks."""
    return 0.5 * (ahead - behind) / np.maximum(2 * top - ahead - behind, 1e-9)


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
    beyond = constant(np.cumsum(taps[:radius]), values).view(-1, *[1] * (values.ndim - axis - 1))
    result.narrow(axis, 0, radius).addcmul_(values.narrow(axis, 0, 1), beyond.flip(0))
    result.narrow(axis, size - radius, radius).addcmul_(values.narrow(axis, size - 1, 1), beyond)
    return result


def _along(values: Tensor, band: Band, axis: int) -> Tensor:
    if axis == values.ndim - 1:
        parts = [values[..., inputs] @ matrix.T for inputs, matrix in band]
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    stacked = values.reshape(math.prod(before), values.shape[axis], math.prod(after))
    parts = [matrix.expand(len(stacked), -1, -1) @ stacked[:, inputs] for inputs, matrix in band]
    result = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
    return result.view(*before, result.shape[1], *after)


def _block(values: Tensor, outputs: int) -> int:
    """Return how many outputs to make at a time. Blocks skip the band's zeros, at a call each."""
    return 16 if values.is_cpu and values.numel() > 50_000 and outputs > 40 else outputs


@lru_cache(maxsize=128)
def _filter(size: int, taps: Taps, block: int, dtype: torch.dtype, device: torch.device) -> Band:
    inputs = (np.arange(size)[:, None] + np.arange(len(taps)) - len(taps) // 2).clip(0, size - 1)
    return _band(inputs, np.broadcast_to(taps, inputs.shape), block, dtype, device)


@lru_cache(maxsize=128)
def _resampler(
    old: int, new: int, sigma: float, block: int, dtype: torch.dtype, device: torch.device
) -> Band:
    step = old / new
    centres = ((np.arange(new)[:, None] + 0.5) * step - 0.5).clip(0, old - 1)
    reach = 1 if step < 1.2 else math.ceil(4 * sigma * step)
    inputs = centres.astype(int) + np.arange(1 - reach, reach + 1)
    distance = np.abs(inputs - centres)
    weights = 1 - distance if step < 1.2 else np.exp(-0.5 * (distance / (sigma * step)) ** 2)
    weights *= (inputs >= 0) & (inputs < old)
    weights /= weights.sum(axis=1, keepdims=True)
    return _band(inputs.clip(0, old - 1), weights, block, dtype, device)


def _band(
    inputs: np.ndarray, weights: np.ndarray, block: int, dtype: torch.dtype, device: torch.device
) -> Band:
    """Each row of `inputs` and `weights` says what one output is the sum of."""
    band = []
    for first in range(0, len(inputs), block):
        used = inputs[first : first + block]
        low, high = int(used[0, 0]), int(used[-1, -1]) + 1
        matrix = np.zeros((len(used), high - low))
        np.add.at(matrix, (np.arange(len(used))[:, None], used - low), weights[first:][:block])
        band.append((slice(low, high), torch.tensor(matrix, dtype=dtype, device=device)))
    return band
