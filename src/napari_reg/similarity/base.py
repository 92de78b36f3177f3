"""What every measure of similarity can do."""

from __future__ import annotations

from abc import ABC, abstractmethod

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry.filters import differences
from napari_reg.geometry.level import Level


class Similarity(ABC):
    """Compares a fixed level with K warped versions of a moving one. Higher is better.

    `warped` is (K, C, *shape), pulled from `self.moving` onto the fixed grid. `weight` is
    (K, 1, *shape) and joins both masks and the overlap; None means that every pixel counts.
    Both levels lie in the same world.
    """

    def __init__(self, fixed: Level, moving: Level) -> None:
        self.fixed, self.moving = fixed, moving
        self.ndim = fixed.grid.ndim

    @abstractmethod
    def score(self, warped: Tensor, weight: Tensor | None) -> Tensor:
        """Return one score per version, shape (K,)."""

    def gradient(self, warped: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the scores, and their derivatives by `warped`."""
        with torch.enable_grad():
            warped = warped.detach().requires_grad_()
            score = self.score(warped, weight)
            return score.detach(), torch.autograd.grad(score.sum(), warped)[0]

    def forces(self, warped: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the scores, and their derivatives by each pixel's displacement in pixels."""
        score, gradient = self.gradient(warped, weight)
        forces = warped.new_empty(len(warped), self.ndim, *warped.shape[2:])
        for axis in range(self.ndim):
            torch.sum(differences(warped, axis + 2).mul_(gradient), dim=1, out=forces[:, axis])
        return score, forces


def weighted_mean(values: Tensor, weight: Tensor | None) -> Tensor:
    """Return the mean of (K, C, *shape) over all but the first axis."""
    if weight is None:
        return values.flatten(1).mean(dim=1)
    total = weight.flatten(1).sum(dim=1).clamp(min=1e-6) * values.shape[1]
    return (values * weight).flatten(1).sum(dim=1) / total
