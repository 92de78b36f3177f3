"""A bare array with a vector for each fixed pixel, such as a Learn2Reg field."""

from __future__ import annotations

import itertools
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_reg.deferred import Tensor
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, matrices
from napari_reg.io.files import captured_log, check_size, open_archive, reading
from napari_reg.io.images.nifti import is_nifti, opened
from napari_reg.io.transforms import frames, matrix
from napari_reg.io.transforms.building import as_vectors, finite, from_positions
from napari_reg.io.transforms.frames import Frame
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.transforms import Affine, DisplacementField, Transform
from napari_reg.transforms.approximation import displacements

LEARN2REG_NAME = re.compile(r"disp_\d+(_\d+)+\.", re.IGNORECASE)

TIFF = (".tif", ".tiff")

_MATRICES = ((2, 3), (3, 3), (3, 4), (4, 4))
_DOUBT = "is a bare array, which states neither its unit, its axes nor its direction"
_FRAMES: dict[str, tuple[str, Frame]] = {
    "voxels": ("voxels in array order", frames.voxels),
    "voxels+reversed": ("voxels in reverse order", frames.reversed_voxels),
    "ras": ("RAS mm", frames.ras),
    "lps": ("LPS mm", frames.lps),
    "torch": ("PyTorch's -1 to 1", frames.torch_cube),
    "torch+corners": ("PyTorch's -1 to 1, corners aligned", frames.torch_corners),
}


class Vectors(NamedTuple):
    """A NIfTI file exactly as it is stored."""

    values: np.ndarray
    affine: np.ndarray
    header: Any


def read_nifti(path: Path) -> Vectors:
    with opened(path) as file:
        check_size(path, file.shape, max(4, file.dataobj.dtype.itemsize))
        return Vectors(finite(file.dataobj), file.affine, file.header)


def read(path: Path, ends: Ends) -> list[Reading]:
    stored = _load(path)
    if stored.shape in _MATRICES:
        return matrix.read_array(path, stored, ends)
    if not (found := readings(path, stored, ends)):
        raise misfit(path, stored, ends.fixed.grid.shape)
    return found


