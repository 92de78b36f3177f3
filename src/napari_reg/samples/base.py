"""What a sample is, and what all simulations share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_reg.geometry import Image, Landmarks
from napari_reg.transforms import Transform


@dataclass(frozen=True)
class Sample:
    """A simulated pair, and the preset that suits it.

    `truth` is the exact fixed-to-moving map, and `landmarks` are check pairs in world units.
    """

    fixed: Image
    moving: Image
    landmarks: Landmarks
    preset: str
    truth: Transform

    @classmethod
    def with_landmarks(
        cls, fixed: Image, moving: Image, preset: str, truth: Transform, where: np.ndarray
    ) -> Self:
        """Return the sample with 15 landmarks spread over `where`, a mask on the fixed grid."""
        fixed_unit, moving_unit = fixed.grid.unit, moving.grid.unit
        points = _spread_out(fixed.grid.index_to_world(np.argwhere(where)[::7]), count=15)
        landmarks = Landmarks(points, truth(points), fixed_unit=fixed_unit, moving_unit=moving_unit)
        return cls(fixed, moving, landmarks, preset, truth.with_units(fixed_unit, moving_unit))


def soft_step(distance: np.ndarray, width: float) -> np.ndarray:
    """Rise from 0 to 1 over `width` where `distance` turns positive, as in a pixel on an edge."""
    return np.clip(distance / width + 0.5, 0, 1)


def _spread_out(candidates: np.ndarray, count: int) -> np.ndarray:
    """Pick the most central point, then each time the one farthest from all picked so far."""
    picked = [np.linalg.norm(candidates - candidates.mean(axis=0), axis=1).argmin()]
    gap = np.full(len(candidates), np.inf)
    while len(picked) < count:
        gap = np.minimum(gap, np.linalg.norm(candidates - candidates[picked[-1]], axis=1))
        picked.append(gap.argmax())
    return candidates[picked]
