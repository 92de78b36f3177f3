"""NRRD and MetaImage, through SimpleITK, whose world is LPS mm."""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, matrices
from napari_reg.io import spaces
from napari_reg.io.files import check_size
from napari_reg.io.images.pixels import check_time, from_channels, storable

SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
SIGNATURES = ()

# On some damaged files MetaIO only prints one of these, and returns whatever was in memory.
_LOST_DATA = re.compile(rb"not read completely|uncompress failed", re.IGNORECASE)
_stderr_lock = threading.Lock()


def read(path: Path, time: int, is_label: bool) -> Image:
    is_meta = path.suffix.lower() in (".mha", ".mhd")
    with _blaming_the_data_file(path):
        with captured_stderr():
            header = header_of(path, "MetaImageIO" if is_meta else "NrrdImageIO")
        return read_with(header, path, time)


def header_of(path: Path, format: str = "") -> Any:
    """Return a SimpleITK reader that has read the header."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(format)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def affine_of(header: Any, ndim: int) -> np.ndarray:
    """Return the matrix from index to ITK's space, for the first `ndim` axes."""
    linear = np.reshape(header.GetDirection(), (header.GetDimension(), -1)) * header.GetSpacing()
    return matrices.homogeneous(linear[:ndim, :ndim], header.GetOrigin()[:ndim])


def read_with(header: Any, path: Path, time: int) -> Image:
    return image_of(pixels_of(header, path, time), _grid(header))


def pixels_of(header: Any, path: Path, time: int, copies: int = 1) -> np.ndarray:
    """Return [z,] y, x, channel, unless so many `copies` of it would be too large."""
    import SimpleITK as sitk

    size, channels = header.GetSize(), header.GetNumberOfComponents()
    check_time(path, time, size[3] if len(size) > 3 else 1)
    pixel = sitk.GetArrayFromImage(sitk.Image([1, 1], header.GetPixelID()))
    check_size(path, (*size, channels, copies), pixel.itemsize)
    with captured_stderr() as printed:
        data = sitk.GetArrayFromImage(header.Execute())
        printed.seek(0)
        if _LOST_DATA.search(printed.read()):
            raise EOFError(path)
    return (data[time] if len(size) > 3 else data).reshape(*size[:3][::-1], channels)


def image_of(data: np.ndarray, grid: Grid) -> Image:
    channels = data.shape[-1]
    is_rgb = grid.ndim == 2 and channels in (3, 4) and data.dtype == np.uint8
    data = spaces.reverse_space(data) if grid.frame == "ras" else data
    return from_channels(data, grid, is_rgb=is_rgb, has_alpha=is_rgb and channels == 4)


def write(image: Image, path: Path) -> None:
    import SimpleITK as sitk

    if path.suffix in (".mhd", ".nhdr"):
        raise InputError("A header apart from its data is not written; save as .mha or .nrrd.")
    pixels = spaces.itk_pixels(storable(image), image.grid)
    stored = spaces.to_simpleitk(pixels, spaces.itk_grid(image.grid))
    with itk_writing():
        sitk.WriteImage(stored, str(path), useCompression=image.is_label, compressionLevel=1)


@contextmanager
def itk_writing() -> Iterator[None]:
    """Report a write that ITK could not finish as the OSError that it is, and quietly."""
    try:
        with captured_stderr():
            yield
    except RuntimeError as error:
        raise OSError from error


@contextmanager
def captured_stderr() -> Iterator[IO[bytes]]:
    """Yield a file that takes what ITK prints, from C++ and so past `sys.stderr`."""
    with _stderr_lock, tempfile.TemporaryFile() as printed:
        terminal = os.dup(2)
        try:
            os.dup2(printed.fileno(), 2)
            yield printed
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


@contextmanager
def _blaming_the_data_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, EOFError) as error:
        if path.suffix.lower() not in (".mhd", ".nhdr"):
            raise
        raise InputError(
            f"'{path}' is damaged, or the data file that it names is missing or cut short; "
            "copy both files again."
        ) from error


def _grid(header: Any) -> Grid:
    size, affine = header.GetSize(), affine_of(header, 3)
    if len(size) == 2:  # a picture: x right and y down
        return Grid(size[::-1], affine[:, [1, 0, 2]], "mm")
    return spaces.medical_grid(size[:3], spaces.RAS_TO_LPS @ affine)