def readings(path: Path, stored: np.ndarray, ends: Ends) -> list[Reading]:
    """Return every way to lay `stored` on the fixed image; none if its shape does not suit."""
    grid, found = ends.fixed.grid, []
    is_named = bool(LEARN2REG_NAME.match(path.name))
    for layout, values in _layouts(stored, grid.shape).items():
        nodes = _nodes(grid, values.shape[1:])
        vectors = cache(partial(as_vectors, values))
        few = values[(slice(None), *(slice(None, None, 1 + n // 8) for n in nodes.shape))]
        few = few.astype(float).reshape(grid.ndim, -1)
        for name, is_positions in itertools.product(_FRAMES, (False, True)):
            title, frame = _FRAMES[name]
            # Positions spread as widely as the image does, and displacements no more than twice.
            corners = matrices.apply(frame(ends.fixed, grid.ndim), grid.corners)
            spread = np.linalg.norm(np.ptp(few, axis=1)) / np.linalg.norm(np.ptp(corners, axis=0))
            is_plausible = 0.4 * is_positions <= float(spread) < 3
            name += layout + "+positions" * is_positions
            is_challenge = name == "voxels"
            title += ", as in Learn2Reg" * is_challenge
            found.append(
                Reading(
                    (name, "learn2reg") if is_challenge else (name,),
                    title + ", axes transposed" * bool(layout) + ", positions" * is_positions,
                    partial(_placed, ends, frame, nodes, vectors, is_positions),
                    is_likely=is_challenge or (is_plausible and not is_named),
                    is_plausible=is_challenge or is_plausible,
                    doubt=_DOUBT,
                )
            )
    if not is_named and sum(reading.is_likely for reading in found) == 1:
        found = [replace(reading, is_likely=False) for reading in found]
    return found


def read_voxel_field(path: str | Path, shape: Sequence[int] | None = None) -> np.ndarray:
    """Return a Learn2Reg field as stored or, for a fixed `shape`, as float32 (*shape, ndim)."""
    with reading(path := Path(path), "a displacement field"):
        stored = _load(path)
        if shape is None:
            return stored
        values = _layouts(stored, tuple(shape)).get("")
        if values is None or values.shape[1:] != tuple(shape):
            raise misfit(path, stored, tuple(shape))
        return np.moveaxis(values, 0, -1).astype(np.float32, copy=False)


def voxel_field(transform: Transform, fixed: Grid, moving: Grid) -> np.ndarray:
    """Return moving index minus fixed index at each fixed pixel, as float32 (*shape, ndim)."""
    on_indices = Affine(moving.inverse_affine) @ transform @ Affine(fixed.affine)
    return np.moveaxis(displacements(on_indices, Grid(fixed.shape, np.eye(fixed.ndim + 1))), 0, -1)


def holds_field(path: Path) -> bool:
    """Say from its header whether a NumPy file may be a transform rather than a picture."""
    if zipfile.is_zipfile(path):
        return True
    stored = np.load(path, "r", allow_pickle=False).squeeze()
    is_field = stored.ndim - 1 in (stored.shape[0], stored.shape[-1]) and stored.ndim > 2
    return stored.dtype.kind == "f" and (is_field or stored.shape in _MATRICES)


def no_field(path: Path) -> InputError:
    return InputError(f"'{path.name}' is an image with no vectors; choose a transform's file.")


def misfit(path: Path, stored: np.ndarray, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"'{path.name}' has the shape {stored.shape}, but a field for the fixed image has "
        f"{(*shape, len(shape))}; choose a transform made for this pair."
    )


def _placed(
    ends: Ends, frame: Frame, nodes: Grid, vectors: Callable[[], Tensor], is_positions: bool
) -> Transform:
    grid = Grid(nodes.shape, frame(ends.fixed, nodes.ndim) @ nodes.affine)
    field = DisplacementField(grid, vectors())
    return ends.placed(from_positions(field) if is_positions else field, frame)


def _load(path: Path) -> np.ndarray:
    if is_nifti(path):
        return read_nifti(path).values
    if path.suffix.lower() in TIFF:
        import tifffile

        with captured_log("tifffile"), tifffile.TiffFile(path) as file:
            check_size(path, file.series[0].shape, 4)
            if file.series[0].dtype.kind != "f":
                raise no_field(path)
            return finite(file.asarray())
    if not zipfile.is_zipfile(path):
        return finite(np.array(np.load(path, "r", allow_pickle=False)))
    with open_archive(path) as arrays:
        if len(arrays) != 1:
            raise InputError(
                f"'{path.name}' holds {len(arrays)} arrays; save the field on its own."
            )
        return finite(arrays[arrays.files[0]])


def _layouts(stored: np.ndarray, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Return `stored` as (ndim, *shape), by the word for each order of axes that it may have."""
    ndim, found = len(shape), dict[str, np.ndarray]()
    if ndim == 2 and stored.ndim > 3 and stored.shape[-1] == 3 and 1 in stored.shape[:3]:
        stored = np.delete(stored, 2 - stored.shape[2::-1].index(1), axis=-1)  # across the slice
    stored = stored.squeeze()
    if stored.ndim == ndim + 1:
        for values in (stored, np.moveaxis(stored, -1, 0)):
            # Older Learn2Reg rounds took fields at half the resolution.
            if values.shape in ((ndim, *shape), (ndim, *(size // 2 for size in shape))):
                found[""] = values
            if values.shape == (ndim, *shape[::-1]):
                found["+transposed"] = np.moveaxis(values.T, -1, 0)
    return found


def _nodes(grid: Grid, shape: tuple[int, ...]) -> Grid:
    """Return a lattice of `shape` from the first pixel of `grid` to its last."""
    return grid.sublattice(shape, 0, np.subtract(grid.shape, 1) / np.subtract(shape, 1))
