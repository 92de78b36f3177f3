"""Taking other data through an alignment, from either side to the other."""

from __future__ import annotations

import math
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_reg.geometry import Grid, Image, Pair
from napari_reg.transforms import Transform, resample
from napari_reg.workspace.state import Side

# Larger outputs are computed as they are looked at.
_MAX_EAGER = 2**26
_TILE = 512


@dataclass(frozen=True, eq=False)
class Carrier:
    """Carries data that lies in the world of the `source` image onto the other image."""

    pair: Pair
    transform: Transform
    source: Side

    def points(self, world: np.ndarray) -> np.ndarray:
        return (self.transform if self.source == "fixed" else self.transform.inverse())(world)

    def outlines(self, outlines: list[np.ndarray], closed: list[bool]) -> list[np.ndarray]:
        """Carry polygons and paths. Long edges gain vertices, so that they can bend."""
        longest = getattr(self.pair, self.source).grid.extent.max() / 200
        if np.isfinite(self.transform.detail):
            outlines = [_subdivided(each, longest, shut) for each, shut in zip(outlines, closed)]
        ends = np.cumsum([len(outline) for outline in outlines])
        return np.split(self.points(np.concatenate(outlines)), ends[:-1])

    def image(self, image: Image, onto: Grid) -> Image:
        """Return `image` on a grid of the other side; a very large one as a lazy pyramid."""
        pull = self.transform if self.source == "moving" else self.transform.inverse()
        if onto.size <= _MAX_EAGER:
            return resample(image, pull, onto=onto)
        halvings = max(1, math.ceil(math.log2(max(onto.shape) / 1024)))
        shapes = [np.maximum(np.array(onto.shape) >> n, 1) for n in range(halvings + 1)]
        full, *levels = (_lazy(image, pull, onto.resized(each.tolist())) for each in shapes)
        return image.replace(data=full, grid=onto, levels=levels, mask=None, path=None)


def _lazy(image: Image, pull: Transform, onto: Grid) -> Any:
    import dask.array as da

    ndim, fill = onto.ndim, image.background
    shrink = (image.grid.size / onto.size) ** (1 / ndim)
    level = image.level_for(shrink * image.grid.spacing.min())

    def tile(block_info: Any) -> np.ndarray:
        start, stop = np.array(block_info[None]["array-location"][:ndim]).T
        part = onto.sublattice(stop - start, start)
        return np.asarray(resample(level, pull, onto=part, fill=fill).data)

    channels = tuple(image.data.shape[ndim:])
    edge = _TILE if ndim == 2 else _TILE // 8
    chunks = da.core.normalize_chunks((edge,) * ndim + channels, onto.shape + channels)
    meta = np.empty((0,) * len(chunks), image.dtype)
    return da.map_blocks(tile, chunks=chunks, meta=meta, name=f"carried-{uuid.uuid4().hex}")


def _subdivided(outline: np.ndarray, longest: float, closed: bool) -> np.ndarray:
    ends = np.roll(outline, -1, axis=0) if closed else outline[1:]
    pieces = [
        np.linspace(start, end, max(1, math.ceil(math.dist(start, end) / longest)), endpoint=False)
        for start, end in zip(outline, ends)
    ]
    return np.concatenate(pieces if closed else [*pieces, outline[-1:]])
