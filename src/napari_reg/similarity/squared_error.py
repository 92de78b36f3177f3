"""Mean squared error, of intensities and of self-similarity descriptors."""

from __future__ import annotations

import itertools

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry.filters import box_mean, differences
from napari_reg.geometry.level import Level
from napari_reg.similarity.base import Similarity, weighted_mean


class SquaredError(Similarity):
    """The negated mean squared difference; for images of the same contrast."""

    def __init__(self, fixed: Level, moving: Level) -> None:
        if len(fixed.values) != len(moving.values):
            raise InputError(
                "Mean squared error needs the same channels in both images; choose another measure."
            )
        super().__init__(fixed, moving)

    def score(self, warped: Tensor, weight: Tensor | None) -> Tensor:
        return -weighted_mean((warped - self.fixed.values).square(), weight)


class Demons(SquaredError):
    """Thirion's forces (Medical Image Analysis 1998): each pixel's own Newton step, bounded."""

    def forces(self, warped: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        miss, middle = self.fixed.values - warped, (self.fixed.values + warped) / 2
        slopes = torch.stack([differences(middle, axis) for axis in range(-self.ndim, 0)], 1)
        pull = miss / (slopes.square().sum(dim=1) + miss.square() + 1e-4)
        forces = (slopes * (pull if weight is None else pull * weight)[:, None]).sum(dim=2)
        return self.score(warped, weight), forces / self.fixed.grid.size


class SelfSimilarity(SquaredError):
    """MIND-SSC (Heinrich et al., MICCAI 2013): how each place resembles its own surroundings."""

    def __init__(self, fixed: Level, moving: Level) -> None:
        # The descriptors follow the array axes, so both images must share them.
        around = fixed.grid.padded(np.array(fixed.grid.shape) // 8 + 2)
        super().__init__(mind_ssc(fixed), mind_ssc(moving.resampled(around)))


def mind_ssc(level: Level, reach: int = 2, radius: int = 1) -> Level:
    """Return one channel for each pair of diagonally adjacent neighbours: 4 in 2D, 12 in 3D."""
    ndim = level.grid.ndim
    padded = F.pad(level.values[None], [reach] * 2 * ndim, mode="replicate")[0]

    def neighbour(axis: int, side: int) -> Tensor:
        corner = [reach + side * reach * (other == axis) for other in range(ndim)]
        return padded[(slice(None), *(slice(c, c + n) for c, n in zip(corner, level.grid.shape)))]

    distances = torch.stack(
        [
            (neighbour(first, sides[0]) - neighbour(second, sides[1])).square_().sum(dim=0)
            for first, second in itertools.combinations(range(ndim), 2)
            for sides in itertools.product((-1, 1), repeat=2)
        ]
    )
    distances = box_mean(distances, radius, ndim)
    distances -= distances.amin(dim=0)
    noise = distances.mean(dim=0)
    weight = level.weight
    if weight is not None:  # a descriptor is valid only if all that it looked at is
        weight = weight * (box_mean(weight, reach + radius, ndim) * 8 - 7).clamp(min=0)
    return Level(
        distances.div_(noise + 1e-3 * noise.mean() + 1e-12).neg_().exp_(), level.grid, weight
    )
