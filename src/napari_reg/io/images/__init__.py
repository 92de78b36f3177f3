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
from napari_reg.io.files import atomic, reading
from napari_reg.io.images import itk, jpeg, nifti, png, tiff
from napari_reg.io.images.pixels import is_upright

_FORMATS = (tiff, png, jpeg, nifti, itk)
IMAGE_SUFFIXES: tuple[str, ...] = tuple(suffix for kind in _FORMATS for suffix in kind.SUFFIXES)


def read_image(path: str | Path, *, time: int = 0, is_label: bool = False) -> Image:
    """Read a TIFF, PNG, JPEG, NIfTI, NRRD or MetaImage file, with its geometry.

    time: which time point of a series, from 0.
    is_label: the pixels are labels or a mask, so they are never interpolated or coloured.
    """
    path = Path(path)
    with reading(path, "an image"):
        with path.open("rb") as file:
            start = file.read(8)
        # Content first, as pictures are often saved under another format's suffix.
        signed = [kind for kind in _FORMATS if start.startswith(kind.SIGNATURES)]
        image = (signed[0] if signed else _format_named(path)).read(path, time, is_label)
    data, is_rgb = image.data, image.is_rgb
    if is_label and is_rgb and (data == data[..., :1]).all():
        data, is_rgb = data[..., 0], False
    name = path.name[: len(path.name) - len(_suffix(path))]
    return image.replace(
        data=data, is_rgb=is_rgb, is_label=is_label, name=name, path=path.absolute()
    )


def write_image(image: Image, path: str | Path) -> Path:
    """Write an image in the format that the suffix names, keeping its type and geometry."""
    path = Path(path)
    kind = _format_named(path)
    if image.path and path.exists() and image.path.exists() and path.samefile(image.path):
        raise InputError(f"'{path}' is the file that this image came from; choose another name.")
    if kind in (tiff, png, jpeg) and not is_upright(image.grid):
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


def _format_named(path: Path) -> ModuleType:
    for kind in _FORMATS:
        if _suffix(path) in kind.SUFFIXES:
            return kind
    raise InputError(
        f"'{path.name}' is not in a known image format; "
        "use TIFF, PNG, JPEG, NIfTI, NRRD or MetaImage."
    )
