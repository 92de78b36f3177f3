"""Transform files, ours and other tools'.

Each format's `read(path, ends)` lists the ways in which its file can be understood. A new format
is a file here, and a line in `_reader`.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.io import native
from napari_reg.io.files import reading
from napari_reg.io.transforms import arrays, bigwarp, elastix, fields, freesurfer, itk, matrix, mni
from napari_reg.io.transforms.building import in_turn
from napari_reg.io.transforms.frames import End
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import (
    INVERSE,
    AmbiguousTransform,
    Reading,
    choose,
    words_of,
)
from napari_reg.io.transforms.writing import write_transform
from napari_reg.transforms import Transform

__all__ = [
    "TRANSFORM_SUFFIXES",
    "AmbiguousTransform",
    "Reading",
    "is_transform_file",
    "read_transform",
    "transform_readings",
    "write_transform",
]

TRANSFORM_SUFFIXES = (
    *(".npz", ".npy", ".h5", ".hdf5", ".tfm", ".mat", ".txt", ".toml", ".lta", ".xfm", ".csv"),
    *fields.SUFFIXES,
)

_FROM_PIXELS = {"fsl", "voxels", "torch"}
_Reader = Callable[[Path, Ends], list[Reading]]
_TEXT_MARKS: dict[str, _Reader] = {
    r"Transform\w*_(double|float)_\d": itk.read,
    r"(?m)^\s*\([A-Z]\w+\s|^(Transform|\w+Dimension)\s*=": elastix.read,
    mni.SIGNATURE: mni.read,
    r"nxforms\s*=": freesurfer.read,
    r"(?i)[,;\t]\"?(true|false)\"?[,;\t]": bigwarp.read,
}


def read_transform(
    path: str | Path | Sequence[str | Path],
    fixed: Image | Grid | None = None,
    moving: Image | Grid | None = None,
    format: str | None = None,
) -> Transform:
    """Read a map from fixed world to moving world, from any tool's file or a result folder.

    Give both images where you can: some formats need them, and they settle others' units. If a
    file can still be understood in several ways, the error lists the values of `format` that
    choose one. "inverse", alone or as in "fsl+inverse", reads a file that was made with fixed and
    moving swapped. Several files are taken in the order in which a fixed point meets them.
    """
    ends, words = Ends(End.of(fixed), End.of(moving)), words_of(format)
    if INVERSE in words:
        return read_transform(path, moving, fixed, "+".join(words - {INVERSE})).inverse()
    paths = [path] if isinstance(path, str | Path) else list(path)
    if not paths:
        raise InputError("No transform is given; name at least one file.")
    steps, countings = [], set()
    for number, file in enumerate(map(native.transform_file, paths), start=1):
        between = ends if number == len(paths) else Ends(ends.fixed, ends.fixed)
        with reading(file, "a transform"):
            chosen = choose(file, _reader(file)(file, between), words)
            steps.append(chosen.make())
        countings.add(frozenset(words_of(chosen.format) & _FROM_PIXELS))
    if len(countings) > 1:
        raise InputError(
            "Only some of these transforms count from an image's pixels, and the image between "
            "them is unknown; convert each to .h5 with its own two images first."
        )
    return in_turn(steps)


def transform_readings(
    path: str | Path, fixed: Image | Grid, moving: Image | Grid
) -> list[Reading]:
    """Return the ways to read a file that are worth trying on a pair, in both directions."""
    path, ends = native.transform_file(path), Ends(End.of(fixed), End.of(moving))
    found, faults = [], []
    for way in (ends, ends.swapped()):
        try:
            with reading(path, "a transform"):
                own = [each for each in _reader(path)(path, way) if each.is_plausible]
            found += own if way is ends else [each.inverted() for each in own]
        except InputError as fault:  # it may suit the other direction alone
            faults.append(fault)
    if not found:
        raise faults[0]
    return found


def is_transform_file(path: Path) -> bool:
    """Say quickly whether a file or result folder holds a transform, and not an image or points."""
    path = native.transform_file(path)
    if not path.name.lower().endswith(TRANSFORM_SUFFIXES):
        return False
    try:
        with reading(path, "a transform"):
            reader = _reader(path)
            if reader is fields.read:
                return fields.holds_field(path)
            if reader is matrix.read:
                matrix.parse(path)
            if reader is arrays.read:
                return arrays.holds_field(path)
    except InputError:
        return path.suffix.lower() in (".tfm", ".mat", ".lta", ".xfm")  # whose fault is then told
    return reader is not bigwarp.read


def _reader(path: Path) -> _Reader:
    """Go by content, as .mat and .txt are each used for several formats."""
    if path.name.lower().endswith(fields.SUFFIXES):
        return fields.read
    with path.open("rb") as file:
        start = file.read(8192)
    if start.startswith(itk.HDF5):
        return itk.read
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            return _read_own if "header.npy" in archive.namelist() else arrays.read
    if start.startswith(b"\x93NUMPY") or path.suffix.lower() in arrays.TIFF:
        return arrays.read
    if start.startswith(b"MATLAB"):
        raise InputError(f"'{path.name}' is MATLAB's own; save the matrix with writematrix.")
    text = start.decode("utf-8-sig", errors="replace")
    return next((read for mark, read in _TEXT_MARKS.items() if re.search(mark, text)), matrix.read)


def _read_own(path: Path, ends: Ends) -> list[Reading]:
    transform = native.read_transform(path, ends.fixed.known, ends.moving.known)
    return [Reading(("napari-reg",), "napari-reg", lambda: transform)]
