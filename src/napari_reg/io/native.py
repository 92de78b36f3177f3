"""Our own transform format: a NumPy archive of a JSON header and the arrays that it names."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Unit
from napari_reg.geometry.image import to_numpy
from napari_reg.io.files import atomic, check_version, open_archive, reading
from napari_reg.transforms import (
    Affine,
    Chain,
    DisplacementField,
    Inverse,
    SplineField,
    ThinPlateSpline,
    Transform,
    VelocityField,
)

FILE_NAME = "transform.npz"
_FORMAT, _VERSION = "napari-reg transform", 1
_FIELDS = {"spline": SplineField, "displacement": DisplacementField, "velocity": VelocityField}
_OPTIONS = ("is_bounded", "kernel")


def write_transform(transform: Transform, path: str | Path) -> Path:
    """Write a transform so that `read_transform` gives exactly it back."""
    arrays: dict[str, Any] = {}
    header = {"format": _FORMAT, "format_version": _VERSION}
    text = json.dumps(header | {"transform": _to_json(transform, arrays)})
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)
    return Path(path)


def read_transform(path: Path, fixed: Grid | None = None, moving: Grid | None = None) -> Transform:
    """Read what `write_transform` wrote. It must suit any grid that is given."""
    with reading(path, "a napari-reg transform"), open_archive(path) as arrays:
        header = json.loads(arrays["header"].tobytes())
        check_version(path, header, _FORMAT, _VERSION)
        transform = _from_json(header["transform"], arrays)
    for unit, grid in ((transform.fixed_unit, fixed), (transform.moving_unit, moving)):
        check_suits(f"'{path}'", transform, unit, grid)
    return transform


def check_suits(name: str, transform: Transform, unit: Unit | None, grid: Grid | None) -> None:
    if grid and (grid.ndim != transform.ndim or unit not in (None, grid.unit)):
        raise InputError(
            f"{name} is {transform.ndim}D in {unit or 'any unit'} but its image "
            f"{grid.ndim}D in {grid.unit}; choose a transform made for this pair."
        )


def transform_file(path: str | Path) -> Path:
    """Return `path`, or the transform inside it if it is a result folder."""
    return Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)


def _to_json(transform: Transform, arrays: dict[str, Any]) -> dict[str, Any]:
    """Describe a transform for JSON. Fields' vectors are added to `arrays`, under new names."""
    own: dict[str, Any]
    match transform:
        case Affine(matrix=matrix):
            own = {"kind": "affine", "matrix": matrix.tolist()}
        case ThinPlateSpline(fixed=fixed, moving=moving, smoothing=smoothing):
            own = {"kind": "thin-plate", "fixed": fixed.tolist(), "moving": moving.tolist()}
            own |= {"smoothing": float(smoothing), "flat_kernel": transform.flat_kernel}
        case DisplacementField() | VelocityField():
            kind = next(name for name, field in _FIELDS.items() if isinstance(transform, field))
            name = f"vectors_{len(arrays)}"
            arrays[name] = to_numpy(transform.vectors)
            own = {"kind": kind, "grid": grid_to_json(transform.grid), "vectors": name}
            own |= {key: getattr(transform, key) for key in _OPTIONS if hasattr(transform, key)}
        case Chain(links=links):
            own = {"kind": "chain", "links": [_to_json(link, arrays) for link in links]}
        case Inverse(forward=forward):
            own = {"kind": "inverse", "forward": _to_json(forward, arrays)}
        case _:
            raise InputError(
                f"A {type(transform).__name__} cannot be saved; sample it as a DisplacementField."
            )
    return own | {"fixed_unit": transform.fixed_unit, "moving_unit": transform.moving_unit}


def _from_json(stored: Mapping[str, Any], arrays: Mapping[str, Any]) -> Transform:
    """Rebuild a transform from what `_to_json` gave."""
    transform: Transform
    match stored["kind"]:
        case "affine":
            transform = Affine(stored["matrix"])
        case "thin-plate":
            points, is_flat = (stored["fixed"], stored["moving"]), stored.get("flat_kernel", False)
            transform = ThinPlateSpline(*points, stored["smoothing"], is_flat)
        case "chain":
            transform = Chain(tuple(_from_json(link, arrays) for link in stored["links"]))
        case "inverse":
            transform = Inverse(_from_json(stored["forward"], arrays))
        case kind:
            options = {key: stored[key] for key in _OPTIONS if key in stored}
            grid = grid_from_json(stored["grid"])
            transform = _FIELDS[kind](grid, arrays[stored["vectors"]], **options)
    return transform.with_units(stored["fixed_unit"], stored["moving_unit"])


def grid_to_json(grid: Grid) -> dict[str, Any]:
    return {
        "shape": list(grid.shape),
        "affine": grid.affine.tolist(),
        "unit": grid.unit,
        "frame": grid.frame,
        "placement": None if grid.placement is None else grid.placement.tolist(),
    }


def grid_from_json(stored: Mapping[str, Any]) -> Grid:
    return Grid(*(stored[name] for name in ("shape", "affine", "unit", "frame", "placement")))
