"""ITK's transform files, which ANTs and 3D Slicer write too: text, HDF5 and MATLAB.

SimpleITK's own reader trusts the sizes in a damaged file, and keeps only the first of a list. So
the numbers are read here, and it is asked only what they mean.
"""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, matrices
from napari_reg.io.files import check_size
from napari_reg.io.images.hdf5 import check_heaps
from napari_reg.io.result_folder import ITK_TRANSFORM
from napari_reg.io.transforms.building import as_vectors, finite, in_turn
from napari_reg.io.transforms.frames import End
from napari_reg.io.transforms.itk_writing import SIGNATURE
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.io.transforms.text import numbers, read_text
from napari_reg.transforms import Affine, DisplacementField, SplineField, ThinPlateSpline, Transform

HDF5 = b"\x89HDF"

_ANY_SIZE = ("Affine", "Translation", "Scale")
_ONE_SIZE = (
    *("Euler2D", "Euler3D", "Similarity2D", "Similarity3D", "Versor", "VersorRigid3D"),
    *("ScaleVersor3D", "ScaleSkewVersor3D", "ComposeScaleSkewVersor3D"),
)
_SAME_AS = {"MatrixOffset": "Affine", "Rigid3D": "Affine", "Rigid2D": "Euler2D"}
_NAME = re.compile(r"(Inverse)?(\w+?)Transform(?:Base)?_(?:double|float)_([23])_\3(?:_(\d))?")


class Record(NamedTuple):
    name: str
    parameters: np.ndarray
    fixed: np.ndarray


def read(path: Path, ends: Ends) -> list[Reading]:
    records, note = _records(path)
    if len(records) > 1 and not records[0].name.startswith("Composite"):
        doubt = f"holds {len(records)} separate transforms"
        return [
            replace(own, formats=tuple(f"{name}+{number}" for name in own.formats), doubt=doubt)
            for number, record in enumerate(records, start=1)
            for own in ends.physical(_transform(path, record), ["itk"], f"Number {number},")
        ]
    raw = _composed(path, records)
    is_ours = bool(note) or path.name == ITK_TRANSFORM
    if stated := re.search(r"images in (px|um|mm) and (px|um|mm)", note):
        ends = _as_stated(path, ends, raw.ndim, stated.groups())
    # A field that comes first lies on the fixed image, unless we padded it.
    is_on_fixed = records[-1].name.startswith("DisplacementField") and not is_ours
    on_fixed = _lattice_of(records[-1], raw.ndim) if is_on_fixed else None
    ours, *others = ends.physical(raw, ["itk"], "ITK", lattice=on_fixed)
    return [ours, *(replace(own, is_likely=own.is_likely and not is_ours) for own in others)]


def read_raw(path: Path) -> Transform:
    """Return the transform in ITK's own space."""
    return _composed(path, _records(path)[0])


def linear(kind: str, ndim: int, parameters: np.ndarray, fixed: np.ndarray) -> Affine:
    """Return the matrix of the ITK transform whose class is `kind` + "Transform"."""
    import SimpleITK as sitk

    made = getattr(sitk, f"{kind}Transform")(*[ndim] * (kind in _ANY_SIZE))
    counts = (len(made.GetFixedParameters()), 3) if kind == "Euler3D" else ()
    if len(parameters) != len(made.GetParameters()) or (
        len(fixed) not in (counts or (len(made.GetFixedParameters()),))
    ):
        raise ValueError("the wrong number of parameters")
    made.SetFixedParameters(fixed.tolist())
    made.SetParameters(parameters.tolist())
    origin, *tips = (made.TransformPoint(own) for own in np.eye(ndim + 1, ndim, -1).tolist())
    return Affine(matrices.homogeneous(np.subtract(tips, origin).T, origin))


def lattice(
    size: np.ndarray, origin: np.ndarray, spacing: np.ndarray, direction: np.ndarray
) -> Grid:
    return Grid(tuple(map(int, size)), matrices.homogeneous(direction * spacing, origin))


def b_spline(grid: Grid, parameters: np.ndarray, order: int) -> DisplacementField:
    vectors = as_vectors(np.moveaxis(parameters.reshape(-1, *grid.shape[::-1]).T, -1, 0))
    if order == 1:
        return DisplacementField(grid, vectors, is_bounded=True)
    return SplineField(grid, vectors, True, ("quadratic", "cubic")[(2, 3).index(order)])


