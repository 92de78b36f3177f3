"""OME-Zarr. Versions 0.4 and 0.5 are read, and 0.4, which more programs open, is written."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, units
from napari_reg.geometry.lazy import LARGE_BYTES, LazyArray
from napari_reg.geometry.tiling import Box
from napari_reg.io.files import MAX_LAZY_BYTES, check_size, reading
from napari_reg.io.images.pixels import check_time, stored_type
from napari_reg.io.images.pyramid_blocks import TILE, level_shapes, placed, pyramid_blocks
from napari_reg.io.images.tiff_metadata import micrometres

SUFFIXES = (".ome.zarr", ".zarr")
SIGNATURES = ()

HEADERS = (".zattrs", ".zgroup", ".zarray", "zarr.json")
_RGB = ["FF0000", "00FF00", "0000FF"]
_NO_STAIN = re.compile(r"(c|ch|channel)?[\W\d_]*|r|g|b|red|green|blue", re.IGNORECASE)


def holds(path: Path) -> bool:
    return any((path / name).is_file() for name in HEADERS)


def read(path: Path, time: int, is_label: bool) -> Image:
    import zarr

    group: Any = zarr.open(zarr.storage.LocalStore(path.absolute(), read_only=True), mode="r")
    if "bioformats2raw.layout" in _described(group):
        group = group["0"]
    if "multiscales" not in (described := _described(group)):
        raise InputError(f"'{path}' is not one OME-Zarr image; choose the folder of an image.")
    pyramid = described["multiscales"][0]
    axes: list[Any] = [
        own if isinstance(own, dict) else {"name": own} for own in pyramid.get("axes", "tczyx")
    ]
    names = "".join(
        {"time": "t", "channel": "c"}.get(own.get("type"), own["name"].lower()) for own in axes
    )
    full, *levels = (
        ZarrLevel(path, group[own["path"]], names, time) for own in pyramid["datasets"]
    )
    check_size(path, (full.nbytes,), limit=MAX_LAZY_BYTES)
    channels = full.shape[full.space :]
    levels = [own for own in levels if own.space == full.space]
    if any(own.size > full.size or own.shape[own.space :] != channels for own in levels):
        raise ValueError("not one pyramid")
    grid = _grid(pyramid, axes, names, full.shape[: full.space])
    shown = described.get("omero", {}).get("channels", [])
    is_small = full.nbytes <= LARGE_BYTES // 8
    data = [own[...] if is_small else own for own in (full, *levels)]
    labels = [str(own.get("label") or "") for own in shown]
    is_named = any(labels) and len(labels) == math.prod(channels)
    return Image(
        data[0],
        grid,
        levels=data[1:],
        is_rgb=_is_colour(full, shown, labels),
        is_label="image-label" in described,
        channel_names=labels if is_named else (),
    )


def write(image: Image, path: Path) -> None:
    import zarr

    grid, shapes = image.grid, level_shapes(image)
    scale = units.conversion(grid.unit, "um")
    axes = [{"name": "c", "type": "channel"}] + [
        {"name": name, "type": "space"} | ({"unit": "micrometer"} if scale else {})
        for name in "zyx"[-image.ndim :]
    ]
    group: Any = zarr.create_group(zarr.storage.LocalStore(path), zarr_format=2)
    arrays, datasets = [], []
    for level, shape in enumerate(shapes):
        arrays.append(
            group.create_array(
                str(level),
                shape=(image.channels, *shape),
                chunks=(3 if image.is_rgb else 1, *TILE[image.ndim]),
                dtype=stored_type(image.dtype),
                compressors={"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
        )
        step = np.array([1, 2**level, 2**level][-image.ndim :])
        size, origin = grid.spacing * step, grid.index_to_world((step - 1) / 2)[::-1]
        changes = [
            {"type": "scale", "scale": [1.0, *(size * (scale or 1)).tolist()]},
            {"type": "translation", "translation": [0.0, *(origin * (scale or 1)).tolist()]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": changes})
    for level, start, block in pyramid_blocks(image, _channels_first, path.parent):
        arrays[level][placed([0, *start], block)] = block
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    if image.is_label:
        group.attrs["image-label"] = {"version": "0.4"}
    if image.channel_names or (image.channels == 3 and not image.is_label):
        group.attrs["omero"] = {"channels": _shown_channels(image, arrays[-1])}


class ZarrLevel(LazyArray):
    """[z,] y, x[, channel] of one time point of an array whose axes are `names`."""

    is_portable = True

    def __init__(self, path: Path, array: Any, names: str, time: int) -> None:
        if "pickle" in str(array.metadata.to_dict()).lower():  # reading it would run its code
            raise InputError(f"'{path}' holds Python objects, not pixels; export it again.")
        sizes = dict.fromkeys("tzc", 1) | dict(zip(names, array.shape, strict=True))
        check_time(path, time, sizes["t"])
        check_size(path, array.chunks, array.dtype.itemsize)
        self.path, self.array, self.names, self.time = path, array, names, time
        kept = [name for name in "zyxc" if name in "yx" or sizes[name] > 1]
        space = 2 + ("z" in kept)
        super().__init__([sizes[name] for name in kept], array.dtype.newbyteorder("="), space)

    def read(self, box: Box) -> np.ndarray:
        at = dict(zip("zyxc", (slice(0, 1), *box)[-4:]), t=slice(self.time, self.time + 1))
        with reading(self.path, "an image", may_be_folder=True):
            found = self.array[tuple(at[name] for name in self.names)]
        found = found.transpose([self.names.index(name) for name in "tzyxc" if name in self.names])
        return np.ascontiguousarray(
            found.reshape([own.stop - own.start for own in box]), self.dtype
        )


def _described(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _is_colour(full: ZarrLevel, shown: list[dict[str, Any]], labels: list[str]) -> bool:
    """Three stains are often shown in red, green and blue too, but then they have names."""
    stains = {label for label in labels if not _NO_STAIN.fullmatch(label)}
    if full.shape[full.space :] != (3,) or len(stains) > 1:
        return False
    if colours := [own["color"].upper() for own in shown if own.get("color")]:
        return colours == _RGB
    return full.dtype == np.uint8 and full.space == 2


def _shown_channels(image: Image, smallest: Any) -> list[dict[str, Any]]:
    """Return each channel's name, colour and range, which viewers need all together."""
    described = []
    for number in range(image.channels):
        values = smallest[number, :: smallest.shape[1] // 64 + 1]
        values = values[np.isfinite(values)]
        low, high = float(values.min(initial=0)), float(values.max(initial=1))
        if image.is_rgb:  # one range for all, or the colours would be off
            high = float(np.iinfo(image.dtype).max) if image.dtype.kind == "u" else 1.0
        colour = _RGB[number] if image.is_rgb and image.channels == 3 else "FFFFFF"
        window = {"min": low, "max": high, "start": low, "end": high}
        name = {"label": image.channel_names[number]} if image.channel_names else {}
        described.append({"color": colour, "window": window, "active": True} | name)
    return described


def _grid(
    pyramid: dict[str, Any], axes: list[dict[str, str]], names: str, shape: tuple[int, ...]
) -> Grid:
    spacing, origin = np.ones(len(names)), np.zeros(len(names))
    for owner in (pyramid["datasets"][0], pyramid):
        for change in owner.get("coordinateTransformations", []):
            spacing, origin = spacing * change.get("scale", 1), origin * change.get("scale", 1)
            origin = origin + change.get("translation", 0)
    order = [names.index(name) for name in "xyz"[: len(shape)]]
    factors = np.array([micrometres(axes[axis].get("unit")) for axis in order])
    if math.isnan(factors[0]):
        return Grid.upright(shape, spacing[order] / spacing[order[0]])
    factors = np.nan_to_num(factors, nan=factors[0])
    return Grid.upright(shape, spacing[order] * factors, origin[order] * factors, "um")


def _channels_first(block: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(block, -1, 0))
