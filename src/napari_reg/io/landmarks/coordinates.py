"""The coordinate systems of point files, to and from an image's world."""

from __future__ import annotations

from typing import Literal

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Grid, Image, Unit, matrices, units
from napari_reg.geometry.facing import facing_index
from napari_reg.io import spaces

System = Literal[
    "world", "pixels", "zyx", "array", "layer", "scaled", "world-zyx", "um", "mm", "ras", "lps"
]
Place = Image | Grid | None

# What points in each system are in when no image is at hand. None stands for the image's own unit.
UNITS: dict[System, Unit | None] = {
    **dict.fromkeys(("world", "world-zyx", "scaled"), None),
    **dict.fromkeys(("pixels", "zyx", "array", "layer"), "px"),
    **dict.fromkeys(("mm", "ras", "lps"), "mm"),
    "um": "um",
}


def grid_of(place: Place) -> Grid | None:
    return place.grid if isinstance(place, Image) else place


def unit_of(system: System, ndim: int) -> Unit | None:
    """ITK's 2D points are in mm or, for a picture without a pixel size, in pixels."""
    return None if system == "lps" and ndim == 2 else UNITS[system]


def describe(system: System, grid: Grid | None) -> str:
    unit = units.symbol(grid.unit) if grid else "the image's unit"
    is_medical = bool(grid and grid.frame == "ras" and grid.ndim == 3)
    return {
        "world": "RAS mm" if is_medical else f"x, y in {unit}",
        "pixels": "voxel indices x, y, z" if is_medical else "x, y in pixels",
        "zyx": "voxel indices z, y, x" if is_medical else "row, column in pixels",
        "array": "indices in the order in which nibabel or tifffile has the array",
        "layer": "pixels of the layer, as napari-reg opens the image",
        "scaled": f"{unit} from the first pixel",
        "world-zyx": f"row, column in {unit}",
        "ras": "RAS mm",
        "lps": "LPS mm",
    }.get(system, system)


def suits(system: System, grid: Grid | None) -> bool:
    """Whether a file that does not say could well be in `system`."""
    is_medical = bool(grid and grid.frame == "ras")
    return {"lps": is_medical, "world-zyx": not is_medical}.get(system, True)


def to_world(points: np.ndarray, system: System, grid: Grid | None) -> np.ndarray:
    if grid is None:
        return matrices.apply(_unplaced(system, points.shape[1]), points)
    if grid.placement is not None and points.shape[1] == 3 and system in ("world", "mm"):
        system = "ras"
    matrix = _from_world(system, grid)
    world = matrices.apply(np.linalg.inv(matrix), _in_dimensions(points, len(matrix) - 1))
    if (np.abs(world[:, grid.ndim :]) > 1).any():  # in thicknesses of the slice
        raise LandmarkError("The points lie off the image's slice; load those that belong to it.")
    return world[:, : grid.ndim]


def from_world(world: np.ndarray, system: System, grid: Grid | None) -> np.ndarray:
    if grid is None:
        return matrices.apply(np.linalg.inv(_unplaced(system, world.shape[1])), world)
    matrix = _from_world(system, grid)
    points = matrices.as_points(world, grid.ndim)
    return matrices.apply(matrix, spaces.padded(points, len(matrix) - 1))


def _unplaced(system: System, ndim: int) -> np.ndarray:
    """Return the matrix to x, y[, z] that needs no image: RAS for LPS, and pixels as they are."""
    if system in ("zyx", "layer", "world-zyx"):
        return matrices.homogeneous(np.eye(ndim)[::-1])
    return spaces.RAS_TO_LPS if system == "lps" and ndim == 3 else np.eye(ndim + 1)


def _from_world(system: System, grid: Grid) -> np.ndarray:
    same, reverse = np.eye(grid.ndim + 1), _unplaced("zyx", grid.ndim)
    # Rasters are stored [z,] y, x, and medical volumes x, y, z.
    to_xyz = reverse if grid.frame == "raster" else same
    match system:
        case "world":
            return same
        case "world-zyx":
            return reverse
        case "array":
            return grid.inverse_affine
        case "pixels":
            return to_xyz @ grid.inverse_affine
        case "zyx":
            return reverse @ to_xyz @ grid.inverse_affine
        case "layer":
            return facing_index(grid) @ grid.inverse_affine
        case "scaled":
            return to_xyz @ matrices.homogeneous(np.diag(grid.spacing)) @ grid.inverse_affine
        case "um" | "mm":
            if factor := units.conversion(grid.unit, system):
                return matrices.homogeneous(factor * np.eye(grid.ndim))
            raise LandmarkError(
                f"The points are in {units.symbol(system)} but their image has no pixel size; "
                "give the pixel size, or points in pixels."
            )
    lps = spaces.world_to_itk(grid)
    return lps if system == "lps" else np.diag([-1, -1, *[1] * (len(lps) - 2)]) @ lps


def _in_dimensions(points: np.ndarray, ndim: int) -> np.ndarray:
    """Drop the axis along which a 3D program has numbered a flat image 0."""
    if points.shape[1] == ndim:
        return points
    unused = np.flatnonzero(~np.nan_to_num(points).any(axis=0))
    if points.shape[1] < ndim or not unused.size:
        raise LandmarkError(
            f"The points are {points.shape[1]}D but their image is {ndim}D; "
            "load the points that belong to it."
        )
    return np.delete(points, unused[-1], axis=1)
