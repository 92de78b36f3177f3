"""The MINC tools' xfm, which leads from its source (moving) to its target (fixed)."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.geometry import Grid
from napari_reg.io.files import check_size, reading
from napari_reg.io.transforms import frames
from napari_reg.io.transforms.building import as_vectors, in_turn
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.io.transforms.text import companion, numbers, read_text
from napari_reg.transforms import Affine, SplineField, ThinPlateSpline, Transform

SIGNATURE = "MNI Transform File"


def read(path: Path, ends: Ends) -> list[Reading]:
    text = re.sub(r"[%#].*", "", read_text(path).partition(SIGNATURE)[2])
    *statements, rest = text.split(";")
    if rest.strip():
        raise EOFError(path)
    blocks: list[dict[str, str]] = []
    for statement in statements:
        key, value = (part.strip() for part in statement.split("=", 1))
        if key == "Transform_Type":
            blocks.append({})
        blocks[-1][key] = value
    raw = in_turn(_step(path, block) for block in blocks).inverse()
    return [Reading(("mni",), "MNI", partial(ends.placed, raw, frames.ras))]


def _step(path: Path, block: dict[str, str]) -> Transform:
    step: Transform
    match block.pop("Transform_Type"):
        case "Linear":
            rows = numbers(block.pop("Linear_Transform")).reshape(3, 4)
            step = Affine(np.vstack([rows, [0, 0, 0, 1]]))
        case "Grid_Transform":
            step = _grid_transform(companion(path, block.pop("Displacement_Volume").strip('"')))
        case "Thin_Plate_Spline_Transform" if block.pop("Number_Dimensions") == "3":
            points, weights = (numbers(block.pop(key)) for key in ("Points", "Displacements"))
            step = _thin_plate(points.reshape(-1, 3), weights.reshape(-1, 3))
        case kind:
            raise ValueError(f"{kind} is unknown")
    is_inverted = ("False", "True").index(block.pop("Invert_Flag", "False"))
    if block:
        raise ValueError(f"{min(block)} is unknown")
    return step.inverse() if is_inverted else step


def _thin_plate(points: np.ndarray, weights: np.ndarray) -> ThinPlateSpline:
    """The weights are those of each point's distance, then of 1, x, y and z."""
    from scipy.spatial.distance import cdist

    ThinPlateSpline(points, points)  # refuses too many, before their distances fill the memory
    terms = np.hstack([cdist(points, points), np.ones((len(points), 1)), points])
    return ThinPlateSpline(points, terms @ weights)


def _grid_transform(path: Path) -> SplineField:
    import nibabel

    with reading(path, "a MINC displacement"):
        stored: Any = nibabel.load(path)
        check_size(path, stored.shape, 8)
        axis = stored.dataobj.minc_file._dim_names.index("vector_dimension")
        vectors = as_vectors(np.moveaxis(stored.get_fdata(), axis, 0))
        return SplineField(Grid(vectors.shape[1:], stored.affine), vectors, kernel="catmull-rom")
