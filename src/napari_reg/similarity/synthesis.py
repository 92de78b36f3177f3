"""One modality predicted from another, such as an SHG-like image from bright-field."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters
from napari_reg.geometry.level import Level


@dataclass(frozen=True, eq=False)
class Synthesis:
    """A regression of the fixed value on the moving colour, its products and its surroundings.

    It has too few weights to learn a misalignment, so it can be fitted to the pair itself.
    """

    weights: Tensor

    @classmethod
    def fit(cls, pairs: Iterable[tuple[Level, Level]]) -> Synthesis:
        """Learn from aligned fixed and moving levels, each pair in one world."""
        rows, targets = [], []
        for fixed, moving in pairs:
            terms = moving.with_values(_terms(moving)).resampled(fixed.grid)
            weight = (terms.valid * fixed.valid).flatten().sqrt()
            every = len(weight) // 100_003 + 1
            rows.append((terms.values.flatten(1) * weight)[:, ::every].cpu().double())
            targets.append((fixed.values.mean(dim=0).flatten() * weight)[::every].cpu().double())
        design = torch.cat(rows, dim=1)
        gram = design @ design.T
        gram += (1e-5 * gram.diagonal() + 1e-9).diag()
        return cls(torch.linalg.solve(gram, design @ torch.cat(targets)).float())

    def __call__(self, moving: Level) -> Level:
        predicted = torch.tensordot(self.weights.to(moving.values), _terms(moving), dims=1)
        return moving.with_values(predicted[None])


def synthesised(fixed: Level, moving: Level) -> tuple[Level, Level]:
    """Return both levels in one modality: that of the one with fewer channels."""
    if len(fixed.values) > len(moving.values):
        return synthesised(moving, fixed)[::-1]
    grey = fixed.with_values(fixed.values.mean(dim=0, keepdim=True))
    return grey, Synthesis.fit([(fixed, moving)])(moving)


def _terms(level: Level) -> Tensor:
    values, ndim = level.values, level.grid.ndim
    around = filters.gaussian(values, [2.0] * ndim)
    spread = filters.gaussian((values - around).square(), [2.0] * ndim).sqrt()
    products = [
        first * second for first, second in itertools.combinations_with_replacement(values, 2)
    ]
    return torch.cat(
        [torch.ones_like(values[:1]), values, torch.stack(products), values**3, around, spread]
    )
