"""Batches of deformations, as networks make them: (batch, ndim, *shape), in cells along the axes.

All of it stays in float32 under mixed precision, where a position would lose its fraction.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import filters, sampling


class Estimate(NamedTuple):
    """The deformation so far, on the lattice of a level, counted from the coarsest.

    `flow` leads into the moving image. It starts in the fixed image, unless there is a
    `fixed_flow`: then both start halfway between the images, and that one leads into the fixed.
    """

    level: int
    flow: Tensor
    fixed_flow: Tensor | None = None
    likeness: float = 0.0  # where IterStop has measured it
    features: Tensor | None = None  # what a pyramid compared: the fixed images', then the moving

    def resized(self, shape: torch.Size) -> Estimate:
        back = None if self.fixed_flow is None else resized(self.fixed_flow, shape)
        return Estimate(self.level, resized(self.flow, shape), back)

    def aligned(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, Tensor]:
        """Return two images of the flow's shape, each as it is seen from where the flow starts."""
        if self.fixed_flow is not None:
            fixed = warped(fixed, self.fixed_flow).to(fixed)
        return fixed, warped(moving, self.flow).to(moving)


def warped(values: Tensor, flow: Tensor) -> Tensor:
    """Return `values` (batch, C, *shape) at the places that `flow` points to."""
    still, scale = _to_cube(flow.shape[2:], flow.dtype, flow.device)
    cube = torch.addcmul(still, flow.flip(1), scale)
    # `sample_cube` shares one image between the CPU's cores, and can pad by the border on MPS.
    if len(values) == 1 or values.device.type == "mps":
        return torch.stack([sampling.sample_cube(*one) for one in zip(values.float(), cube)])
    return F.grid_sample(values.float(), cube.movedim(1, -1), "bilinear", "border", False)


@lru_cache(maxsize=8)
def _to_cube(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the cells' places and size in torch's coordinates. Kept, as a copy stalls a GPU."""
    matrix, like = sampling.index_to_cube(shape), torch.empty(0, dtype=dtype, device=device)
    scale = like.new_tensor(matrix[:-1, :-1].sum(axis=1)).view(-1, *[1] * len(shape))
    return sampling.lattice(matrix, shape, like), scale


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
