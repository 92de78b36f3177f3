"""A bare matrix. NiftyReg's, greedy's, FLIRT's and our own all look alike."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_reg.io.transforms import frames
from napari_reg.io.transforms.frames import Frame
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.io.transforms.text import numbers, read_text
from napari_reg.transforms import Affine, Transform

_DOUBT = "is a bare matrix, which states neither its axes nor its direction"
_MAX_BYTES = 100_000


def read(path: Path, ends: Ends) -> list[Reading]:
    raw, text = parse(path)
    tools = ["ras", "niftyreg", "greedy"]
    found = ends.physical(raw, tools, "NiftyReg or greedy, RAS", is_ras=True)
    if re.search(r"affineType:\s*niftyreg", text):  # as RNiftyReg notes
        return found
    return _with_others(found, raw, ends)


def read_array(matrix: np.ndarray, ends: Ends) -> list[Reading]:
    raw = _affine(matrix)
    return _with_others(ends.physical(raw, ["ras"], "RAS", is_ras=True), raw, ends)


def parse(path: Path) -> tuple[Affine, str]:
    """Return the matrix and the text, within `reading`."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError("too long for a matrix")
    text, rows = read_text(path), list[np.ndarray]()
    for line in re.sub(r"[#%].*", "", text).replace("−", "-").splitlines():
        line = re.sub(r"[\[\]()\"]|array", " ", line).strip(" \t,;|")
        cells = re.split(r"[\s;|]+", line)
        has_decimal_commas = len(cells) > 2 and not re.search(r"\.|,\s", line)
        line = re.sub(r"[,;|]", " ", line.replace(",", ".") if has_decimal_commas else line)
        is_title = not rows and re.search(r"[^\W\deE]", line)
        if line.strip() and not is_title:
            rows.append(numbers(line))
    matrix = np.array(rows)
    if len(matrix) < matrix.shape[1] and not text.rstrip(" ").endswith(("\n", "]")):
        raise EOFError(path)  # perhaps within a number
    return _affine(matrix), text


def write(matrix: np.ndarray, path: Path) -> None:
    np.savetxt(path, matrix + 0.0, fmt="%.17g", delimiter="," if path.suffix == ".csv" else " ")


def _affine(matrix: np.ndarray) -> Affine:
    if matrix.shape in ((2, 3), (3, 4)):
        matrix = np.vstack([matrix, np.eye(len(matrix) + 1)[-1]])
    try:
        return Affine(matrix)
    except ValueError as error:  # reported as a fault of the file
        raise ValueError("not an affine") from error


def _with_others(found: list[Reading], raw: Affine, ends: Ends) -> list[Reading]:
    def placed(frame: Frame) -> Callable[[], Transform]:
        return partial(ends.placed, raw, frame)

    found += [
        Reading(("matrix",), "the images' own x, y, z", placed(frames.world)),
        Reading(("lps", "itk"), "ITK's axes, LPS", placed(frames.lps)),
        Reading(("voxels",), "indices in array order", placed(frames.voxels)),
        Reading(("voxels+reversed",), "indices in reverse order", placed(frames.reversed_voxels)),
    ]
    if raw.ndim == 3:
        found.insert(1, Reading(("fsl",), "FSL", partial(ends.placed, raw.inverse(), frames.fsl)))
    return [replace(reading, doubt=_DOUBT) for reading in found]
