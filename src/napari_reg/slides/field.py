"""One smooth transform through what the tiles found, so that there are no seams between them."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from napari_reg.deferred import torch
from napari_reg.geometry import Grid
from napari_reg.transforms import Affine, DisplacementField, Transform
from napari_reg.transforms.fitting import fit_matrices

# Which derivative is penalised, and how much against the best observations, simplest first.
# Higher ones let a smooth bend go on curving past the last tile, but would carry noise as far.
_Model = tuple[int, float]
_MODELS: list[_Model] = [
    *((2, stiffness) for stiffness in (10_000, 100, 3, 0.3, 0.03, 0.003)),
    *((3, stiffness) for stiffness in (1, 0.03, 0.001)),
    *((4, stiffness) for stiffness in (0.3, 0.01)),
]
# Held-out matches lie among the others and cannot show that risk, so each order must earn its place
# by predicting them so many times better.
_HANDICAP = 1.15
# Away from all tissue the field fades, over about this share of the lattice's width.
_FADE = 0.1
# The field is stored finer than the lattice, as it is linear between its own nodes.
_FINER = {2: 4, 3: 2}


@dataclass(frozen=True, eq=False)
class Observations:
    """For each node of `lattice`, where it lies in the moving world, and a weight.

    That is 0, or one over the squared pixel size at which the node was matched.
    """

    lattice: Grid
    targets: np.ndarray
    weights: np.ndarray

    def fitted(self, start: Transform) -> Transform:
        """Return the best affine, or else `start`, after a field as smooth as the data allow.

        A small copy's bend is real where sections differ, and only noise where tiles see finer.
        """
        from scipy import ndimage

        seen, points = self.weights > 0, self.lattice.points()
        bases = self.affine(), start
        shifts = np.zeros((self.lattice.size, len(bases), self.lattice.ndim))
        for number, base in enumerate(bases):
            shifts[seen.ravel(), number] = base.inverse()(self.targets[seen]) - points[seen]
        weights = self.weights.ravel() / self.weights.max()
        number, model = self._best_model(shifts, weights)
        base, rows = bases[number], shifts[:, number]
        # A coarser match that the finest ones explain to half its pixel would only add its noise.
        is_finest = weights == 1
        misses = np.linalg.norm(self._smoothed(rows, is_finest * 1.0, model) - rows, axis=1)
        weights *= is_finest | (misses * np.sqrt(self.weights.ravel()) > 0.5)
        smooth = self._smoothed(rows, weights, model).reshape(points.shape)

        # Mirrored about the edge's value, which carries its slope on to the image's border.
        smooth = np.pad(
            smooth, [(1, 1)] * self.lattice.ndim + [(0, 0)], "reflect", reflect_type="odd"
        )
        wider, factor = self.lattice.padded(1), _FINER[self.lattice.ndim]
        grid = wider.sublattice([factor * (size - 1) + 1 for size in wider.shape], 0, 1 / factor)
        index = np.indices(grid.shape) / factor
        vectors = [
            ndimage.map_coordinates(own, index, mode="nearest")
            for own in np.moveaxis(smooth, -1, 0)
        ]
        return base @ DisplacementField(grid, torch.from_numpy(np.stack(vectors)))

    def affine(self) -> Affine:
        """All nodes count a little, or tissue along one line would leave the fit undecided."""
        shape = -1, self.lattice.ndim
        points, targets = self.lattice.points().reshape(shape), self.targets.reshape(shape)
        weights = self.weights.ravel() + 1e-9 * self.weights.max()
        return Affine(fit_matrices("affine", points, targets, weights))

    def _best_model(self, shifts: np.ndarray, weights: np.ndarray) -> tuple[int, _Model]:
        """Return the base and model that best predict observations which they have not seen."""
        held_out = np.random.default_rng(0).permutation(np.flatnonzero(weights == 1))[::4]
        rest, rows = weights.copy(), shifts.reshape(len(shifts), -1)
        rest[held_out] = 0
        misses = np.stack([(self._smoothed(rows, rest, own) - rows)[held_out] for own in _MODELS])
        misses = misses.reshape(*misses.shape[:2], *shifts.shape[1:])
        errors = np.linalg.norm(misses, axis=-1).mean(axis=1).T
        errors = errors * [_HANDICAP**order for order, _ in _MODELS]
        base, model = np.argwhere(errors <= 1.05 * errors.min())[0]
        return int(base), _MODELS[model]

    def _smoothed(self, rows: np.ndarray, weights: np.ndarray, model: _Model) -> np.ndarray:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        order, stiffness = model
        system = (sparse.diags(weights) + stiffness * _roughness(self.lattice.shape, order)).tocsc()
        factors = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return factors.solve(weights[:, None] * rows)


@lru_cache(3)
def _roughness(shape: tuple[int, ...], order: int) -> Any:
    """Return the matrix of the squared derivatives of `order`, and of a faint pull to no shift."""
    from scipy import sparse

    energy = sparse.identity(math.prod(shape)) / (_FADE * max(shape)) ** (2 * order)
    orders = itertools.product(range(len(shape)), repeat=order)
    for axes, count in Counter(tuple(sorted(axes)) for axes in orders).items():
        along = [
            sparse.csr_matrix(np.diff(np.eye(size), axes.count(axis), axis=0))
            for axis, size in enumerate(shape)
        ]
        derivative = reduce(sparse.kron, along)
        energy = energy + count * derivative.T @ derivative
    return energy


def borne_out(shifts: np.ndarray, tolerance: float) -> np.ndarray:
    """Say which `shifts` (*shape, ndim) agree with their neighbours'. NaN is no answer.

    This is the normalised median test of Westerweel and Scarano (Experiments in Fluids, 2005).
    """
    ndim = shifts.shape[-1]
    padded = np.pad(shifts, [(1, 1)] * ndim + [(0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3,) * ndim, tuple(range(ndim)))
    around = np.delete(windows.reshape(*shifts.shape, -1), 3**ndim // 2, axis=-1)
    is_good = np.isfinite(shifts[..., 0]) & (np.isfinite(around[..., 0, :]).sum(axis=-1) >= 2)
    usual = np.nanmedian(around[is_good], axis=-1, keepdims=True)
    spread = np.nanmedian(np.linalg.norm(around[is_good] - usual, axis=1), axis=-1)
    is_good[is_good.copy()] = np.linalg.norm(
        shifts[is_good] - usual[..., 0], axis=1
    ) <= tolerance + np.minimum(2 * spread, tolerance)
    return is_good
