"""Where the tiles of a slide bear a transform out, more finely than its small copy can."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Pair
from napari_reg.quality import Support, measure_support
from napari_reg.slides import sites
from napari_reg.slides.matching import Matcher
from napari_reg.transforms import Transform

TOLERANCE = 2.0  # in a tile's pixels
_TILES = 1200


def support_of(pair: Pair, transform: Transform) -> Support:
    """Return the finest support that most of the tissue can give."""
    if sites.needs_tiles(pair):
        fine = _tile_support(pair, transform)
        if fine.agreeing + fine.disagreeing > 0.7:
            return fine
    return measure_support(pair, transform)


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
