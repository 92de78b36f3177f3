"""The coordinates that tools write transforms in, each as a matrix from an image's world."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Unit, matrices, sampling
from napari_reg.io import spaces
from napari_reg.io.images import itk

_ITK_READERS = {
    **dict.fromkeys((".tif", ".tiff"), "TIFFImageIO"),
    **dict.fromkeys((".jpg", ".jpeg"), "JPEGImageIO"),
    **dict.fromkeys((".nii", ".gz", ".hdr"), "NiftiImageIO"),
    ".png": "PNGImageIO",
}


@dataclass(frozen=True, eq=False)
class End:
    """One of a transform's two images, as far as it is known."""

    known: Grid | None = None
    file: Path | None = None

    @classmethod
    def of(cls, image: Image | Grid | None) -> End:
        if isinstance(image, Image):
            return cls(image.grid, image.path)
        if image is not None and not isinstance(image, Grid):
            raise InputError("Fixed and moving must be images or grids; use read_image(path).")
        return cls(image)

    @classmethod
    def unseen(cls, ndim: int, unit: Unit) -> End:
        """Stand in for an image of which only the unit is known; one in mm is medical."""
        return cls(Grid((2,) * ndim, np.eye(ndim + 1), unit, "ras" if unit == "mm" else "raster"))

    @property
    def grid(self) -> Grid:
        if self.known is None:
            raise InputError(
                "This format depends on the two images; "
                "give --fixed and --moving (in Python, fixed= and moving=)."
            )
        return self.known

    @property
    def unit(self) -> Unit | None:
        return self.known.unit if self.known else None

    def grid_in(self, ndim: int) -> Grid:
        """Return the grid as a tool of `ndim` dimensions has it: a slice is placed only in 3D."""
        return replace(self.grid, placement=None) if ndim == 2 else self.grid

    @cached_property
    def itk_header(self) -> np.ndarray | None:
        """The matrix from x, y[, z] index to the space in which ITK itself puts the file."""
        if not (self.known and self.file and self.file.suffix.lower() in _ITK_READERS):
            return None
        try:
            with itk.captured_stderr():
                header = itk.header_of(self.file, _ITK_READERS[self.file.suffix.lower()])
        except RuntimeError:  # so no tool built on ITK has seen this file
            return None
        ndim = self.grid.ndim
        is_same = header.GetSize()[:ndim] == spaces.itk_grid(self.grid).shape
        return itk.affine_of(header, ndim) if is_same else None


Frame = Callable[[End, int], np.ndarray]


def world(end: End, ndim: int) -> np.ndarray:
    return np.eye(ndim + 1)


def lps(end: End, ndim: int) -> np.ndarray:
    """ITK's physical space: mm, or pixels for a picture with no calibration."""
    if end.known is None:
        return spaces.RAS_TO_LPS if ndim == 3 else np.eye(3)
    return spaces.lifted(spaces.world_to_itk_transform(end.grid_in(ndim)), ndim)


@cache
def as_ras(frame: Frame) -> Frame:
    return lambda end, ndim: np.diag([-1, -1, 1, 1][: ndim + 1]) @ frame(end, ndim)


ras = as_ras(lps)


def micrometres(end: End, ndim: int) -> np.ndarray:
    scale = 1.0 if end.grid.unit == "px" else 1e3
    return matrices.homogeneous(scale * np.eye(ndim)) @ lps(end, ndim)


def header(end: End, ndim: int) -> np.ndarray:
    """Where ITK puts the file: it takes 72 dpi for a pixel size, and misses ImageJ's."""
    if end.itk_header is None:
        return lps(end, ndim)
    return spaces.lifted(end.itk_header, ndim) @ pixels(end, ndim)


def undirected(end: End, ndim: int) -> np.ndarray:
    """ITK's physical space with the direction cosines ignored."""
    grid = spaces.itk_grid(end.grid_in(ndim))
    upright = matrices.homogeneous(np.diag(grid.spacing), grid.affine[:-1, -1])
    return spaces.lifted(upright, ndim) @ pixels(end, ndim)


def voxels(end: End, ndim: int) -> np.ndarray:
    """Indices in the array's own order."""
    return spaces.lifted(end.grid.inverse_affine, ndim)


def reversed_voxels(end: End, ndim: int) -> np.ndarray:
    return spaces.lifted(end.grid.inverse_affine[[*range(end.grid.ndim)[::-1], -1]], ndim)


def pixels(end: End, ndim: int) -> np.ndarray:
    """Indices in x, y[, z] order."""
    return (reversed_voxels if end.grid.frame == "raster" else voxels)(end, ndim)


def torch_cube(end: End, ndim: int) -> np.ndarray:
    return spaces.lifted(sampling.world_to_cube(end.grid), ndim)


def torch_corners(end: End, ndim: int) -> np.ndarray:
    """As `torch_cube`, with align_corners=True."""
    sizes = np.array(end.grid.shape[::-1])
    stretch = matrices.homogeneous(np.diag(sizes / np.maximum(sizes - 1, 1)))
    return spaces.lifted(stretch, ndim) @ torch_cube(end, ndim)


def fsl(end: End, ndim: int) -> np.ndarray:
    grid = spaces.itk_grid(end.grid)
    return fsl_lattice(grid.shape, spaces.lifted(grid.affine, 3)) @ pixels(end, 3)


def fsl_lattice(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Return the matrix from index to FSL's mm, which mirror the first axis of most images."""
    lattice = matrices.homogeneous(np.diag(np.linalg.norm(affine[:3, :3], axis=0)))
    if np.linalg.det(affine) > 0:
        lattice[0] = lattice[0, 0] * np.array([-1, 0, 0, shape[0] - 1])
    return lattice
