"""PNG. Its print density is never a calibration."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.io.files import captured_log, check_size
from napari_reg.io.images.pixels import check_time, from_channels, storable

SUFFIXES = (".png",)
SIGNATURES = (b"\x89PNG",)


def read(path: Path, time: int, is_label: bool) -> Image:
    import imagecodecs
    from PIL.PngImagePlugin import PngImageFile

    check_time(path, time, 1)
    with PngImageFile(path) as header:
        grid = Grid.upright(header.size[::-1])
        with path.open("rb") as file:
            bits = file.read(25)[24]  # Pillow does not tell, as it cuts 16-bit colour to 8
        bands = 3 if header.mode == "P" else len(header.getbands())
        check_size(path, (*grid.shape, bands), 2 if bits == 16 else 1)
        if is_label and header.mode == "P":
            return from_channels(np.asarray(header), grid, is_rgb=False)
        header.verify()  # the decoder would pad a file that is cut short
    with captured_log("imagecodecs"):
        data = imagecodecs.png_decode(path.read_bytes())
    channels = data.size // grid.size
    return from_channels(data, grid, is_rgb=channels > 2, has_alpha=channels in (2, 4))


def can_hold(image: Image) -> bool:
    is_picture = image.ndim == 2 and (image.channels == 1 or image.is_rgb)
    return is_picture and image.dtype.name in ("bool", "uint8", "uint16")


def write(image: Image, path: Path) -> None:
    import imagecodecs

    if not can_hold(image):
        raise InputError("PNG holds only 8- or 16-bit grey or colour pictures; save this as .tif.")
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(storable(image)), level=1))
