"""Grids and transforms that are awkward enough to expose swapped or flipped axes."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

from napari_reg.geometry import Grid
from napari_reg.transforms import Affine, DisplacementField

in_2d_and_3d = pytest.mark.parametrize("ndim", [2, 3])
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
ndims = st.sampled_from([2, 3])
seeds = st.integers(0, 2**32 - 1)


def rotation(ndim, seed=0):
    turn = np.linalg.qr(np.random.default_rng(seed).standard_normal((ndim, ndim))).Q
    turn[:, 0] *= np.linalg.det(turn)
    return turn


def matrix_of(linear, offset=0.0):
    matrix = np.eye(len(linear) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = linear, offset
    return matrix


def oblique_grid(ndim, seed=0, shape=(23, 18, 15), unit="mm"):
    """Turned, flipped and anisotropic, and centred near the world's origin."""
    shape = np.array(shape[:ndim])
    linear = rotation(ndim, seed) * [-0.8, 1.3, 1.7][:ndim]
    offset = np.array([0.4, -0.7, 0.9][:ndim]) - linear @ (shape - 1) / 2
    return Grid(shape, matrix_of(linear, offset), unit, "ras" if ndim == 3 else "raster")


def sheared(ndim, seed=0):
    """An affine near the identity, with nothing symmetric about it."""
    rng = np.random.default_rng(seed)
    linear = np.eye(ndim) + rng.uniform(-0.2, 0.2, (ndim, ndim))
    return Affine(matrix_of(linear, rng.uniform(-2, 2, ndim)))


def field_of(function, grid, kind=DisplacementField):
    """The field whose vector at world points (..., ndim) is `function` of them."""
    return kind(grid, np.moveaxis(function(grid.points()), -1, 0))


def ripple(points):
    return 0.8 * np.sin(np.roll(points, 1, axis=-1) / 5 + points / 9)


def scattered(ndim, count=20, reach=5.0, seed=0):
    return np.random.default_rng(seed).uniform(-reach, reach, (count, ndim))
