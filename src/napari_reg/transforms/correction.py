"""A deformation that mends a few places and leaves the rest exactly where it is."""

from __future__ import annotations

import itertools

import numpy as np

from napari_reg.deferred import torch
from napari_reg.geometry import Grid, matrices
from napari_reg.transforms.field import DisplacementField

_STEPS_PER_REACH = 12
_MAX_NODES = 400_000


class LocalCorrection(DisplacementField):
    """A field that was fitted to a few points, and not to the images."""


def bump(points: np.ndarray, centres: np.ndarray, reach: float) -> np.ndarray:
    """Return Wendland's C2 function (1995) of each point and centre, shape (..., centres)."""
    distance = np.linalg.norm(points[..., None, :] - centres, axis=-1) / reach
    return np.maximum(1 - distance, 0) ** 4 * (4 * distance + 1)


def local_correction(points: np.ndarray, shifts: np.ndarray, reach: float) -> LocalCorrection:
    """Return the smooth field that moves `points` by `shifts`, and nothing beyond their `reach`.

    A point with no shift is a pin. A reach under about twice a shift folds the field.
    """
    ndim = points.shape[1]
    span = np.ptp(points, axis=0) + 2 * reach
    step = max(reach / _STEPS_PER_REACH, (span.prod() / _MAX_NODES) ** (1 / ndim))
    reach = max(reach, 2 * step)
    low = points.min(axis=0) - reach - step
    shape = np.ceil((points.max(axis=0) + reach - low) / step).astype(int) + 2
    grid = Grid(tuple(shape), matrices.homogeneous(step * np.eye(ndim), low))

    # Solved for the bumps as the lattice will interpolate them, so each point lands exactly.
    index = grid.world_to_index(points)
    system = np.zeros((len(points), len(points)))
    for corner in itertools.product((0, 1), repeat=ndim):
        node = np.floor(index) + corner
        share = (1 - np.abs(index - node)).prod(axis=1, keepdims=True)
        system += share * bump(grid.index_to_world(node), points, reach)
    weights = np.linalg.lstsq(system, shifts, rcond=1e-8)[0]

    vectors = np.zeros((ndim, *shape), np.float32)
    for centre, at, weight in zip(points, index, weights):
        start, stop = np.ceil(at - reach / step).astype(int), np.ceil(at + reach / step).astype(int)
        height = bump(grid.sublattice(stop - start, start).points(), centre[None], reach)[..., 0]
        vectors[(slice(None), *map(slice, start, stop))] += np.multiply.outer(weight, height)
    return LocalCorrection(grid, torch.from_numpy(vectors))
