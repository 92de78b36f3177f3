"""Homogeneous matrices, always float64 numpy arrays of shape (..., ndim + 1, ndim + 1)."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.deferred import torch
from napari_reg.errors import InputError

# Points are array-likes or tensors of shape (..., ndim). A tensor in gives a tensor out.
Points = Any


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, torch.Tensor)


def as_points(points: Points, ndim: int) -> Points:
    """Return `points` as a floating-point array or tensor, having checked its last axis."""
    if not is_tensor(points):
        points = np.asarray(points, dtype=float)
    elif not points.is_floating_point():
        points = points.float()
    if points.shape[-1:] != (ndim,):
        raise InputError(
            f"Points in {ndim}D need the shape (N, {ndim}), but these have {tuple(points.shape)}; "
            "give one row per point."
        )
    return points


def apply(matrix: np.ndarray, points: Points) -> Points:
    """Map `points` through one matrix."""
    points = as_points(points, matrix.shape[1] - 1)
    rows = points.new_tensor(matrix) if is_tensor(points) else matrix
    return points @ rows[:-1, :-1].T + rows[:-1, -1]


def homogeneous(linear: ArrayLike, offset: ArrayLike = 0.0) -> np.ndarray:
    """Return the matrices of x -> linear @ x + offset."""
    linear = np.asarray(linear, dtype=float)
    size = linear.shape[-1] + 1
    matrix = np.zeros((*linear.shape[:-2], size, size))
    matrix[..., :-1, :-1], matrix[..., :-1, -1], matrix[..., -1, -1] = linear, offset, 1.0
    return matrix


def about(centre: np.ndarray, linear: np.ndarray, shift: ArrayLike = 0.0) -> np.ndarray:
    """Return the matrices that apply `linear` around `centre`, then move by `shift`."""
    return homogeneous(linear, centre - linear @ centre + np.asarray(shift))


def nearest_rotation(linear: np.ndarray) -> np.ndarray:
    """Return the closest orthogonal matrices; a mirrored one stays mirrored."""
    left, _, right = np.linalg.svd(linear)
    return left @ right


def mean_scale(matrix: np.ndarray) -> Any:
    """Return the factor by which homogeneous matrices scale lengths, averaged over directions."""
    return np.abs(np.linalg.det(matrix)) ** (1 / (matrix.shape[-1] - 1))


def read_only(values: ArrayLike) -> np.ndarray:
    """Return a float64 copy that cannot be changed."""
    array = np.array(values, dtype=float, order="C")
    array.flags.writeable = False
    return array
