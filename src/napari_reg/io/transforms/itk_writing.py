"""Writing transforms for ITK: any fields in fixed physical space, then one affine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.geometry import Grid
from napari_reg.geometry.image import to_numpy
from napari_reg.io import spaces
from napari_reg.io.files import atomic
from napari_reg.io.images.itk import itk_writing
from napari_reg.transforms import Affine, DisplacementField, SplineField, Transform, VelocityField
from napari_reg.transforms.approximation import approximated

MAX_NODES = 2_000_000
# Left in the files that we write, with the two images' units, which ITK has no place for.
SIGNATURE = "Written by napari-reg, in mm or, for images with no pixel size, in pixels"
_TOLERANCE = 0.005  # pixels


def write_itk_transform(
    transform: Transform,
    fixed: Grid,
    moving: Grid,
    path: str | Path,
    *,
    max_nodes: int | None = None,
) -> Path:
    """Write a file for `SimpleITK.ReadTransform` that equals `transform` all over `fixed`.

    Affines and fields are exact. Anything else is sampled, on about `MAX_NODES` nodes at most,
    or else as finely as `_TOLERANCE` takes and `max_nodes` allows.
    """
    import SimpleITK as sitk

    fixed, moving = spaces.in_one_dimension(fixed, moving)
    parts = _exact_parts(transform, fixed) or _sampled_parts(transform, fixed, moving, max_nodes)
    # From ITK's fixed space to the world that the next part takes; affines gather here.
    to_world = np.linalg.inv(spaces.world_to_itk_transform(fixed))
    ndim = len(to_world) - 1
    fields = []
    for part in parts:
        if isinstance(part, Affine):
            to_world = spaces.lifted(part.matrix, ndim) @ to_world
        else:
            fields.append(_itk_field(*part, np.linalg.inv(to_world)))
    matrix = spaces.world_to_itk_transform(moving) @ to_world
    affine = sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist())
    whole = sitk.CompositeTransform([affine, *reversed(fields)]) if fields else affine
    with atomic(path) as draft, itk_writing():
        plain = draft.with_suffix(draft.suffix.lower())  # ITK wants lower case
        sitk.WriteTransform(whole, str(plain))
        _sign(plain, f"images in {fixed.unit} and {moving.unit}")
        plain.replace(draft)
    return Path(path)


def _sign(path: Path, note: str) -> None:
    if path.suffix in (".h5", ".hdf5"):
        import h5py

        with h5py.File(path, "r+", locking=False) as file:
            file.attrs[SIGNATURE] = np.bytes_(note)
    elif path.suffix != ".mat":
        first, rest = path.read_text().split("\n", 1)
        path.write_text(f"{first}\n#{SIGNATURE}; {note}\n{rest}")


# An affine, or world vectors (ndim, *grid.shape) on a grid.
_Part = Affine | tuple[Grid, np.ndarray]


def _exact_parts(transform: Transform, fixed: Grid) -> Sequence[_Part] | None:
    """Return the parts in the order that they apply, if ITK has all their kinds.

    ITK's fields are zero beyond their edge and ours constant, so each is padded to cover every
    point that can reach it.
    """
    parts: list[_Part] = []
    reached = fixed.corners  # the points' convex hull holds the fixed grid, as mapped so far
    for part in reversed(transform.parts):
        if isinstance(part, Affine):
            parts.append(part)
            reached = part(reached)
            continue
        field = part.displacement if isinstance(part, VelocityField) else part
        if not isinstance(field, DisplacementField) or isinstance(field, SplineField):
            return None
        grid, vectors = field.grid, to_numpy(field.vectors)
        index = grid.world_to_index(reached)
        before = np.ceil(-index.min(axis=0)).clip(min=0).astype(int)
        after = np.ceil(index.max(axis=0) + 1 - grid.shape).clip(min=0).astype(int)
        if field.is_bounded:  # it ends just as ITK's do
            before, after = 0 * before, 0 * after
        covering = grid.sublattice((before + grid.shape + after).tolist(), -before)
        if covering.size > max(MAX_NODES, 2 * grid.size):
            return None
        parts.append((covering, np.pad(vectors, [(0, 0), *zip(before, after)], mode="edge")))
        longest = math.sqrt(grid.ndim) * max(vectors.max(), -vectors.min())
        hull = covering.padded(np.ceil(longest / grid.spacing).astype(int)).corners
        reached = np.vstack([hull, reached])
    return parts


def _sampled_parts(
    transform: Transform, fixed: Grid, moving: Grid, max_nodes: int | None
) -> Sequence[_Part]:
    tolerance = _TOLERANCE * moving.spacing.min() if max_nodes else np.inf
    affine, field = approximated(transform, fixed, max_nodes or MAX_NODES, tolerance)
    return [(field.grid, to_numpy(field.vectors)), affine]


def _itk_field(grid: Grid, vectors: np.ndarray, into: np.ndarray) -> Any:
    import SimpleITK as sitk

    ndim = len(into) - 1
    affine = spaces.lifted(grid.affine, ndim)
    if ndim > grid.ndim:  # one thick slice, so that points a little off the plane move too
        affine[2, 2] = grid.extent.max()
    itk_grid = Grid((*grid.shape, 1)[:ndim], into @ affine)
    # Turned in the order that ITK stores, which saves a copy.
    stored = vectors.T.reshape(-1, grid.ndim) @ into[:-1, : grid.ndim].T
    pixels = spaces.reverse_space(stored.reshape(*itk_grid.shape[::-1], ndim))
    return sitk.DisplacementFieldTransform(spaces.to_simpleitk(pixels, itk_grid))
