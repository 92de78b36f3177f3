"""Landmarks that pull on a deformation while it is being optimised."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.deferred import torch
from napari_reg.geometry import Landmarks, filters, matrices, sampling
from napari_reg.optimisation.warp import Warp

_BUMPS_ACROSS = 16


class Pull:
    """Moves warps on the lattice of `like` a share `rate` of the way, by a bump round each pair."""

    def __init__(self, landmarks: Landmarks, like: Warp, rate: float) -> None:
        from scipy.spatial.distance import cdist

        grid, tensor = like.grid, like.shift.new_tensor
        index = grid.world_to_index(landmarks.fixed)
        self._rate, self._width = rate, max(2.0, max(grid.shape) / _BUMPS_ACROSS)
        self._places = tensor(matrices.apply(sampling.index_to_cube(grid.shape), index).T)
        self._goals = tensor((grid.world_to_index(landmarks.moving) - index).T)
        overlap = self._bump(cdist(index, index)) + 0.02 * np.eye(len(index))
        self._sharing = tensor(np.linalg.inv(overlap))
        # The bumps are so smooth that a few nodes across each tell all.
        counts = np.minimum(grid.shape, 3 * _BUMPS_ACROSS)
        self._bumps = [
            tensor(self._bump((np.arange(count) + 0.5) * size / count - 0.5 - along[:, None]))
            for count, size, along in zip(counts, grid.shape, index.T)
        ]

    def __call__(self, warp: Warp) -> Warp:
        miss = self._goals - sampling.sample_cube(warp.shift, self._places)
        # Small pulls, so that no single one can fold the map.
        miss *= (0.25 * self._width / (miss.norm(dim=0) + 1e-9)).clamp(max=self._rate)
        equation = "dn,ni,nj->dij" if len(miss) == 2 else "dn,ni,nj,nk->dijk"
        pull = torch.einsum(equation, miss @ self._sharing, *self._bumps)
        return replace(warp, shift=warp.shift + filters.resize(pull, warp.grid.shape))

    def _bump(self, distances: np.ndarray) -> np.ndarray:
        # Cut off, since denormal numbers are very slow.
        return np.exp(-0.5 * np.minimum(np.abs(distances) / self._width, 6) ** 2)
