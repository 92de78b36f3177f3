"""DICOM series, through SimpleITK. A folder or any one of its files gives the whole series."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Image, matrices
from napari_reg.io import spaces
from napari_reg.io.images import itk
from napari_reg.io.images.pixels import as_one_of, is_orthogonal, one_channel_volume

SUFFIXES = (".dcm",)
SIGNATURES = ()

_SERIES, _CLASS, _DESCRIPTION = "0020|000e", "0008|0016", "0008|103e"
_POSITION, _ORIENTATION = "0020|0032", "0020|0037"


def holds(path: Path) -> bool:
    """Whether this is a DICOM file, which may have no suffix, or a folder with some."""
    if path.is_dir():
        return any(file.is_file() and holds(file) for file in path.iterdir())
    return path.name.upper() != "DICOMDIR" and _start_of(path)[128:132] == b"DICM"


def read(path: Path, time: int, is_label: bool) -> Image:
    with itk.captured_stderr():
        headers = _series(path)
    if len(headers) == 1:
        return itk.read_with(headers[0], path, time)
    positions = np.array([_tag(own, _POSITION).split("\\")[:3] for own in headers], float)
    linear = itk.affine_of(headers[0], 3)[:3, :3].copy()
    order = np.argsort(positions @ linear[:, 2])
    positions, headers = positions[order], [headers[index] for index in order]
    # From the positions, which also gives the shear of a tilted gantry.
    linear[:, 2] = (positions[-1] - positions[0]) / (len(positions) - 1)
    even = positions[0] + np.arange(len(positions))[:, None] * linear[:, 2]
    is_even = np.abs(positions - even).max() < 0.1 * np.linalg.norm(linear[:, 2])
    if not is_even or not all(_are_alike(headers[0], own) for own in headers):
        raise InputError(
            f"The slices of '{path}' are not one evenly spaced volume, as some are missing, "
            "repeated or turned; copy the whole series, or convert it to NIfTI."
        )
    first = itk.pixels_of(headers[0], path, time, copies=len(headers))
    data = np.concatenate([first, *(itk.pixels_of(own, path, time) for own in headers[1:])])
    affine = spaces.RAS_TO_LPS @ matrices.homogeneous(linear, positions[0])
    return itk.image_of(data, spaces.medical_grid(data.shape[2::-1], affine))


def write(image: Image, path: Path) -> None:
    """Write a folder of slices, as a new study with no patient's details."""
    import SimpleITK as sitk

    data, ras = one_channel_volume(image, "DICOM")
    data, lps = as_one_of(data, ("uint8", "uint16", "int16"), "DICOM"), spaces.RAS_TO_LPS @ ras
    steps = np.linalg.norm(lps[:3, :3], axis=0)
    plane = lps[:3, :2] / steps[:2]
    if not is_orthogonal(np.column_stack([plane, np.cross(*plane.T)])):
        raise InputError("DICOM cannot hold this image's shear; save it as .nii.gz or .nrrd.")
    shared = {tag: _new_uid() for tag in ("0020|000d", _SERIES, "0020|0052")}
    shared |= {"0008|0060": "MR", "0008|0008": "DERIVED\\SECONDARY", _DESCRIPTION: "napari-reg"}
    shared |= {_ORIENTATION: _decimals(plane.T), "0018|0050": _decimals(steps[2])}
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    path.mkdir()
    for index, pixels in enumerate(data.T):
        stored = sitk.GetImageFromArray(pixels)
        stored.SetSpacing(steps[:2].tolist())
        own = {_POSITION: _decimals(matrices.apply(lps, [0, 0, index]))}
        for tag, value in (
            shared | own | {"0020|0013": str(index + 1), "0008|0018": _new_uid()}
        ).items():
            stored.SetMetaData(tag, value)
        writer.SetFileName(str(path / f"{index + 1:04}.dcm"))
        with itk.itk_writing():
            writer.Execute(stored)


def _series(path: Path) -> list[Any]:
    """Return readers, with their headers read, for the one series that `path` stands for."""
    chosen = _header(path) if path.is_file() else None
    if chosen and (chosen.GetSize()[2] > 1 or not _tag(chosen, _POSITION)):
        return [chosen]
    series: dict[str, list[Any]] = {}
    unread = []
    for file in sorted((path.parent if chosen else path).iterdir()):
        if file.is_file() and (file == path or holds(file)):
            try:
                header = _header(file)
                series.setdefault(_tag(header, _SERIES), []).append(header)
            except RuntimeError:
                unread.append(file)
    if not chosen and len(series) > 1:
        listed = [
            f"{Path(own[0].GetFileName()).name!r} for {_tag(own[0], _DESCRIPTION) or 'one'!r}"
            for own in series.values()
        ]
        raise InputError(
            f"'{path}' holds {len(series)} DICOM series; open one file of the series that you "
            f"want, such as {' or '.join(listed[:4])}."
        )
    (headers,) = [series[_tag(chosen, _SERIES)]] if chosen else series.values()
    for file in unread:  # reports and contours are no images, but one of our kind is a lost slice
        if _tag(headers[0], _CLASS).encode() in _start_of(file):
            raise InputError(f"'{file}' is cut short or damaged; copy the series again.")
    return headers


def _header(file: Path) -> Any:
    return itk.header_of(file, "GDCMImageIO")


def _tag(header: Any, tag: str) -> str:
    return header.GetMetaData(tag).strip(" \0") if header.HasMetaDataKey(tag) else ""


def _are_alike(first: Any, other: Any) -> bool:
    own, theirs = ([*h.GetSize(), *h.GetSpacing()[:2], *h.GetDirection()] for h in (first, other))
    return other.GetSize()[2] == 1 and np.allclose(own, theirs, atol=1e-3)


def _start_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(512)


def _decimals(values: Any) -> str:
    return "\\".join(f"{value:.9g}" for value in np.ravel(values))


def _new_uid() -> str:
    return f"2.25.{uuid.uuid4().int}"
