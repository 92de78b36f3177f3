"""Between our worlds and the physical space of medical files and ITK."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from napari_reg.geometry import Grid, matrices, units

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back


def medical_grid(shape: tuple[int, ...], affine: np.ndarray) -> Grid:
    """Return the grid of an x, y, z array in RAS mm; 2D, with a placement, if it is one slice.

    A slice's x and y follow the two world axes nearest to its plane, so that parallel slices share
    a 2D world however their arrays are ordered.
    """
    volume = Grid(shape, affine, "mm", "ras")
    if 1 not in shape:
        return volume
    across = 2 - shape[::-1].index(1)
    first, second = (axis for axis in range(3) if axis != across)
    normal = np.cross(affine[:3, first], affine[:3, second])
    normal /= np.linalg.norm(normal)
    # Rounded, so that a tie at 45 degrees falls the same way for every array order.
    along, beside = np.delete(np.eye(3), np.abs(normal).round(4).argmax(), axis=0)
    x = along - normal * (normal @ along)
    x /= np.linalg.norm(x)
    y = np.cross(normal, x)
    y *= np.sign(y @ beside)
    # The third column is the step across the slice, which keeps its thickness for export.
    placement = matrices.homogeneous(
        np.column_stack([x, y, affine[:3, across]]), normal * (normal @ affine[:3, 3])
    )
    in_plane = np.array([x, y]) @ affine[:3]
    flat = matrices.homogeneous(in_plane[:, [first, second]], in_plane[:, 3])
    return Grid((shape[first], shape[second]), flat, "mm", "ras", placement)


def lifted(matrix: np.ndarray, ndim: int) -> np.ndarray:
    """Return a homogeneous matrix in `ndim` dimensions; an added z is left unchanged."""
    kept = [*range(len(matrix) - 1), ndim]
    larger = np.eye(ndim + 1)
    larger[np.ix_(kept, kept)] = matrix
    return larger


def padded(points: np.ndarray, ndim: int) -> np.ndarray:
    """Return points (N, 2 or 3) in `ndim` dimensions; an added z is 0."""
    return np.pad(points, [(0, 0), (0, ndim - points.shape[1])])


def world_to_itk(grid: Grid) -> np.ndarray:
    """Return the matrix from a grid's world to ITK's: in mm or pixels, LPS, and 3D if placed."""
    placement = np.eye(grid.ndim + 1) if grid.placement is None else grid.placement
    axes = np.full(len(placement) - 1, units.MILLIMETRES.get(grid.unit, 1.0))
    if grid.frame == "ras":
        axes[:2] *= -1
    return matrices.homogeneous(np.diag(axes)) @ placement


def itk_grid(grid: Grid) -> Grid:
    """Return the grid as ITK has it, from an x, y[, z] index to physical space."""
    if grid.frame == "raster":
        order = [*reversed(range(grid.ndim)), grid.ndim]
        grid = replace(grid, shape=grid.shape[::-1], affine=grid.affine[:, order])
    to_itk = world_to_itk(grid)
    ndim = len(to_itk) - 1
    return Grid((*grid.shape, 1)[:ndim], to_itk @ lifted(grid.affine, ndim))


def nifti_affine(grid: Grid) -> np.ndarray:
    """Return the 4 x 4 matrix from the index of `itk_grid(grid)` to RAS."""
    return RAS_TO_LPS @ lifted(itk_grid(grid).affine, 3)


def itk_pixels(data: np.ndarray, grid: Grid) -> np.ndarray:
    """Return pixels on `grid` in the order of `itk_grid(grid)`, with a last axis of channels."""
    data = data.reshape(*grid.shape, -1)
    if grid.frame == "raster":
        data = reverse_space(data)
    return data if grid.placement is None else data[:, :, None]


def reverse_space(data: np.ndarray) -> np.ndarray:
    """Swap between x, y[, z], channel and [z,] y, x, channel."""
    return np.moveaxis(data.T, 0, -1)


def itk_geometry(grid: Grid) -> dict[str, list[float]]:
    """Return the values for SimpleITK's SetOrigin, SetSpacing and SetDirection of an ITK grid."""
    return {
        "origin": grid.affine[:-1, -1].tolist(),
        "spacing": grid.spacing.tolist(),
        "direction": (grid.affine[:-1, :-1] / grid.spacing).ravel().tolist(),
    }


def to_simpleitk(pixels: np.ndarray, grid: Grid) -> Any:
    """Return x, y[, z], channel `pixels` on an ITK grid as a SimpleITK image."""
    import SimpleITK as sitk

    stored, is_vector = reverse_space(pixels), pixels.shape[-1] > 1
    image = sitk.GetImageFromArray(stored if is_vector else stored[..., 0], isVector=is_vector)
    geometry = itk_geometry(grid)
    image.SetOrigin(geometry["origin"])
    image.SetSpacing(geometry["spacing"])
    image.SetDirection(geometry["direction"])
    return image


def in_one_dimension(fixed: Grid, moving: Grid) -> tuple[Grid, Grid]:
    """Return the grids as the ITK file sees them: a slice is 3D only if its partner is too."""
    if fixed.placement is None or moving.placement is None:
        return replace(fixed, placement=None), replace(moving, placement=None)
    return fixed, moving


def world_to_itk_transform(grid: Grid) -> np.ndarray:
    """Return the matrix from a grid's world to the space of an ITK transform."""
    if grid.placement is None:
        return world_to_itk(grid)
    # Slices of any thickness map onto each other millimetre for millimetre.
    placement = grid.placement.copy()
    placement[:3, 2] = np.cross(placement[:3, 0], placement[:3, 1])
    return world_to_itk(replace(grid, placement=placement))
