"""Image files. A new format is a file here, and a line in `_FORMATS`.

Each has `SUFFIXES` (it writes the first by default), `SIGNATURES` (the bytes that its files start
with, where those tell), `read(path, time, is_label)` and `write(image, path)`.
"""

from __future__ import annotations

from pathlib import Path
from types import ModuleType

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.io.files import atomic, check_not_input, reading
from napari_reg.io.images import dicom, itk, jpeg, mgh, minc, nifti, ome_zarr, png, tiff
from napari_reg.io.images.labels import looks_like_labels as looks_like_labels
from napari_reg.io.images.pixels import NoSuchTime, is_upright

_FORMATS = (tiff, ome_zarr, png, jpeg, nifti, itk, minc, mgh, dicom)
IMAGE_SUFFIXES: tuple[str, ...] = tuple(suffix for kind in _FORMATS for suffix in kind.SUFFIXES)
# Some of these are a TIFF or JPEG of the slide's overview, which must not pass for the slide.
_SCANNERS = (".mrxs", ".vsi", ".czi", ".isyntax", ".lif", ".nd2")


def read_image(path: str | Path, *, time: int = 0, is_label: bool = False) -> Image:
    """Read an image file, or a DICOM or OME-Zarr folder, with its geometry.

    A large TIFF or OME-Zarr stays on disk, and is read where it is looked at.

    time: which time point of a series, from 0.
    is_label: the pixels are labels or a mask, so they are never interpolated or coloured.
    """
    path = Path(path)
    with reading(path, "an image", may_be_folder=True):
        path = _main_file(path)
        image = _format_of(path).read(path, time, is_label)
    may_be_grey = is_label and image.is_rgb and not image.is_large
    if may_be_grey and (image.data == image.data[..., :1]).all():
        image = image.replace(data=image.data[..., 0], levels=(), is_rgb=False)
    name = path.absolute().name[: -len(_suffix(path)) or None]
    image = image.replace(is_label=is_label or image.is_label, name=name, path=path.absolute())
    return image.with_pyramid() if image.is_large and image.grid.frame == "raster" else image


def count_time_points(path: str | Path) -> int:
    """Return how many time points a file has, from its header."""
    try:
        read_image(path, time=-1)
    except NoSuchTime as error:
        return error.count
    raise AssertionError("every reader checks the time point")


def is_image(path: str | Path) -> bool:
    """Whether a file or folder is in an image format, going by its name and first bytes."""
    try:
        return bool(_format_of(_main_file(Path(path))))
    except (InputError, OSError):
        return False


def write_image(image: Image, path: str | Path) -> Path:
    """Write an image in the format that the suffix names, keeping its type and geometry.

    A large one goes tile by tile into a pyramid, if that is TIFF or OME-Zarr.
    """
    path = Path(path)
    kind = _format_named(path)
    check_not_input(path, image.path)
    if kind in (dicom, ome_zarr) and path.exists():
        raise InputError(
            f"'{path}' exists, and a folder is never written over; choose another name."
        )
    if kind in (tiff, ome_zarr, png, jpeg) and not is_upright(image.grid):
        raise InputError(
            f"'{path.name}' cannot hold this image's orientation; save it as .nii.gz or .nrrd."
        )
    with atomic(path) as draft:
        plain = draft.with_name("image" + _suffix(path))  # the libraries want lower case
        kind.write(image, plain)
        plain.replace(draft)
    return path


def lossless_suffix(fixed: Image, moving: Image) -> str:
    """Return the format nearest to `fixed`'s that holds `moving`'s pixels on `fixed`'s grid."""
    grid, own = fixed.grid, _suffix(fixed.path) if fixed.path else ""
    if fixed.is_large and is_upright(grid):
        return ".ome.tif"
    if own in (".mha", ".mhd"):
        return ".mha"
    if own in itk.SUFFIXES:
        return ".nrrd"
    if grid.frame == "ras":
        return ".nii.gz"
    if not _is_plain_raster(grid):
        return ".nrrd"
    is_picture = own in png.SUFFIXES + jpeg.SUFFIXES and grid.unit == "px"
    return ".png" if is_picture and png.can_hold(moving) else ".tif"


def _is_plain_raster(grid: Grid) -> bool:
    return is_upright(grid) and not np.any(grid.affine[:-1, -1])


def _suffix(path: Path) -> str:
    known = [suffix for suffix in IMAGE_SUFFIXES if path.name.lower().endswith(suffix)]
    return max(known, key=len, default="")


def _main_file(path: Path) -> Path:
    """Return the file or folder that stands for the image of which `path` is a part."""
    return path.parent if path.name in ome_zarr.HEADERS else nifti.header_beside(path)


def _format_of(path: Path) -> ModuleType:
    """Content first, as pictures are often saved under another format's suffix."""
    if path.is_dir():
        for kind in (ome_zarr, dicom):
            if kind.holds(path):
                return kind
        raise InputError(
            f"'{path}' is a folder without DICOM files, and not OME-Zarr; choose an image in it."
        )
    if path.suffix.lower() in _SCANNERS:
        raise InputError(
            f"'{path.name}' is in a scanner's own format; export it as OME-TIFF, as QuPath can."
        )
    if dicom.holds(path):
        return dicom
    with path.open("rb") as file:
        start = file.read(8)
    signed = [own for own in _FORMATS if start.startswith(own.SIGNATURES)]
    return signed[0] if signed else _format_named(path)


def _format_named(path: Path) -> ModuleType:
    for kind in _FORMATS:
        if _suffix(path) in kind.SUFFIXES:
            return kind
    raise InputError(
        f"'{path.name}' is not in a known image format; "
        "use TIFF, OME-Zarr, PNG, JPEG, NIfTI, Analyze, NRRD, MetaImage, MINC, MGZ or DICOM."
    )
