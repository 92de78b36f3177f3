"""Reading TIFF: plain, OME, ImageJ and pyramidal."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.geometry.lazy import LARGE_BYTES
from napari_reg.io.files import MAX_LAZY_BYTES, captured_log, check_size
from napari_reg.io.images.pixels import check_time, from_channels
from napari_reg.io.images.tiff_metadata import channel_names, pixel_size
from napari_reg.io.images.tiff_tiles import TiffLevel, can_be_lazy, check_whole
from napari_reg.io.images.tiff_writing import write as write

SUFFIXES = (".tif", ".tiff", ".ome.tif", ".ome.tiff", ".btf", ".svs", ".ndpi", ".qptiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# When pages or the description (tag 270) are lost, tifffile logs it and goes on without them.
_LOSS = re.compile(r"page offset|circular|corrupted|missing|failed to read|TiffTag 270 ")


def read(path: Path, time: int, is_label: bool) -> Image:
    import tifffile

    with captured_log("tifffile") as log, tifffile.TiffFile(path) as file:
        # The largest, so that a slide's label or thumbnail is not taken for it.
        number = max(range(len(file.series)), key=lambda index: file.series[index].size)
        series = file.series[number]
        if _is_stack_of_single_pages(file):
            check_time(path, time, 1)
            check_size(path, (len(file.series), series.nbytes))
            stack = np.concatenate([_stack(path, plane, 0) for plane in file.series])
            images = [_as_image(stack, file, number, is_label)]
        elif _is_left_on_disk(path, file, series):
            images = [
                _lazy_image(path, file, (number, own), time) for own in range(len(series.levels))
            ]
        else:
            stacks = (_stack(path, level, time) for level in series.levels)
            images = [_as_image(stack, file, number, is_label) for stack in stacks]
        full, *coarser = images
        names = channel_names(file, number, full.channels)
    if any(map(_LOSS.search, log)):
        raise EOFError(log)
    levels = [level.data for level in coarser if level.ndim == full.ndim]
    return full.replace(levels=levels, channel_names=names)


def _is_left_on_disk(path: Path, file: Any, series: Any) -> bool:
    axes = _named_axes(path, series)
    size = series.nbytes // _times(series, axes)
    # A pyramid shows the whole image cheaply, so it is worth being lazy sooner.
    is_large = size > LARGE_BYTES // (8 if series.is_pyramidal else 1)
    is_simple = not _has_colour_table(file, series.keyframe)
    return (
        is_large
        and is_simple
        and all(can_be_lazy(own, _named_axes(path, own)) for own in series.levels)
    )


def _lazy_image(path: Path, file: Any, address: tuple[int, int], time: int) -> Image:
    series = file.series[address[0]].levels[address[1]]
    axes, page = _named_axes(path, series), series.keyframe
    check_time(path, time, _times(series, axes))
    check_size(path, (series.nbytes // _times(series, axes),), limit=MAX_LAZY_BYTES)
    check_whole(series)
    data = TiffLevel(path, address, series, axes, time, _has_alpha(page))
    grid = _grid(data.shape[: data.space], file, address[0])
    return Image(data, grid, is_rgb=_is_colour(page) and data.shape[data.space :] == (3,))


def _times(series: Any, axes: str) -> int:
    return series.shape[axes.index("T")] if "T" in axes else 1


def _is_stack_of_single_pages(file: Any) -> bool:
    """Whether the slices were appended one by one, which makes each a series of its own."""
    kinds = {(series.shape, series.dtype, len(series)) for series in file.series}
    return file.is_shaped and len(file.series) > 1 and len(kinds) == 1 and kinds.pop()[2] == 1


def _stack(path: Path, series: Any, time: int) -> np.ndarray:
    """Return one time point as z, y, x, channel."""
    axes, shape, page = _named_axes(path, series), series.shape, series.keyframe
    times = _times(series, axes)
    check_time(path, time, times)
    pages = len(series)
    by_page = axes[0] == "T" and pages > 1 and pages * page.size == series.size
    check_size(path, (series.nbytes // (times if by_page else 1),))
    check_whole(series)
    if by_page:
        wanted = range(time * pages // times, (time + 1) * pages // times)
        data = series.parent.asarray(key=wanted, series=series).reshape(1, *shape[1:])
        time = 0
    else:
        data = series.asarray().reshape(shape)
    absent = [axis for axis in "TZYXCS" if axis not in axes]
    data = data.reshape(*data.shape, *[1] * len(absent))
    data = data.transpose([[*axes, *absent].index(axis) for axis in "TZYXCS"])[time]
    return np.ascontiguousarray(data.reshape(*data.shape[:3], math.prod(data.shape[3:])))


def _named_axes(path: Path, series: Any) -> str:
    """Return the series' axes, with those that the file does not name taken as z, then channel."""
    spare = [axis for axis in "ZCTS" if axis not in series.axes]
    axes = "".join(axis if axis in "TZYXCS" or not spare else spare.pop(0) for axis in series.axes)
    if not set(axes) <= set("TZYXCS") or len(set(axes)) < len(axes):
        raise InputError(
            f"'{path}' has more axes than time, z, y, x and channel; save the part to align."
        )
    return axes


def _as_image(stack: np.ndarray, file: Any, series: int, is_label: bool) -> Image:
    page = file.series[series].keyframe
    is_rgb = _is_colour(page)
    if _has_colour_table(file, page) and not is_label:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        is_rgb = bool(np.ptp(colours, axis=1).any())
        stack = colours.astype(np.uint8)[:, : 3 if is_rgb else 1].take(stack[..., 0], axis=0)
    has_alpha = stack.shape[-1] == page.samplesperpixel and _has_alpha(page)
    grid = _grid(stack.shape[:3] if len(stack) > 1 else stack.shape[1:3], file, series)
    is_rgb = is_rgb and stack.shape[-1] - has_alpha == 3
    return from_channels(stack, grid, is_rgb=is_rgb, has_alpha=has_alpha)


def _grid(shape: tuple[int, ...], file: Any, series: int) -> Grid:
    sizes = pixel_size(file, series)
    return Grid.upright(shape, sizes[: len(shape)], unit="um") if sizes else Grid.upright(shape)


def _is_colour(page: Any) -> bool:
    from tifffile import PHOTOMETRIC

    is_decoded = "JP" in getattr(page.compression, "name", "")  # only JPEG's decoders give RGB
    return page.photometric in (PHOTOMETRIC.RGB, *[PHOTOMETRIC.YCBCR] * is_decoded)


def _has_colour_table(file: Any, page: Any) -> bool:
    """In ImageJ's and OME's files a palette only tints the intensities."""
    from tifffile import PHOTOMETRIC

    return page.photometric == PHOTOMETRIC.PALETTE and not (file.is_imagej or file.is_ome)


def _has_alpha(page: Any) -> bool:
    from tifffile import EXTRASAMPLE

    return page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
