"""Any transform as an affine and a field, for formats that hold nothing else."""

from __future__ import annotations

import numpy as np

from napari_reg.deferred import torch
from napari_reg.geometry import Grid
from napari_reg.transforms.affine import Affine
from napari_reg.transforms.base import Transform
from napari_reg.transforms.field import DisplacementField
from napari_reg.transforms.fitting import fit_matrices

_SLAB = 2**19
_PROBES = 4000


def nearest_affine(transform: Transform, grid: Grid) -> Affine:
    """Return the affine that best follows `transform` over `grid`, or a shift if that is flat."""
    points = grid.resized([5] * grid.ndim).points().reshape(-1, grid.ndim)
    mapped = transform(points)
    fitted = fit_matrices("affine", points, mapped)
    is_usable = np.linalg.cond(fitted[:-1, :-1]) < 1e3
    return Affine(fitted if is_usable else fit_matrices("translation", points, mapped))


def displacements(transform: Transform, grid: Grid) -> np.ndarray:
    """Return transform(x) - x at every pixel x of `grid`, as float32 of shape (ndim, *shape)."""
    vectors = np.empty((grid.ndim, *grid.shape), np.float32)
    like, still = torch.empty(0, dtype=torch.float64), Affine.identity(grid.ndim)
    rows = max(1, _SLAB * grid.shape[0] // grid.size)
    for start in range(0, grid.shape[0], rows):
        part = vectors[:, start : start + rows]
        slab = grid.sublattice(part.shape[1:], np.eye(grid.ndim)[0] * start)
        part[...] = (transform.map_grid(slab, like) - still.map_grid(slab, like)).numpy()
    return vectors


def approximated(
    transform: Transform, grid: Grid, max_nodes: int, tolerance: float = np.inf
) -> tuple[Affine, DisplacementField]:
    """Return `affine` and `field` such that `affine @ field` follows `transform` over `grid`.

    The field is made finer until it is within `tolerance` (in the moving world), has a node at
    every pixel, or has about `max_nodes`. The affine keeps the result sensible beyond `grid`.
    """
    affine = nearest_affine(transform, grid)
    rest, finest = affine.inverse() @ transform, grid.spacing_for(max_nodes)
    index = np.random.default_rng(0).uniform(0, np.subtract(grid.shape, 1), (_PROBES, grid.ndim))
    probes = grid.index_to_world(index)
    spacing = max(min(transform.detail, grid.extent.max()) / 4, finest)
    while True:
        lattice = grid.coarsened(spacing).padded(1)
        field = DisplacementField(lattice, torch.from_numpy(displacements(rest, lattice)))
        if spacing <= finest or tolerance == np.inf:
            return affine, field
        error = np.linalg.norm(affine(field(probes)) - transform(probes), axis=1).max()
        if error <= tolerance:
            return affine, field
        # The error of linear interpolation falls with the square of the spacing.
        spacing = max(0.8 * spacing * np.sqrt(tolerance / error), finest)
