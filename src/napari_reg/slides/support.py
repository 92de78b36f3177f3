"""Where the tiles of a slide bear a transform out, more finely than its small copy can."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.geometry import Pair
from napari_reg.quality import Support, measure_support
from napari_reg.slides import sites
from napari_reg.slides.matching import REACH, SIDE, Matcher
from napari_reg.transforms import Transform

TOLERANCE = 2.0  # in a tile's pixels
ENOUGH = 0.2  # of tiles with a match, below which these may be chance
CONVINCING = 0.9  # the `reliability` from which tiles speak for the verdict, or against it
_TILES = 1200


def support_of(pair: Pair, transform: Transform, least: float = 0.7) -> Support:
    """Return the tiles' support if its `reliability` is at `least` that, else the small copy's."""
    if sites.needs_tiles(pair):
        fine = _tile_support(pair, transform)
        if (found := reliability(fine)) >= least:
            return replace(fine, is_thorough=found >= CONVINCING)
    return measure_support(pair, transform)


def reliability(tiles: Support) -> float:
    """Return how often a tile has a clear match, on tissue that the images have in common.

    That is next to a tile that agrees. If this is near 1, a region without matches is a real
    fault, whereas neighbouring sections miss here and there all over.
    """
    from scipy.spatial import KDTree

    share, ndim = tiles.agreeing + tiles.disagreeing, tiles.points.shape[1]
    if share < ENOUGH:
        return share
    # Tiles that overlap are no second opinion.
    apart = max(tiles.region, (SIDE[ndim] - 2 * REACH[ndim]) * tiles.tolerance / TOLERANCE)
    pairs = KDTree(tiles.points).query_pairs(1.5 * apart, output_type="ndarray")
    gaps = np.linalg.norm(np.subtract(*tiles.points[pairs.T]), axis=1)
    pairs = pairs[gaps > 0.9 * apart]
    own, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    beside = tiles.offsets[other[tiles.offsets[own] <= tiles.tolerance]]
    return max(share, float(np.isfinite(beside).sum() / max(len(beside), 1)))


def _tile_support(pair: Pair, transform: Transform) -> Support:
    """Match tiles all over the tissue at the size of glands, not nuclei, which sections share."""
    grid, ladder = pair.fixed.grid, sites.spacings(pair, transform)
    spacing = max(ladder[0] / 4, ladder[-1])
    lattice = grid.coarsened(grid.spacing_for(_TILES))
    points = lattice.points()[sites.tissue_at(pair, transform, lattice) > sites.FAINT]
    found = Matcher.of(sites.with_pyramids(pair), transform, spacing).at(points)
    points, offsets = (
        own[found.has_structure] for own in (points, np.linalg.norm(found.shifts, axis=1))
    )
    return Support(transform, points, offsets, TOLERANCE * spacing, float(lattice.spacing.max()))
