"""An image and all its pyramid levels, block by block, from a single pass over its pixels."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.geometry import Image, lazy, tiling
from napari_reg.geometry.tiling import Box
from napari_reg.io.images.pixels import stored_type

TILE = {2: (512, 512), 3: (16, 256, 256)}
# A block is four tiles wide, so it gives whole tiles of three levels.
_LEVELS_A_PASS = 3
_report: ContextVar[Callable[[float], object] | None] = ContextVar("report", default=None)


@contextmanager
def reporting(on_progress: Callable[[float], object]) -> Iterator[None]:
    """Within this, writing a large image tells what share is done. Raise there to cancel."""
    token = _report.set(on_progress)
    try:
        yield
    finally:
        _report.reset(token)


def level_shapes(image: Image) -> list[tuple[int, ...]]:
    """Return the shape of each level. Only y and x shrink, as OME-TIFF requires."""
    shapes = [image.grid.shape]
    while max(shapes[-1][-2:]) > TILE[image.ndim][-1]:
        *depth, rows, columns = shapes[-1]
        shapes.append((*depth, -(-rows // 2), -(-columns // 2)))
    return shapes


def pyramid_blocks(
    image: Image, finish: Callable[[np.ndarray], Any], scratch: Path
) -> Iterator[tuple[int, list[int], Any]]:
    """Yield each block's level, its first pixel, and what `finish` makes of its pixels.

    Blocks start on whole tiles and have a last axis of channels. `finish` runs beside the reading,
    maybe on another machine. What a later pass needs waits in a file in the folder `scratch`.
    """
    shapes, ndim = level_shapes(image), image.ndim
    source = image.data
    edges = (*TILE[ndim][:-2], *np.multiply(TILE[ndim][-2:], 2 ** (_LEVELS_A_PASS - 1)))
    with ExitStack() as files:
        for first in range(0, len(shapes), _LEVELS_A_PASS):
            count, rest = len(shapes[first:][:_LEVELS_A_PASS]), shapes[first + _LEVELS_A_PASS :]
            job = _Job(source, image.channels, image.is_label, count, finish)
            if rest:
                file = files.enter_context(tempfile.TemporaryFile(dir=scratch))
                kind = stored_type(image.dtype)
                source = np.memmap(file, kind, "w+", shape=(*rest[0], image.channels))
            boxes = tiling.boxes(shapes[first], edges)
            outcomes = tiling.mapped(job, boxes, is_portable=lazy.is_portable(job.source))
            for done, (box, (finished, smallest)) in enumerate(zip(boxes, outcomes), start=1):
                if not first and (report := _report.get()):
                    report(done / len(boxes))
                *depth, top, left = tiling.starts(box)
                for step, block in enumerate(finished):
                    yield first + step, [*depth, top >> step, left >> step], block
                if rest:
                    source[placed([*depth, top >> count, left >> count], smallest)] = smallest


def placed(start: list[int], block: np.ndarray) -> Box:
    return tuple(slice(first, first + size) for first, size in zip(start, block.shape))


@dataclass(frozen=True)
class _Job:
    source: Any
    channels: int
    is_label: bool
    levels: int
    finish: Callable[[np.ndarray], Any]

    def __call__(self, box: Box) -> tuple[list[Any], np.ndarray]:
        pixels, finished = lazy.read(self.source, (*box, slice(0, self.channels))), []
        is_label = self.is_label or pixels.dtype == bool
        pixels = pixels.astype(stored_type(pixels.dtype), copy=False)
        for _ in range(self.levels):
            finished.append(self.finish(pixels))
            pixels = lazy.halved(pixels, (len(box) - 2, len(box) - 1), is_label)
        return finished, pixels
