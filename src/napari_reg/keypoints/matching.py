"""Nearest neighbours among descriptors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_reg.deferred import Tensor
from napari_reg.geometry.filters import peak_offset
from napari_reg.keypoints.view import View

# Keypoints as (one per so many cells across, at most so many): the few, and the many.
_COARSE = (3, 300), (2, 2500)
_FINE = (4, 400), (1, 12_000)


@dataclass(frozen=True, eq=False)
class Matches:
    """Points (N, ndim), and the cosine between their descriptors. `cell` is their precision."""

    fixed: np.ndarray
    moving: np.ndarray
    likeness: np.ndarray
    cell: float


class Matcher:
    """Looks for a few keypoints of the smaller image among many of the larger.

    Two instruments seldom agree on where the corners are, so the many lie densely enough that one
    of them is near the right place.
    """

    def __init__(self, fixed: View, moving: View, *, finely: bool = False) -> None:
        self._is_swapped = bool(
            fixed.saliency.count_nonzero() > 1.5 * moving.saliency.count_nonzero()
        )
        self._few, self._many = (moving, fixed) if self._is_swapped else (fixed, moving)
        self._finely = finely
        few, many = _FINE if finely else _COARSE
        self._sought, self._offered = self._few.keypoints(*few), self._many.keypoints(*many)
        self.is_usable = min(len(self._sought), len(self._offered)) >= 8
        if self.is_usable:
            self._descriptors = self._many.describe(self._offered)[0]

    def match(self, linears: np.ndarray) -> list[Matches]:
        """Return the matches of the same few points under each supposed fixed-to-moving map."""
        linears = np.linalg.inv(linears) if self._is_swapped else linears
        matches = []
        for descriptors in self._few.describe(self._sought, linears):
            table = (descriptors @ self._descriptors.T).numpy(force=True)
            nearest = table.argmax(axis=1)
            found, likeness = self._offered[nearest], table[np.arange(len(table)), nearest]
            if self._finely:
                found = self._between_cells(descriptors, found)
            fixed, moving = (found, self._sought) if self._is_swapped else (self._sought, found)
            matches.append(Matches(fixed, moving, likeness, self._few.cell))
        return matches

    def _between_cells(self, descriptors: Tensor, found: np.ndarray) -> np.ndarray:
        """Move each found point to the top of a parabola through its neighbours' likeness."""
        ndim, cell = found.shape[1], self._many.cell
        steps = cell * np.vstack([np.zeros(ndim), np.eye(ndim), -np.eye(ndim)])
        around = self._many.describe((found + steps[:, None]).reshape(-1, ndim))[0]
        likeness = (around.unflatten(0, (len(steps), -1)) * descriptors).sum(dim=2)
        here, ahead, behind = np.split(likeness.numpy(force=True), [1, 1 + ndim])
        return found + cell * peak_offset(behind, here, ahead).T.clip(-0.7, 0.7)
