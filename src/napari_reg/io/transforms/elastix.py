"""elastix's TransformParameters files, in its own syntax or in TOML."""

from __future__ import annotations

import re
import tomllib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid
from napari_reg.io.transforms import fields, frames, itk
from napari_reg.io.transforms.building import finite
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.io.transforms.text import companion, numbers, read_text
from napari_reg.transforms import Affine, DisplacementField, ThinPlateSpline, Transform
from napari_reg.transforms.approximation import displacements

Settings = dict[str, list[Any]]

_MAX_STAGES = 50
_ENTRY = re.compile(r'//.*|\((\w+)((?:"[^"\n]*"|[^"()\n])*+)\)|(\S)')
_LINEAR = {"Translation": "Translation", "Affine": "Affine", "Euler": "Euler{}D"}
_LINEAR["Similarity"] = "Similarity{}D"


def read(path: Path, ends: Ends) -> list[Reading]:
    settings = _settings(path)
    raw = _with_initial(path, settings, _MAX_STAGES)
    if not _is_true(settings, "UseDirectionCosines", default=True):
        return [Reading(("elastix",), "elastix", partial(ends.placed, raw, frames.undirected))]
    lattice = _grid(settings, "") if "Size" in settings else None
    return ends.physical(raw, ["elastix"], "elastix", lattice=lattice)


def _settings(path: Path) -> Settings:
    text = read_text(path)
    if re.search(r"(?m)^Transform\s*=", text):
        stored = tomllib.loads(text).items()
        return {key: value if isinstance(value, list) else [value] for key, value in stored}
    settings = {}
    for key, values, stray in _ENTRY.findall(text):
        if stray:
            raise ValueError("text outside the brackets")
        if key:
            settings[key] = re.findall(r'"([^"]*)"', values) if '"' in values else values.split()
    return settings


def _is_true(settings: Settings, key: str, *, default: bool = False) -> bool:
    return bool(("false", "true").index(str(settings.get(key, [default])[0]).lower()))


def _with_initial(path: Path, settings: Settings, stages_left: int) -> Transform:
    own = _own_transform(path, settings)
    keys = ("InitialTransformParameterFileName", "InitialTransformParametersFileName")
    stated = next((settings[key][0] for key in keys if key in settings), "NoInitialTransform")
    if stated == "NoInitialTransform":
        return own
    if not stages_left:
        raise InputError(
            f"The initial transforms of '{path.name}' go round in a circle; mend them."
        )
    # The stages of one run share a folder. A copy's stated path leads to the run it came from.
    stage = re.search(r"\.(\d+)\.\w+$", path.name)
    is_same_run = stage and stated.endswith(f".{int(stage[1]) - 1}{path.suffix}")
    earlier = companion(path, stated, is_beside=bool(is_same_run))
    initial = _with_initial(earlier, _settings(earlier), stages_left - 1)
    if ("Compose", "Add").index(settings.get("HowToCombineTransforms", ["Compose"])[0]) == 0:
        return own @ initial
    if isinstance(own, Affine) and isinstance(initial, Affine):
        return Affine(own.matrix + initial.matrix - np.eye(own.ndim + 1))
    grid = _grid(settings, "")
    grid = grid.coarsened(grid.spacing_for(fields.MAX_NODES))
    return DisplacementField(grid, displacements(own, grid) + displacements(initial, grid))


def _own_transform(path: Path, settings: Settings) -> Transform:
    kind = settings["Transform"][0].removesuffix("Transform")
    if kind == "File":
        return itk.read_raw(companion(path, settings["TransformFileName"][0]))
    if kind == "DeformationField":
        return fields.read_itk(companion(path, settings["DeformationFieldFileName"][0]))
    ndim = int(settings["FixedImageDimension"][0])
    if kind in _LINEAR:
        if "ITKTransformParameters" in settings:
            parameters = numbers(settings["ITKTransformParameters"])
            centre = numbers(settings.get("ITKTransformFixedParameters", []))
        else:
            parameters = _parameters(path, settings)
            centre = numbers([] if kind == "Translation" else settings["CenterOfRotationPoint"])
            if (kind, ndim) == ("Euler", 3):
                centre = np.append(centre, _is_true(settings, "ComputeZYX"))
        return itk.linear(_LINEAR[kind].format(ndim), ndim, parameters, centre)
    if kind in ("BSpline", "RecursiveBSpline") and not _is_true(settings, "UseCyclicTransform"):
        order = int(settings.get("BSplineTransformSplineOrder", [3])[0])
        return itk.b_spline(_grid(settings, "Grid"), _parameters(path, settings), order)
    if (
        kind == "SplineKernel"
        and settings["SplineKernelType"] == ["ThinPlateSpline"]
        and not float(settings.get("SplineRelaxationFactor", [0])[0])
    ):
        points = numbers(settings["FixedImageLandmarks"]), _parameters(path, settings)
        return ThinPlateSpline(points[0].reshape(-1, ndim), points[1].reshape(-1, ndim))
    raise InputError(
        f"'{path.name}' holds a kind of {kind[:40]}Transform that cannot be read; "
        "make a displacement field of it with 'transformix -def all'."
    )


def _parameters(path: Path, settings: Settings) -> np.ndarray:
    stated, count = settings["TransformParameters"], int(settings["NumberOfParameters"][0])
    if _is_true(settings, "UseBinaryFormatForTransformationParameters"):
        return finite(np.fromfile(companion(path, stated[0], is_beside=True))).reshape(count)
    return numbers(stated).reshape(count)


def _grid(settings: Settings, prefix: str) -> Grid:
    size, origin, spacing = (numbers(settings[prefix + k]) for k in ("Size", "Origin", "Spacing"))
    ndim = len(size)
    by_columns = numbers(settings.get(f"{prefix}Direction", np.eye(ndim).ravel()))
    grid = itk.lattice(size, origin, spacing, by_columns.reshape(ndim, ndim).T)
    return grid.sublattice(grid.shape, numbers(settings.get(f"{prefix}Index", [0] * ndim)))
