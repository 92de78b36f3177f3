"""Batches of deformations, as networks make them: (batch, ndim, *shape), in cells along the axes.

All of it stays in float32 under mixed precision, where a position would lose its fraction.
"""

from __future__ import annotations

from collections.abc import Sequence

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import filters, sampling


def warped(values: Tensor, flow: Tensor) -> Tensor:
    """Return `values` (batch, C, *shape) at the places that `flow` points to."""
    to_cube = sampling.index_to_cube(flow.shape[2:])
    scale = flow.new_tensor(to_cube[:-1, :-1].sum(axis=1)).view(-1, *[1] * flow.shape[1])
    cube = torch.addcmul(sampling.lattice(to_cube, flow.shape[2:], flow), flow.flip(1), scale)
    if len(values) == 1:  # which shares one image between the CPU's cores
        return sampling.sample_cube(values[0].float(), cube[0])[None]
    return F.grid_sample(values.float(), cube.movedim(1, -1), "bilinear", "border", False)


def composed(flow: Tensor, step: Tensor) -> Tensor:
    """Return the deformation that takes `step` first, and then `flow`."""
    return step + warped(flow, step)


def resized(flow: Tensor, shape: Sequence[int]) -> Tensor:
    """Return the same deformation on a lattice that is finer or coarser by one factor."""
    return rescaled(flow, shape) * (shape[0] / flow.shape[2])


def rescaled(values: Tensor, shape: Sequence[int]) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):
        return filters.resize(values.float().contiguous(), shape)


def smoothed(values: Tensor, sigma: float) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):
        return filters.gaussian(values.float().contiguous(), [sigma] * (values.ndim - 2))
