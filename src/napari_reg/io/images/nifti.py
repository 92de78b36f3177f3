"""NIfTI-1, NIfTI-2 and Analyze, whose arrays are x, y, z and whose world is RAS."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.io import spaces
from napari_reg.io.files import captured_log, check_size
from napari_reg.io.images.pixels import check_time, from_channels, is_orthogonal, storable

SUFFIXES = (".nii.gz", ".nii", ".hdr", ".hdr.gz")
SIGNATURES = ()

_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the header's code, for metres and micrometres


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def header_beside(path: Path) -> Path:
    """Return the .hdr file that describes `path`, if that is the .img of a pair, or else `path`."""
    name = re.sub(r"\.img(?=(\.gz)?$)", ".hdr", path.name)
    header = path.parent / re.sub(r"\.IMG(?=(\.GZ)?$)", ".HDR", name)
    return header if header != path and header.is_file() else path


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Yield nibabel's image, of which only the header has been read."""
    import nibabel
    from nibabel.openers import ImageOpener

    # As a stream, because nibabel alters file names in mixed case.
    with captured_log("nibabel.global"), ImageOpener(str(path)) as stream:
        is_second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        kind = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
        yield kind.from_file_map({"image": nibabel.FileHolder(fileobj=stream.fobj)}, mmap=False)
        stream.read(2**20)  # at the end of its data, gzip compares the checksum


@contextmanager
def _opened_pair(path: Path) -> Iterator[Any]:
    import nibabel

    try:
        with captured_log("nibabel.global"):
            yield nibabel.load(path, mmap=False)
    except (FileNotFoundError, EOFError) as error:
        raise InputError(f"'{path}' needs its whole .img file beside it; copy both.") from error


def read(path: Path, time: int, is_label: bool) -> Image:
    with (opened if is_nifti(path) else _opened_pair)(path) as file:
        shape = (*file.shape, 1, 1, 1)[:4]
        check_time(path, time, shape[3])
        stored = file.dataobj
        is_scaled = (stored.slope, stored.inter) != (1, 0)
        check_size(path, (*shape[:3], *file.shape[4:]), max(stored.dtype.itemsize, 4 * is_scaled))
        if shape[3] > 1:
            data = stored[:, :, :, time]
        else:
            data = np.asarray(stored, np.float32 if is_scaled else None)
    colours = data.dtype.names or ()
    if colours:
        data = np.stack([data[name] for name in colours], axis=-1)
    elif is_scaled:
        data = data.astype(np.float32, copy=False)
    return from_channels(data, _grid(file), is_rgb=bool(colours), has_alpha="A" in colours)


def write(image: Image, path: Path) -> None:
    import nibabel

    if not is_nifti(path):
        raise InputError("A header apart from its data is not written; save as .nii.gz.")
    grid, data = spaces.itk_grid(image.grid), spaces.itk_pixels(storable(image), image.grid)
    affine = spaces.nifti_affine(image.grid)
    is_colour = image.is_rgb and data.dtype == np.uint8
    is_vector = image.channels > 1 and not is_colour
    if is_colour:
        data = np.ascontiguousarray(data).view([(name, "u1") for name in "RGBA"[: image.channels]])
    data = data.reshape(*(*grid.shape, 1)[:3], 1, -1) if is_vector else data[..., 0]
    kind = nibabel.Nifti1Image if max(data.shape) < 2**15 else nibabel.Nifti2Image
    file = kind(data, affine, dtype=data.dtype)
    # Readers differ on which form they trust, so both are set; a qform cannot hold a shear.
    file.set_qform(affine, code=int(is_orthogonal(affine)))
    file.set_sform(affine, code=1)
    file.header.set_xyzt_units("unknown" if image.grid.unit == "px" else "mm")
    file.header.set_intent("vector" if is_vector else "none")
    save(file, path)


def save(file: Any, path: Path) -> None:
    """Write nibabel's image, several times as fast as its own gzip would."""
    import imagecodecs

    content, is_packed = file.to_bytes(), path.suffix.lower() == ".gz"
    path.write_bytes(imagecodecs.gzip_encode(content, level=1) if is_packed else content)


def _grid(file: Any) -> Grid:
    header, affine = file.header, file.affine.copy()
    if "sform_code" in header:  # which Analyze lacks
        if not (header["sform_code"] or header["qform_code"]):
            # No orientation is stated. ITK's guess makes the exported transform fit the file there.
            affine = spaces.RAS_TO_LPS @ np.diag([*(*header.get_zooms(), 1, 1)[:3], 1])
        affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    if len(file.shape) == 2 and not affine[2, [0, 1, 3]].any():  # 2D to ITK as well
        return Grid(file.shape, affine[np.ix_([0, 1, 3], [0, 1, 3])], "mm", "ras")
    return spaces.medical_grid((*file.shape, 1, 1)[:3], affine)
