"""Writing TIFF. A large image becomes a tiled, pyramidal OME-TIFF, in bounded memory."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Image, tiling, units
from napari_reg.io.images.pixels import storable, stored_type
from napari_reg.io.images.pyramid_blocks import TILE, level_shapes, pyramid_blocks

_NOT_IN_OME = ("int64", "uint64")
_NOT_XML = re.compile(r"[\x00-\x1f]")
_JPEG_QUALITY = 90
Key = tuple[int, ...]  # channel, then a tile's first [z,] y, x


def write(image: Image, path: Path) -> None:
    import tifffile

    if path.suffix in (".svs", ".ndpi", ".qptiff"):
        raise InputError("A scanner's own format is not written; save this as .ome.tif.")
    has_planes = image.channels > 1 and not image.is_rgb
    axes = "C" * has_planes + "ZYX"[-image.ndim :] + "S" * image.is_rgb
    metadata: dict[str, Any] = {"axes": axes}
    if image.channel_names and not image.is_rgb:
        metadata["Channel"] = {"Name": [_NOT_XML.sub(" ", own) for own in image.channel_names]}
    options: dict[str, Any] = {"photometric": "rgb" if image.is_rgb else "minisblack"}
    if scale := units.conversion(image.grid.unit, "um"):
        sizes = (image.grid.spacing[::-1] * scale).tolist()
        metadata |= {f"PhysicalSize{axis}": size for axis, size in zip("XYZ", sizes)}
        options |= {"resolution": (1e4 / sizes[0], 1e4 / sizes[1]), "resolutionunit": "CENTIMETER"}
    if image.is_large:
        return _write_pyramid(image, path, metadata, options)
    data = storable(image)
    if not image.is_rgb:
        data = np.moveaxis(data, -1, 0) if has_planes else data[..., 0]
    is_ome = len(metadata) > 1 or "C" in axes or "Z" in axes or ".ome" in path.suffixes
    if is_ome and data.dtype.name in _NOT_IN_OME:
        narrow = data.astype(np.int32)
        data = narrow if np.array_equal(narrow, data) else data.astype(float)
    tifffile.imwrite(path, data, ome=is_ome, metadata=metadata, **options)


def _write_pyramid(
    image: Image, path: Path, metadata: dict[str, Any], options: dict[str, Any]
) -> None:
    """Colour slides that came as JPEG leave as JPEG, and all else without loss."""
    import tifffile

    kind, tile = stored_type(image.dtype), TILE[image.ndim][-2:]
    kind = np.dtype("int32") if kind.name in _NOT_IN_OME else kind
    is_jpeg = getattr(image.data, "is_lossy", False) and image.is_rgb and kind == np.uint8
    is_jpeg = is_jpeg and image.channels == 3 and not image.is_label
    options |= (
        {"compression": "jpeg", "subsampling": (2, 2)} if is_jpeg else {"compression": "zlib"}
    )
    planes = 1 if image.is_rgb else image.channels
    encode = partial(_encoded_tiles, tile=tile, planes=planes, is_jpeg=is_jpeg)
    # The file wants one level after another, so tiles wait on disk for their turn.
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        places: dict[Key, tuple[int, int]] = {}
        for level, start, tiles in pyramid_blocks(image, encode, path.parent):
            for (plane, *offset), encoded in tiles.items():
                at = spool.tell()
                places[level, plane, *np.add(start, offset).tolist()] = at, spool.write(encoded)

        def tiles_of(level: int, shape: tuple[int, ...]) -> Iterator[bytes]:
            along = map(range, [0] * len(shape), shape, (1, *tile)[-len(shape) :])
            for key in itertools.product([level], range(planes), *along):
                at, size = places[key]
                spool.seek(at)
                yield spool.read(size)

        shapes = level_shapes(image)
        with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
            for level, shape in enumerate(shapes):
                own: dict[str, Any] = {"subfiletype": 1, "metadata": None}
                if not level:
                    own = {"subifds": len(shapes) - 1, "metadata": metadata}
                if "resolution" in options:
                    own["resolution"] = np.divide(options["resolution"], 2**level).tolist()
                stored = (
                    (*shape, image.channels) if image.is_rgb else (planes, *shape)[planes == 1 :]
                )
                file.write(
                    tiles_of(level, shape), shape=stored, dtype=kind, tile=tile, **options | own
                )


def _encoded_tiles(
    block: np.ndarray, tile: tuple[int, ...], planes: int, is_jpeg: bool
) -> dict[Key, bytes]:
    import imagecodecs

    if block.dtype.name in _NOT_IN_OME:
        wide, block = block, block.astype(np.int32)
        if not np.array_equal(wide, block):
            raise InputError("OME-TIFF cannot hold such large numbers; save this as .ome.zarr.")
    tiles: dict[Key, Any] = {}
    for plane, own in enumerate(np.split(block, planes, axis=-1)):
        for box in tiling.boxes(block.shape[:-1], (1, *tile)[1 - block.ndim :]):
            pixels = own[box].reshape(*tiling.sizes(box)[-2:], -1)
            if (missing := np.subtract(tile, pixels.shape[:2])).any():
                pixels = np.pad(pixels, [(0, missing[0]), (0, missing[1]), (0, 0)], "edge")
            pixels = np.ascontiguousarray(pixels)
            tiles[plane, *tiling.starts(box)] = (
                imagecodecs.jpeg8_encode(pixels, _JPEG_QUALITY, subsampling=(2, 2))
                if is_jpeg
                else imagecodecs.deflate_encode(pixels.tobytes(), level=1)
            )
    return tiles
