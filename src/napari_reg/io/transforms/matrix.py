"""A bare matrix. NiftyReg's, greedy's, FLIRT's and our own all look alike."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_reg.errors import InputError
from napari_reg.io.tables import is_number
from napari_reg.io.transforms import frames
from napari_reg.io.transforms.frames import Frame
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.io.transforms.text import numbers, read_text
from napari_reg.transforms import Affine, Transform

_DOUBT = "is a bare matrix, which states neither its axes nor its direction"
_MAX_BYTES = 100_000
_SHORT = ((2, 3), (3, 4))
_PANDAS_HEADER = re.compile(r"(,)?0,1,2(,3)?\n(?=.*\.)")


def read(path: Path, ends: Ends) -> list[Reading]:
    raw, text = parse(path)
    tools = ["ras", "niftyreg", "greedy"]
    found = ends.physical(raw, tools, "NiftyReg or greedy, RAS", is_ras=True)
    if re.search(r"affineType:\s*niftyreg", text):  # as RNiftyReg notes
        return found
    return _with_others(found, raw, ends)


def read_array(path: Path, matrix: np.ndarray, ends: Ends) -> list[Reading]:
    raw = _affine(path, matrix)
    return _with_others(ends.physical(raw, ["ras"], "RAS", is_ras=True), raw, ends)


def parse(path: Path) -> tuple[Affine, str]:
    """Return the matrix and the text, within `reading`."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError("too long for a matrix")
    text, rows = read_text(path), list[np.ndarray]()
    for number, cells in _rows(text):
        wrong = [cell for cell in cells if not is_number(cell)]
        if wrong and (rows or 0 < 2 * len(wrong) < len(cells) <= 4):
            raise InputError(
                f"Line {number} of '{path}' has {wrong[0][:40]!r}; give a plain number."
            )
        if rows and cells and len(cells) != len(rows[0]):
            raise InputError(
                f"Line {number} of '{path}' has {len(cells)} numbers, and the first row "
                f"{len(rows[0])}; complete the matrix, with no thousands marks."
            )
        if cells and not wrong:  # else it is a title
            rows.append(numbers(cells))
    matrix = np.array(rows)
    if matrix.shape in _SHORT and not text.rstrip(" ").endswith(("\n", "]")):
        raise InputError(f"'{path}' may be cut short; if it is whole, add the last row 0 ... 0 1.")
    return _affine(path, matrix), text


def write(matrix: np.ndarray, path: Path) -> None:
    np.savetxt(path, matrix + 0.0, fmt="%.17g", delimiter="," if path.suffix == ".csv" else " ")


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each row's line, and its cells, without pandas' numbering."""
    numbered = _PANDAS_HEADER.match(text)
    for number, line in enumerate(text.splitlines()[bool(numbered) :], start=1 + bool(numbered)):
        for row in re.split(r"\]\s*,\s*\[|;", line) if "[" in line else [line]:  # JSON or MATLAB
            yield number, _cells(row)[bool(numbered and numbered[1]) :]


def _cells(line: str) -> list[str]:
    """Split a row as programs, NumPy and spreadsheets write it."""
    line = re.sub(r"[#%].*|array\(|\]\)|[\[\]\"]", " ", line).replace("−", "-").strip(" \t,;|")
    has_decimal_commas = len(re.split(r"[\s;|]+", line)) > 2 and not re.search(r"\.|,\s", line)
    return re.sub(r"[,;|]", " ", line.replace(",", ".") if has_decimal_commas else line).split()


def _affine(path: Path, matrix: np.ndarray) -> Affine:
    last = np.eye(matrix.shape[1])[-1]
    if matrix.shape in _SHORT:
        matrix = np.vstack([matrix, last])
    if matrix.shape in ((3, 3), (4, 4)) and not np.allclose(matrix[-1], last):
        is_transposed = np.allclose(matrix[:, -1], last)
        fix = "transpose it" if is_transposed else "save a perspective map as a field"
        raise InputError(f"The last row of '{path.name}' is not an affine's 0 ... 0 1; {fix}.")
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
