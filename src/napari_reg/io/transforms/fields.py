"""Deformations saved as images: ITK's and ANTs', NiftyReg's and FSL's."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_reg.deferred import Tensor
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, matrices
from napari_reg.io import spaces
from napari_reg.io.images import read_image
from napari_reg.io.images.itk import header_of
from napari_reg.io.images.nifti import is_nifti, opened
from napari_reg.io.transforms import arrays, frames, itk
from napari_reg.io.transforms.arrays import Vectors, read_nifti
from napari_reg.io.transforms.building import as_vectors, from_positions
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.transforms import DisplacementField, SplineField, Transform

SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
MAX_NODES = 2**25
NIFTYREG = "NREG_TRANS"

_RAS_VECTORS, _LPS_VECTORS, _FNIRT_FIELD, _FNIRT_SPLINES = 1006, 1007, 2006, (2007, 2008, 2009)
_POSITIONS, _DISPLACEMENTS, _CUBIC_GRID, _LINEAR_GRID = 0, 1, 2, 6  # NiftyReg's kinds
_ANTS_NAME = re.compile(r"(.*)1(?:Inverse)?Warp(\.nii(?:\.gz)?)")


class AntsRun(NamedTuple):
    warp: Path
    affine: Path
    inverse_warp: Path


def read(path: Path, ends: Ends) -> list[Reading]:
    if not is_nifti(path):
        return _itk_readings(path, read_itk(path), ends)
    stored = read_nifti(path)
    intent, shape = int(stored.header["intent_code"]), stored.values.shape
    if stored.header.get_intent()[2] == NIFTYREG:
        return ends.physical(_niftyreg(path, stored), ["niftyreg"], "NiftyReg", is_ras=True)
    if intent in _FNIRT_SPLINES:
        raise InputError(
            f"'{path.name}' holds FNIRT's spline coefficients, which cannot be read; make a field "
            "of it with 'fnirtfileutils --in FILE --ref FIXED --out FIELD --withaff'."
        )
    if not any(size in (2, 3) for size in shape) or len(shape) < 3:
        raise arrays.no_field(path)
    if len(shape) == 5 and intent in (_RAS_VECTORS, _LPS_VECTORS):
        return _itk_readings(path, _itk_nifti(stored), ends)
    fnirt = _fnirt_readings(stored, ends) if shape[3:] == (3,) else []
    if fnirt and intent == _FNIRT_FIELD:
        return fnirt
    # With no intent, the header may be the fixed image's or mean nothing.
    found = arrays.readings(path, stored.values, ends)
    if not found:
        raise arrays.misfit(path, stored.values, ends.fixed.grid.shape)
    return found + [replace(own, is_likely=False, is_plausible=own.is_likely) for own in fnirt]


def read_itk(path: Path) -> DisplacementField:
    """Return the field in ITK's own space."""
    if is_nifti(path):
        return _itk_nifti(read_nifti(path))
    image = read_image(path)
    grid, pixels = spaces.itk_grid(image.grid), spaces.itk_pixels(image.data[...], image.grid)
    if image.channels != grid.ndim or image.dtype.kind != "f":
        raise arrays.no_field(path)
    return DisplacementField(grid, as_vectors(np.moveaxis(pixels, -1, 0)), is_bounded=True)


def ants_run(warp: Path) -> AntsRun | None:
    """Return the files that ANTs writes together, if `warp` is named as one of its two fields."""
    if not (named := _ANTS_NAME.fullmatch(warp.name)):
        return None
    endings = f"1Warp{named[2]}", "0GenericAffine.mat", f"1InverseWarp{named[2]}"
    return AntsRun(*(warp.with_name(named[1] + ending) for ending in endings))


def holds_field(path: Path) -> bool:
    """Say from its header whether an image file is a deformation rather than a picture."""
    if is_nifti(path):
        with opened(path) as file:
            intent, shape = int(file.header["intent_code"]), file.shape
        is_vectors = shape[3:] in ((3,), (1, 3), (1, 2)) or shape[2:] == (1, 2)
        is_marked = intent in (_RAS_VECTORS, _FNIRT_FIELD, *_FNIRT_SPLINES)
        is_real = file.get_data_dtype().kind == "f"
        return is_marked or bool(arrays.LEARN2REG_NAME.match(path.name)) or (is_vectors and is_real)
    import SimpleITK as sitk

    header = header_of(path)
    is_real = header.GetPixelID() in (sitk.sitkVectorFloat32, sitk.sitkVectorFloat64)
    return is_real and header.GetNumberOfComponents() == header.GetDimension()


def _field(stored: Vectors, affine: np.ndarray) -> tuple[Grid, Tensor]:
    """Return the grid and the vectors of values shaped (x, y, z, [1,] 2 or 3)."""
    ndim = stored.values.shape[-1]
    shape, kept = stored.values.shape[:ndim], [*range(ndim), 3]
    vectors = as_vectors(np.moveaxis(stored.values.reshape(*shape, ndim), -1, 0))
    return Grid(shape, affine[np.ix_(kept, kept)]), vectors


def _itk_nifti(stored: Vectors) -> DisplacementField:
    grid, vectors = _field(stored, spaces.RAS_TO_LPS @ stored.affine)
    if stored.header["intent_code"] == _RAS_VECTORS:
        vectors[:2] *= -1
    return DisplacementField(grid, vectors, is_bounded=True)


def _itk_readings(path: Path, field: DisplacementField, ends: Ends) -> list[Reading]:
    found = ends.physical(field, ["itk", "greedy"], "ITK field", lattice=field.grid)
    if (run := ants_run(path)) and (beside := run.affine).is_file():
        affine = itk.read_raw(beside)
        whole: Transform = affine @ field if path == run.warp else field @ affine.inverse()
        found += [
            replace(own, formats=tuple(f"{name}+affine" for name in own.formats), is_likely=False)
            for own in ends.physical(whole, ["itk"], f"ANTs field with {beside.name},")
        ]
    return found


def _niftyreg(path: Path, stored: Vectors) -> DisplacementField:
    kind, field = stored.header["intent_p1"], _field(stored, stored.affine)
    if kind == _DISPLACEMENTS:
        return DisplacementField(*field)
    if kind in (_POSITIONS, _LINEAR_GRID, _CUBIC_GRID):
        return from_positions((SplineField if kind == _CUBIC_GRID else DisplacementField)(*field))
    raise InputError(
        f"'{path.name}' holds NiftyReg's velocities, which cannot be read; "
        "make a field of it with 'reg_transform -ref FIXED -def FILE FIELD.nii.gz'."
    )


def _fnirt_readings(stored: Vectors, ends: Ends) -> list[Reading]:
    """FNIRT writes displacements, but convertwarp can write positions under the same header."""
    lattice = frames.fsl_lattice(stored.values.shape, stored.affine)

    def placed(is_positions: bool) -> Transform:
        field = DisplacementField(*_field(stored, lattice))
        return ends.placed(from_positions(field) if is_positions else field, frames.fsl)

    few = stored.values[::4, ::4, ::4].astype(float)
    nodes = matrices.apply(lattice, 4 * np.moveaxis(np.indices(few.shape[:3]), 0, -1))
    may_be_positions = (few - nodes).std(axis=(0, 1, 2)).sum() < few.std(axis=(0, 1, 2)).sum()
    doubt = "does not say whether it holds displacements or positions"
    return [
        Reading(("fsl",), "FNIRT, relative", partial(placed, False), doubt=doubt),
        Reading(("fsl+positions",), "FNIRT, absolute", partial(placed, True), may_be_positions),
    ]
