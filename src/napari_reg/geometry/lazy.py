"""Arrays that are read or computed only where they are looked at."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import tiling
from napari_reg.geometry.matrices import is_tensor
from napari_reg.geometry.tiling import Box

MAX_BYTES = 2**31  # of anything that is held in memory whole
LARGE_BYTES = 2**28  # from here on, images are read, warped and written tile by tile
_BLOCK = {2: 2048, 3: 160}


class LazyArray(ABC):
    """Slices like a numpy array of `space` axes and maybe channels, and gives numpy arrays.

    `is_portable` says that a pickled copy is small and works on another machine, and `is_lossy`
    that the pixels come from JPEG.
    """

    is_portable = is_lossy = False

    def __init__(self, shape: Sequence[int], dtype: Any, space: int) -> None:
        self.shape, self.dtype, self.space = tuple(map(int, shape)), np.dtype(dtype), space
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    @abstractmethod
    def read(self, box: Box) -> np.ndarray:
        """Return a box of unit steps inside the array. Its last slice, always, is of channels."""

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        key = list(key) if isinstance(key, tuple) else [key]
        if not any(own is ... for own in key):
            key.append(...)
        gap = next(axis for axis, own in enumerate(key) if own is ...)
        key[gap : gap + 1] = [slice(None)] * (self.ndim + 1 - len(key))
        picked = [range(size)[own] for size, own in zip(self.shape, key, strict=True)]
        spans = [range(own, own + 1) if isinstance(own, int) else own for own in picked]
        forward = [own[::-1] if own.step < 0 else own for own in spans]
        found = self._read_strided([*forward, range(1)][: self.space + 1])
        found = found if self.ndim > self.space else found[..., 0]
        return found[
            tuple(
                0 if isinstance(own, int) else np.s_[:: -1 if own.step < 0 else 1] for own in picked
            )
        ]

    def _read_strided(self, spans: list[range]) -> np.ndarray:
        shape = [len(span) for span in spans]
        if math.prod(shape) * self.dtype.itemsize > MAX_BYTES:
            raise InputError(
                f"This needs the whole image in memory, but it is over {MAX_BYTES / 2**30:g} GiB; "
                "crop or downsample it, or save it as .ome.tif or .ome.zarr."
            )
        steps = [span.step for span in spans]
        edges = [*(max(1, _BLOCK[self.space] // step) for step in steps[:-1]), max(1, shape[-1])]
        parts = tiling.boxes(shape, edges)

        def read_part(part: Box) -> np.ndarray:
            box = tuple(slice(own[at][0], own[at][-1] + 1) for own, at in zip(spans, part))
            return self.read(box)[tuple(np.s_[::step] for step in steps)]

        if len(parts) == 1:
            return read_part(parts[0])
        found = np.empty(shape, self.dtype)
        for part, pixels in zip(parts, tiling.mapped(read_part, parts)):
            found[part] = pixels
        return found


class Derived(LazyArray):
    """An array made from `source`, which may be any kind of array."""

    def __init__(self, source: Any, shape: Sequence[int], dtype: Any, space: int) -> None:
        super().__init__(shape, dtype, space)
        self.source = source
        self.is_portable, self.is_lossy = is_portable(source), getattr(source, "is_lossy", False)


class Channel(Derived):
    def __init__(self, source: LazyArray, index: int) -> None:
        super().__init__(source, source.shape[:-1], source.dtype, source.space)
        self.index = index

    def read(self, box: Box) -> np.ndarray:
        return self.source.read((*box[:-1], slice(self.index, self.index + 1)))


class Halved(Derived):
    """`source` at half its resolution along `axes`."""

    def __init__(self, source: Any, space: int, axes: Sequence[int], is_label: bool) -> None:
        shape = [-(-size // 2) if axis in axes else size for axis, size in enumerate(source.shape)]
        super().__init__(source, shape, source.dtype, space)
        self.axes, self.is_label = axes, is_label

    def read(self, box: Box) -> np.ndarray:
        doubled = [
            slice(2 * own.start, min(2 * own.stop, self.source.shape[axis]))
            if axis in self.axes
            else own
            for axis, own in enumerate(box)
        ]
        return halved(read(self.source, tuple(doubled)), self.axes, self.is_label)


class Kept(Derived):
    """`source`, read whole when it is first looked at, and from then on held in memory."""

    def __init__(self, source: LazyArray) -> None:
        super().__init__(source, source.shape, source.dtype, source.space)
        self.is_portable = False
        self._pixels: np.ndarray | None = None
        self._lock = threading.Lock()

    def read(self, box: Box) -> np.ndarray:
        return read(self._whole(), box)

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._whole()[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, (self.source,)

    def _whole(self) -> np.ndarray:
        with self._lock:
            if self._pixels is None:
                self._pixels = self.source[...]
        return self._pixels


def read(data: Any, box: Box) -> np.ndarray:
    """As `LazyArray.read`, for any kind of array."""
    part = data[box[: len(data.shape)]]
    found = part.numpy(force=True) if is_tensor(part) else np.asarray(part)
    return found if found.ndim == len(box) else found[..., None]


def channel(data: Any, index: int) -> Any:
    """Return one channel of any kind of array, without reading it."""
    return Channel(data, index) if isinstance(data, LazyArray) else data[..., index]


def is_portable(data: Any) -> bool:
    return isinstance(data, LazyArray) and data.is_portable


def halved(pixels: np.ndarray, axes: Sequence[int], is_label: bool) -> np.ndarray:
    """Return the means of neighbours along `axes`, or for labels every second one."""
    kind = pixels.dtype
    if is_label or kind.kind == "b":
        return pixels[tuple(np.s_[:: 1 + (axis in axes)] for axis in range(pixels.ndim))]
    if any(odd := [(axis in axes) * size % 2 for axis, size in enumerate(pixels.shape)]):
        pixels = np.pad(pixels, [(0, extra) for extra in odd], "edge")
    wide = np.uint16 if kind == np.uint8 else np.promote_types(kind, np.float32)
    for axis in axes:
        even, odds = (pixels[(*[np.s_[:]] * axis, np.s_[first::2])] for first in (0, 1))
        # With channels as the innermost loop, numpy would add three numbers at a time.
        total = np.empty(even.shape, wide)
        for own in range(even.shape[-1]) if axis == pixels.ndim - 2 else [np.s_[:]]:
            np.add(even[..., own], odds[..., own], out=total[..., own], dtype=wide)
        pixels = total
    if kind == np.uint8:
        return ((pixels + 2 ** (len(axes) - 1)) >> len(axes)).astype(kind)
    pixels /= 2 ** len(axes)
    return (pixels if kind.kind == "f" else np.rint(pixels)).astype(kind)
