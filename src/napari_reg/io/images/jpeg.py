"""JPEG. Its print density is never a calibration, and pixels are taken as they are stored."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.io.files import check_size
from napari_reg.io.images.pixels import check_time, from_channels, storable

SUFFIXES = (".jpg", ".jpeg")
SIGNATURES = (b"\xff\xd8\xff",)


def read(path: Path, time: int, is_label: bool) -> Image:
    from PIL.JpegImagePlugin import JpegImageFile

    check_time(path, time, 1)
    with JpegImageFile(path) as picture:
        check_size(path, (*picture.size, len(picture.getbands())))
        data = np.asarray(picture if picture.mode in ("L", "RGB") else picture.convert("RGB"))
    return from_channels(data, Grid.upright(data.shape[:2]), is_rgb=data.ndim == 3)


def write(image: Image, path: Path) -> None:
    import PIL.Image

    is_picture = image.ndim == 2 and image.channels == (3 if image.is_rgb else 1)
    if not is_picture or image.dtype != np.uint8 or image.is_label:
        raise InputError("JPEG holds only 8-bit grey or colour pictures; save this as .tif.")
    data = storable(image)
    PIL.Image.fromarray(data if image.is_rgb else data[..., 0]).save(path, quality=95)
