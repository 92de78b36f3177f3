"""Regularisers, each as a step that lowers its energy on a field (ndim, *shape) in pixels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry.filters import gaussian

Regulariser = Literal["diffusion", "bending", "total-variation"]

# Slopes above this count as a jump, which total variation leaves alone.
_JUMP = 0.1


def diffusion(field: Tensor, sigma: float) -> Tensor:
    """Lower the squared first derivatives: heat flow, which is Gaussian smoothing."""
    return gaussian(field, [sigma] * len(field))


def bending(field: Tensor, sigma: float) -> Tensor:
    """Lower the squared second derivatives, by removing only the roughness of the roughness."""
    roughness = field - diffusion(field, 2 * sigma)
    return field - (roughness - diffusion(roughness, 2 * sigma))


def total_variation(field: Tensor, sigma: float) -> Tensor:
    """Lower the summed size of the first derivatives, which lets regions slide past each other."""
    ndim = len(field)
    steps = math.ceil(sigma**2 * 2 * ndim)  # enough for each to be stable
    for _ in range(steps):
        slopes = [
            field.diff(dim=axis, append=field.narrow(axis, -1, 1)) for axis in range(1, ndim + 1)
        ]
        steepness = torch.stack([slope.square().sum(dim=0) for slope in slopes]).sum(dim=0)
        rate = (1 + steepness / _JUMP**2).rsqrt() * (sigma**2 / 2 / steps)
        for axis, slope in enumerate(slopes, start=1):
            flux = slope.mul_(rate)
            field = field + flux.diff(dim=axis, prepend=torch.zeros_like(flux.narrow(axis, 0, 1)))
    return field


REGULARISERS: dict[Regulariser, Callable[[Tensor, float], Tensor]] = {
    "diffusion": diffusion,
    "bending": bending,
    "total-variation": total_variation,
}
