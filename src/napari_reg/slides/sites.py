"""Where to put tiles, and at which resolutions."""

from __future__ import annotations

import math

import numpy as np

from napari_reg.geometry import Grid, Pair
from napari_reg.geometry.appearance import preparation_for
from napari_reg.geometry.pyramid import MAX_WORKING_PIXELS
from napari_reg.slides.matching import scale_of
from napari_reg.transforms import Transform

# Pixels across the fixed image in the first round, whose reach must span a coarse fit's error.
_ACROSS = {2: 400, 3: 100}
# Amounts of tissue: the least that is worth a tile, and that the small copies surely saw.
FAINT, SOLID = 0.1, 0.4


def needs_tiles(pair: Pair) -> bool:
    """Whether the other stages see these images only as smaller copies."""
    grids = pair.fixed.grid, pair.moving.grid
    limit = 2 * MAX_WORKING_PIXELS[pair.ndim]
    return all(grid.frame == "raster" and grid.size > limit for grid in grids)


def with_pyramids(pair: Pair) -> Pair:
    return Pair(pair.fixed.with_pyramid(), pair.moving.with_pyramid())


def spacings(pair: Pair, transform: Transform) -> list[float]:
    """Return pixel sizes from coarse to the images' own, each a quarter or eighth of the last."""
    grid = pair.fixed.grid
    own = grid.spacing.min()
    finest = max(own, 0.8 * pair.moving.grid.spacing.min() / scale_of(transform, grid))
    width = np.prod(grid.extent) ** (1 / grid.ndim)
    last = round(math.log2(finest / own))
    first = max(last, round(math.log2(width / _ACROSS[grid.ndim] / own)))
    return [float(own * 2**power) for power in (*range(first, last + 1, -2), last)]


def tissue_at(pair: Pair, transform: Transform, lattice: Grid) -> np.ndarray:
    """Return each node's amount of tissue, 1 being dense, or 0 outside either image or mask."""
    from scipy import ndimage

    level = pair.pyramids(preparation_for(pair))[0].at(lattice.spacing.min() / 2)
    amount, points = level.values.mean(dim=0).numpy(force=True), lattice.points()
    glass, dense = np.percentile(amount, (2, 98))
    index = np.moveaxis(level.grid.world_to_index(points), -1, 0)
    found = ndimage.map_coordinates(amount, index, order=1, mode="nearest")
    is_valid = pair.fixed.is_valid_at(points) & pair.moving.is_valid_at(transform(points))
    return is_valid * (found - glass) / max(dense - glass, 1e-6)