def _as_stated(path: Path, ends: Ends, ndim: int, units: tuple[Any, ...]) -> Ends:
    """Hold the images to the units that a file of ours names, or let those stand in for them."""
    given = ends.fixed.unit, ends.moving.unit
    if any(own and (own == "px") != (unit == "px") for own, unit in zip(given, units)):
        raise InputError(
            f"'{path.name}' was made for images in {' and '.join(units)}, but these are in "
            f"{' and '.join(filter(None, given))}; give those that were registered."
        )
    if any(given) or "mm" in units:
        return ends
    return Ends(*(End.unseen(ndim, unit) for unit in units))


def _lattice_of(record: Record, ndim: int) -> Grid:
    stated = record.fixed.reshape(3 + ndim, ndim)
    return lattice(stated[0], stated[1], stated[2], stated[3:])


def _composed(path: Path, records: list[Record]) -> Transform:
    links = [record for record in records if not record.name.startswith("Composite")]
    return in_turn(_transform(path, record) for record in reversed(links))


def _transform(path: Path, record: Record) -> Transform:
    is_inverse, kind, size, order = _NAME.fullmatch(record.name).groups()  # type: ignore[union-attr]
    kind, ndim = _SAME_AS.get(kind, kind), int(size)
    made: Transform
    if kind == "Identity":
        made = Affine.identity(ndim)
    elif kind in _ANY_SIZE + _ONE_SIZE:
        made = linear(kind, ndim, record.parameters, record.fixed)
    elif kind.endswith(("DisplacementField", "BSpline", "BSplineDeformable")):
        grid = _lattice_of(record, ndim)
        if kind.endswith("Field"):
            vectors = as_vectors(record.parameters.reshape(*grid.shape[::-1], ndim).T)
            made = DisplacementField(grid, vectors, is_bounded=True)
        else:
            made = b_spline(grid, record.parameters, int(order or 3))
    elif (kind, ndim) == ("ThinPlateSplineKernel", 3):
        made = ThinPlateSpline(record.parameters.reshape(-1, 3), record.fixed.reshape(-1, 3))
    else:
        raise InputError(
            f"'{path.name}' holds ITK's {kind}Transform, which cannot be read; "
            "export it as a displacement field."
        )
    return made.inverse() if is_inverse else made


def _records(path: Path) -> tuple[list[Record], str]:
    """Return a file's transforms in their order, and our note if we wrote it."""
    with path.open("rb") as file:
        start = file.read(20)
    if start.startswith(HDF5):
        return _hdf5_records(path)
    if b"\0" in start:
        from scipy.io import loadmat

        (name, parameters), (_, fixed) = loadmat(path, appendmat=False).items()
        return [Record(name, finite(parameters).ravel(), finite(fixed).ravel())], ""
    text, records = read_text(path), []
    for block in re.split(r"(?m)^\s*Transform\s*:", text)[1:]:
        name = block.split()[0]
        stated = dict(re.findall(r"(?m)^[ \t]*(\w*Parameters)[ \t]*:(.*)", block))
        keys = () if name.startswith("Composite") else ("Parameters", "FixedParameters")
        values = [numbers(stated[key]) for key in keys] or [np.empty(0)] * 2
        records.append(Record(name, *values))
    if text.count("#Transform") > len(records):
        raise EOFError(path)
    return records, text.partition(SIGNATURE)[2][:40]


def _hdf5_records(path: Path) -> tuple[list[Record], str]:
    import h5py

    def values(group: h5py.Group, name: str) -> np.ndarray:
        # Older ITK misspelt the names.
        stored = group.get(f"Transform{name}", group.get(f"Tranform{name}"))
        if stored is None:
            return np.empty(0)
        check_size(path, stored.shape, stored.dtype.itemsize)
        if stored.external or stored.is_virtual:
            raise ValueError("the numbers lie in another file")
        return finite(stored[()])

    check_heaps(path)
    with h5py.File(path, "r", locking=False) as file:
        if "TransformGroup" not in file:
            raise ValueError("not ITK's")
        groups = [file[f"TransformGroup/{n}"] for n in range(len(file["TransformGroup"]))]
        records = [
            Record(
                _hdf5_name(path, group["TransformType"]),
                values(group, "Parameters"),
                values(group, "FixedParameters"),
            )
            for group in groups
        ]
        return records, str(file.attrs.get(SIGNATURE, ""))


def _hdf5_name(path: Path, stored: Any) -> str:
    """HDF5 sets aside whatever length a string claims, up to 4 GiB."""
    offset = stored.id.get_offset() if stored.dtype.kind == "O" else None
    if offset and np.fromfile(path, "<u4", 1, offset=offset)[0] > 1000:
        raise ValueError("too long for a name")
    return stored[0].decode()
