"""Transforms for other tools."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, matrices
from napari_reg.io import native, spaces
from napari_reg.io.files import MAX_BYTES, atomic, check_not_input
from napari_reg.io.images import write_image
from napari_reg.io.images.nifti import is_nifti, save
from napari_reg.io.transforms import arrays, bigwarp, fields, frames, matrix
from napari_reg.io.transforms.frames import End, Frame
from napari_reg.io.transforms.itk_writing import write_itk_transform
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import INVERSE, words_of
from napari_reg.transforms import Affine, Transform
from napari_reg.transforms.approximation import displacements

_NIFTI, _TEXT = (".nii.gz", ".nii"), (".txt", ".mat", ".csv")


def write_transform(
    transform: Transform,
    path: str | Path,
    fixed: Image | Grid | None = None,
    moving: Image | Grid | None = None,
    format: str | None = None,
    *,
    inverse: bool = False,
) -> Path:
    """Write a map from fixed world to moving world, in `format` or else as the suffix implies.

    Other tools' formats need the two images, except for an affine between medical volumes. With
    `inverse` the file is that of the opposite registration, in which `moving` stays as it is.
    """
    if not isinstance(transform, Transform):
        raise InputError("That is no transform; pass result.transform, or Affine(matrix).")
    path, ends, words = Path(path), Ends(End.of(fixed), End.of(moving)), words_of(format)
    name = "+".join(sorted(words - {INVERSE})) or _format_named(path)
    if name not in WRITTEN:
        raise InputError(f"The format {name!r} cannot be written; use {', '.join(WRITTEN)}.")
    kind = WRITTEN[name]
    if kind.suffixes and not path.name.lower().endswith(kind.suffixes):
        raise InputError(f"'{path.name}' does not suit {name}; use {', '.join(kind.suffixes)}.")
    check_not_input(path, ends.fixed.file, ends.moving.file)
    for end, unit in ((ends.fixed, transform.fixed_unit), (ends.moving, transform.moving_unit)):
        native.check_suits("The transform", transform, unit, end.known)
    units = {transform.fixed_unit, transform.moving_unit}
    is_medical = transform.ndim == 3 and units <= {"mm", None}
    if name not in ("napari-reg", "matrix") and not is_medical:
        _grids(ends)
    if inverse or INVERSE in words:
        transform, ends = transform.inverse(), ends.swapped()
    kind.write(transform, ends, path)
    return path


def _format_named(path: Path) -> str:
    if arrays.LEARN2REG_NAME.match(path.name) or path.suffix.lower() == ".npy":
        return "learn2reg"
    if path.suffix.lower() in (".txt", ".csv"):
        return "matrix" if path.suffix.lower() == ".txt" else "bigwarp"
    if path.name.lower().endswith(WRITTEN["itk"].suffixes):
        return "itk"
    if path.suffix.lower() not in (".npz", ""):
        raise InputError(
            f"Transforms are not written as '{path.suffix}'; use .h5, .nii.gz, .txt or .npz."
        )
    return "napari-reg"


def _grids(ends: Ends) -> tuple[Grid, Grid]:
    return ends.fixed.grid, ends.moving.grid


def _linear(transform: Transform, path: Path) -> np.ndarray:
    if not isinstance(transform, Affine):
        raise InputError(
            f"'{path.name}' can hold only a matrix, but this transform bends; "
            "write it as .h5, or as a field in .nii.gz."
        )
    return transform.matrix


def _write_itk(transform: Transform, ends: Ends, path: Path) -> None:
    suffix, is_field = path.suffix.lower(), path.name.lower().endswith(fields.SUFFIXES)
    if isinstance(transform, Affine) and not (is_field or ends.fixed.known or ends.moving.known):
        ends = Ends(*[End.unseen(3, "mm")] * 2)
    fixed, moving = spaces.in_one_dimension(*_grids(ends))
    if is_field:
        grid = fixed.coarsened(fixed.spacing_for(fields.MAX_NODES))
        vectors = _vectors(transform, grid, moving, frames.lps)
        write_image(Image(vectors, grid, is_rgb=False), path)
        return
    if suffix not in (".h5", ".hdf5"):
        _linear(transform, path)
    write_itk_transform(transform, fixed, moving, path, max_nodes=fields.MAX_NODES)


def _vectors(transform: Transform, grid: Grid, moving: Grid, frame: Frame) -> np.ndarray:
    """Return how far each pixel of `grid` moves within `frame`, as (*shape, 2 or 3)."""
    if (grid.unit == "px") != (moving.unit == "px"):  # single precision would lose the mm
        raise InputError(
            "A field cannot lead between pixels and mm; give both images a pixel size, "
            "or write the transform as .h5."
        )
    ndim = grid.ndim if grid.placement is None else 3
    before, after = (frame(End(own), ndim)[:, [*range(grid.ndim), -1]] for own in (grid, moving))
    shifts = np.moveaxis(displacements(transform, grid), 0, -1)
    vectors = shifts @ after[:-1, :-1].T.astype(np.float32)
    if not np.array_equal(before, after):
        vectors += matrices.apply(after - before, grid.points())
    return vectors


def _write_matrix(transform: Transform, ends: Ends, path: Path, frame: Frame, ndim: int) -> None:
    from_fixed, from_moving = ends.matrices(frame, ndim)
    own = from_moving @ spaces.lifted(_linear(transform, path), ndim) @ np.linalg.inv(from_fixed)
    with atomic(path) as draft:
        matrix.write(np.linalg.inv(own) if frame is frames.fsl else own, draft)


def _write_niftyreg(transform: Transform, ends: Ends, path: Path) -> None:
    if not is_nifti(path):
        return _write_matrix(transform, ends, path, frames.ras, 3)
    fixed, moving = (End(grid).grid_in(transform.ndim) for grid in _whole(ends))
    nodes = matrices.apply(frames.ras(End(fixed), fixed.ndim), fixed.points())
    positions = (_vectors(transform, fixed, moving, frames.ras) + nodes).astype(np.float32)
    stored = spaces.itk_pixels(positions, fixed)
    stored = stored.reshape(*(*stored.shape[:-1], 1)[:3], 1, -1)
    with atomic(path) as draft:
        _write_nifti(stored, spaces.nifti_affine(fixed), draft, "vector", fields.NIFTYREG)


def _write_learn2reg(transform: Transform, ends: Ends, path: Path) -> None:
    fixed, moving = _whole(ends)
    field = arrays.voxel_field(transform, fixed, moving).reshape(*(*fixed.shape, 1)[:3], -1)
    with atomic(path) as draft:
        if is_nifti(path):
            affine = spaces.nifti_affine(fixed) if fixed.frame == "ras" else np.eye(4)
            _write_nifti(field, affine, draft)
        else:
            with draft.open("wb") as file:
                (np.save if path.suffix.lower() == ".npy" else np.savez)(file, field)


def _whole(ends: Ends) -> tuple[Grid, Grid]:
    """Return the grids, for a format that has a vector for every fixed pixel."""
    fixed, moving = _grids(ends)
    if 4 * fixed.ndim * fixed.size > MAX_BYTES:
        raise InputError(
            f"A vector for every pixel would take over {MAX_BYTES / 2**30:g} GiB; "
            "write the transform as .h5."
        )
    return fixed, moving


def _write_nifti(
    values: np.ndarray, affine: np.ndarray, path: Path, intent: str = "none", name: str = ""
) -> None:
    import nibabel

    file = nibabel.Nifti1Image(values, affine)
    file.header.set_intent(intent, name=name)
    save(file, path)


class Writer(NamedTuple):
    suffixes: tuple[str, ...]
    write: Callable[[Transform, Ends, Path], object]


def _matrix_writer(frame: Frame, ndim: int | None = None) -> Writer:
    return Writer(_TEXT, lambda t, ends, path: _write_matrix(t, ends, path, frame, ndim or t.ndim))


WRITTEN = {
    "napari-reg": Writer((), lambda transform, _, path: native.write_transform(transform, path)),
    "itk": Writer((".h5", ".hdf5", ".tfm", ".txt", ".mat", *_NIFTI, ".nrrd", ".mha"), _write_itk),
    "matrix": _matrix_writer(frames.world),
    "niftyreg": Writer((".txt", *_NIFTI), _write_niftyreg),
    "greedy": _matrix_writer(frames.ras),
    "fsl": _matrix_writer(frames.fsl, 3),
    "learn2reg": Writer((*_NIFTI, ".npz", ".npy"), _write_learn2reg),
    "bigwarp": Writer((".csv",), lambda t, ends, path: bigwarp.write(t, *_grids(ends), path)),
}
