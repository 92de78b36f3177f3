"""Which way an image is turned to face the person who looks at it."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.geometry.grid import Grid


def upright_axes(grid: Grid) -> np.ndarray:
    """Return the grid's own directions, as rows, nearest to [up through the stack,] down, right.

    Medical volumes are seen as radiologists see them: superior, posterior, and patient's left.
    """
    wanted = np.eye(grid.ndim)[::-1] * ((-1, -1, 1)[: grid.ndim] if grid.frame == "ras" else 1)
    own = matrices.nearest_rotation(grid.affine[:-1, :-1] / grid.spacing).T
    agreement, axes = wanted @ own.T, np.empty_like(own)
    for _ in range(grid.ndim):
        row, axis = np.unravel_index(np.abs(agreement).argmax(), agreement.shape)
        axes[row] = own[axis] * np.sign(agreement[row, axis])
        agreement[row], agreement[:, axis] = 0, 0
    return axes


def facing_index(grid: Grid) -> np.ndarray:
    """Return the matrix from an array's index to that of the array flipped and turned upright."""
    facing, ndim = upright_axes(grid) @ grid.affine[:-1, :-1], grid.ndim
    order = np.abs(facing).argmax(axis=1)
    signs = np.sign(facing[range(ndim), order])
    last = np.array(grid.shape)[order] - 1
    return matrices.homogeneous(np.eye(ndim)[order] * signs[:, None], last * (signs < 0))
