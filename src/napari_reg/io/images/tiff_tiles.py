"""One level of a large TIFF file, decoded tile by tile or strip by strip."""

from __future__ import annotations

import itertools
import math
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import tiling
from napari_reg.geometry.lazy import LARGE_BYTES, LazyArray
from napari_reg.geometry.tiling import Box
from napari_reg.io.files import captured_log, reading

_KEPT_BYTES = 2**26  # of decoded tiles, as neighbouring reads share many


def can_be_lazy(series: Any, axes: str) -> bool:
    """Whether a small part can be had without decoding much more."""
    page = series.keyframe
    has_pages = len(series) * page.size == series.size and axes.endswith(page.axes)
    is_small = math.prod(page.chunks) * series.dtype.itemsize <= LARGE_BYTES // 4
    return _is_raw(series) or (has_pages and is_small and page.imagedepth == 1)


def check_whole(series: Any) -> None:
    """Raise if the header promises more than the file holds. Decoders would fill in the rest."""
    if _is_raw(series):
        is_whole = series.dataoffset + series.nbytes <= series.parent.filehandle.size
    else:
        count = math.prod(series.keyframe.chunked)
        is_whole = all(
            page and len(page.dataoffsets) >= count and not _ends_past_its_file(page)
            for page in series
        )
    if not is_whole:
        raise EOFError


def _ends_past_its_file(page: Any) -> bool:
    return np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size


class TiffLevel(LazyArray):
    """[z,] y, x[, channel] of one time point. `address` is the series' number and the level's."""

    is_portable = True

    def __init__(
        self, path: Path, address: tuple[int, int], series: Any, axes: str, time: int, alpha: bool
    ) -> None:
        self.sizes = dict.fromkeys("TZYXCS", 1) | dict(zip(axes, series.shape))
        self.samples = self.sizes["S"] - alpha
        space = [self.sizes[axis] for axis in ("ZYX" if self.sizes["Z"] > 1 else "YX")]
        channels = self.sizes["C"] * self.samples
        shape = [*space, channels] if channels > 1 else space
        super().__init__(shape, series.dtype.newbyteorder("="), len(space))
        self.path, self.address, self.axes, self.time = path.absolute(), address, axes, time
        self.stamp = path.stat().st_mtime_ns
        # Not JPEG 2000 or XL, which are often used without loss.
        self.is_lossy = getattr(series.keyframe.compression, "name", "") == "JPEG"

    def read(self, box: Box) -> np.ndarray:
        depth, rows, columns, channels = (slice(0, 1), *box)[-4:]
        planes = range(channels.start // self.samples, -(-channels.stop // self.samples))
        found = np.empty(
            (*tiling.sizes((depth, rows, columns)), len(planes), self.samples), self.dtype
        )
        with reading(self.path, "an image"):
            file = _opened(self.path, self.stamp, self.address)
            for (z, at_z), (c, at_c) in itertools.product(
                enumerate(range(depth.start, depth.stop)), enumerate(planes)
            ):
                at = {"T": self.time, "Z": at_z, "C": at_c, "Y": rows, "X": columns}
                file.copy(self.axes, at, found[z, :, :, c])
        first = channels.start - planes.start * self.samples
        found = found.reshape(*tiling.sizes(box)[:-1], -1)
        return found[..., first : first + channels.stop - channels.start]


class _OpenLevel:
    def __init__(self, path: Path, address: tuple[int, int]) -> None:
        import tifffile

        with captured_log("tifffile"), tifffile.TiffFile(path) as file:
            series: Any = file.series[address[0]].levels[address[1]]
            self.series = series
            self.page, self.is_raw = series.keyframe, _is_raw(series)
            self.pages = [] if self.is_raw else list(series)
            self.decode = self.page.decode  # which is made on first use, from the open file
        size = math.prod(self.page.chunks) * series.dtype.itemsize
        self.segment = lru_cache(max(2, _KEPT_BYTES // size))(self._segment)

    def copy(self, axes: str, at: dict[str, Any], out: np.ndarray) -> None:
        """Fill `out` (rows, columns, samples) from the plane and region `at`."""
        if self.is_raw:
            return self._copy_raw(axes, at, out)
        page, rows, columns = self.page, at["Y"], at["X"]
        leading = axes[: -len(page.axes)]
        number = np.ravel_multi_index(
            [0, *(at[a] for a in leading)], [1, *self.series.shape[: len(leading)]]
        )
        height = page.tilelength or page.rowsperstrip
        width = page.tilewidth or page.imagewidth
        down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
        is_planar = page.shaped[0] > 1
        for sample, row, column in itertools.product(
            range(out.shape[-1] if is_planar else 1),
            range(rows.start // height, -(-rows.stop // height)),
            range(columns.start // width, -(-columns.stop // width)),
        ):
            top, left = rows.start - row * height, columns.start - column * width
            part = out[max(-top, 0) : height - top, max(-left, 0) : width - left]
            part = part[..., sample : sample + 1] if is_planar else part
            tile = self.segment(int(number), (sample * down + row) * across + column)
            if tile is None:  # scanners leave out empty glass
                part[...] = 255 if out.dtype == np.uint8 and out.shape[-1] == 3 else 0
            else:
                own = tile[0, max(top, 0) :, max(left, 0) :]
                part[...] = own[: part.shape[0], : part.shape[1], : part.shape[2]]

    def _copy_raw(self, axes: str, at: dict[str, Any], out: np.ndarray) -> None:
        series, file = self.series, self.series.parent
        # Mapped anew each time, so that the pages read do not pile up in this process's memory.
        kind = series.dtype.newbyteorder(file.byteorder)
        whole = np.memmap(file.filehandle.path, kind, "r", series.dataoffset, series.shape)
        part = whole[tuple(at.get(axis, slice(out.shape[-1])) for axis in axes)]
        order = [axis for axis in axes if axis in "YXS"]
        out[...] = np.moveaxis(part, order.index("S"), -1) if "S" in order else part[..., None]

    def _segment(self, number: int, index: int) -> np.ndarray | None:
        page = self.pages[number]
        if not (count := page.databytecounts[index]):
            return None
        with open(page.parent.filehandle.path, "rb", buffering=0) as stream:  # noqa: PTH123
            stream.seek(page.dataoffsets[index])
            encoded = stream.read(count)
        return self.decode(
            encoded, index, jpegtables=page.jpegtables, jpegheader=self.page.jpegheader
        )[0]


def _is_raw(series: Any) -> bool:
    return series.dataoffset is not None


_opening = threading.Lock()


def _opened(path: Path, stamp: int, address: tuple[int, int]) -> _OpenLevel:
    if path.stat().st_mtime_ns != stamp:
        raise InputError(f"'{path}' has changed since it was opened; open it again.")
    with _opening:
        return _cached(path, stamp, address)


@lru_cache(6)
def _cached(path: Path, stamp: int, address: tuple[int, int]) -> _OpenLevel:
    return _OpenLevel(path, address)
