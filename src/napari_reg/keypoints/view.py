"""Keypoints and their descriptors, from any dense map of features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import Grid, sampling
from napari_reg.geometry.level import Level

# Takes K linear maps and places (K, ..., ndim). Returns the features (K, ..., C) that those places
# would have if the image were mapped so.
Sampler = Callable[[np.ndarray, Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class View:
    """One image as some features see it. Its `grid` is upright, and its pixels are called cells.

    `saliency` says how well each cell would serve as a keypoint, and is zero outside the mask.
    A descriptor joins the features at the offsets in `pattern` (P, ndim), which are in cells.
    """

    grid: Grid
    saliency: Tensor
    sample: Sampler
    pattern: np.ndarray

    @property
    def cell(self) -> float:
        return float(self.grid.spacing.mean())

    def keypoints(self, block: int, most: int) -> np.ndarray:
        """Return the most salient point of each square or cube of `block` cells, best first."""
        pool = F.max_pool2d if self.grid.ndim == 2 else F.max_pool3d
        peaks = pool(self.saliency[None], block, ceil_mode=True, return_indices=True)
        heights, places = (part.flatten().numpy(force=True) for part in peaks)
        # Every block has a peak, even on bare glass.
        count = (heights > 0.15 * np.percentile(heights, 90)).sum()
        best = np.argsort(-heights, kind="stable")[: min(most, count)]
        index = np.transpose(np.unravel_index(places[best], self.grid.shape))
        return self.grid.index_to_world(index)

    def describe(self, points: np.ndarray, linears: np.ndarray | None = None) -> Tensor:
        """Return unit descriptors (K, N, D), as `points` would have under each of K linear maps."""
        linears = np.eye(self.grid.ndim)[None] if linears is None else linears
        tensor = self.saliency.new_tensor
        offsets = self.cell * self.pattern @ np.linalg.inv(linears).mT
        places = tensor(points)[:, None] + tensor(offsets)[:, None]
        return F.normalize(self.sample(linears, places).flatten(2), dim=2)


class Features(ABC):
    """A way to see images. A new one needs a dense map of features, and one of saliency."""

    size: int  # pixels across the working images
    turn_step: float  # degrees between the turns to try

    @abstractmethod
    def view(self, level: Level) -> View:
        """Look at `level`, which is upright and has square pixels."""


def upright(level: Level, spacing: float) -> Level:
    """Return `level` on a grid along the world's axes, with pixels of about `spacing`."""
    corners = level.grid.corners
    extent = np.ptp(corners, axis=0)
    shape = np.maximum(np.round(extent / spacing), 1).astype(int)
    step = extent / shape
    return level.resampled(Grid.upright(shape[::-1].tolist(), step, corners.min(axis=0) + step / 2))


def steered(values: Tensor, grid: Grid, steering: Callable[[np.ndarray], np.ndarray]) -> Sampler:
    """Return the sampler of features whose channels mix by `steering(linears)` under a turn."""

    def sample(linears: np.ndarray, places: Tensor) -> Tensor:
        found = sampling.sample(values, grid, places, "zeros").flatten(2).permute(1, 2, 0)
        mixed = torch.bmm(found, values.new_tensor(steering(linears)).mT)
        return mixed.view(*places.shape[:-1], len(values))

    return sample


def rings(*radii_and_counts: tuple[float, int]) -> np.ndarray:
    """Return a 2D pattern: the centre, and evenly spaced points on circles round it."""
    points = np.concatenate(
        [[0], *(r * np.exp(2j * np.pi * np.arange(n) / n) for r, n in radii_and_counts)]
    )
    return np.column_stack([points.real, points.imag])
