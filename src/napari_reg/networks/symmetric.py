"""A network that is symmetric, inverse-consistent and fold-free, whatever its weights.

After SITReg (Honkamaa and Marttinen, MELBA 2024): both images move, to meet halfway.
"""

from __future__ import annotations

import torch
from torch import Tensor

from napari_reg.networks import flows
from napari_reg.networks.deformation import PyramidNetwork
from napari_reg.networks.flows import Estimate

# Gives the kernel (1, 2, 1) / 4. Neighbours then differ by no more than the largest value before.
_SIGMA = 0.699


class SymmetricNetwork(PyramidNetwork):
    """Swapping the images swaps the two flows, and so gives exactly the inverse transform."""

    def _advance(
        self, level: int, so_far: Estimate | None, fixed: Tensor, moving: Tensor
    ) -> Estimate:
        both_ways = self.estimators[level](torch.cat([fixed, moving]), torch.cat([moving, fixed]))
        there, back = both_ways.chunk(2)
        # With every derivative below 1 / ndim, a step's Jacobian is diagonally dominant: no fold.
        limit = 0.95 / self.blueprint.ndim
        step = flows.smoothed(limit * ((there - back) / (2 * limit)).tanh(), _SIGMA)
        if so_far is None or so_far.fixed_flow is None:
            return Estimate(level, step, -step)
        return Estimate(
            level, flows.composed(so_far.flow, step), flows.composed(so_far.fixed_flow, -step)
        )
