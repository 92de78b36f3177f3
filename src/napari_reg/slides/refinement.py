"""Rounds of tile matching, each starting from the field that the earlier ones gave."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from napari_reg.geometry import Grid, Pair
from napari_reg.quality import Support
from napari_reg.slides import sites
from napari_reg.slides.field import Observations, borne_out
from napari_reg.slides.matching import REACH, SIDE, Matcher, Matches
from napari_reg.slides.support import ENOUGH, TOLERANCE
from napari_reg.transforms import Transform

# A round counts if at least so many of its tiles match. A few are tried first, to see.
_FEWEST, _TRIAL = 8, 48
_NEARLY_ALL = 0.97


class Round:
    """The tiles of one resolution: on tissue, and at every `stride`th node so as to differ."""

    def __init__(self, lattice: Grid, tissue: np.ndarray, spacing: float) -> None:
        self.spacing = spacing
        self.stride = max(1, round(SIDE[lattice.ndim] / 6 * spacing / lattice.spacing.max()))
        self._nodes = (np.s_[:: self.stride],) * lattice.ndim
        self.chosen = np.zeros_like(tissue)
        self.chosen[self._nodes] = tissue[self._nodes]
        self.is_blank = np.zeros_like(tissue)
        self.points = lattice.points()[self.chosen]
        self.shifts = np.full(self.points.shape, np.nan)

    def match(self, matcher: Matcher) -> Iterator[int]:
        """Find `shifts`, yielding how many are done, and drop the tiles that prove to be blank."""
        rows = np.arange(len(self.points))
        trial = rows[:: len(rows) // _TRIAL + 1]
        parts, rest = [matcher.at(self.points[trial])], np.setdiff1d(rows, trial)
        yield (done := len(trial))
        if parts[0].clear_share < ENOUGH / 2:
            return
        for part in matcher.stepwise(self.points[rest]):
            parts.append(part)
            yield (done := done + len(part.shifts))
        found, order = Matches.joined(parts, self.chosen.ndim), np.argsort([*trial, *rest])
        kept = found.has_structure[order]
        self.is_blank[self.chosen] = ~kept
        self.chosen &= ~self.is_blank
        self.points, self.shifts = self.points[kept], found.shifts[order][kept]

    @cached_property
    def is_good(self) -> np.ndarray:
        """Which nodes have a match that their neighbours bear out."""
        shifts = np.full((*self.chosen.shape, self.chosen.ndim), np.nan)
        shifts[self.chosen] = self.shifts
        is_good = np.zeros_like(self.chosen)
        is_good[self._nodes] = borne_out(shifts[self._nodes], TOLERANCE * self.spacing)
        return is_good

    @property
    def matched(self) -> int:
        return int(self.is_good.sum())


class Refinement:
    """Keeps, for each node of `lattice`, the finest match so far, and the transform through all."""

    def __init__(self, pair: Pair, start: Transform, lattice: Grid) -> None:
        self.pair, self.start, self.lattice = sites.with_pyramids(pair), start, lattice
        self.tissue = sites.tissue_at(pair, start, lattice)
        self.is_anchor = self.tissue > sites.SOLID
        if pair.landmarks:
            index = np.rint(lattice.world_to_index(pair.landmarks.fixed)).astype(int)
            self.is_anchor[tuple(index.clip(0, np.subtract(lattice.shape, 1)).T)] = True
        self.seen = Observations(lattice, start(lattice.points()), np.zeros(lattice.shape))
        self.transform = start

    def rounds(self, spacings: list[float]) -> list[Round]:
        """Skip the coarse rounds, and the start's bend, if finer tiles match without them.

        On one section scanned twice, that bend is only the noise of the small copies.
        """
        if self.is_anchor.any():
            affine = Observations(self.lattice, self.seen.targets, self.is_anchor * 1.0).affine()
            points = self.lattice.points()[self.is_anchor]
            for first in range(len(spacings) - 1, 0, -1):
                matcher = Matcher.of(self.pair, affine, spacings[first])
                trial = matcher.at(points[:: len(points) // _TRIAL + 1])
                is_far = np.abs(trial.shifts) > REACH[affine.ndim] / 2 * spacings[first]
                if trial.clear_share >= _NEARLY_ALL and not is_far.any():
                    self.transform, spacings = affine, spacings[first:]
                    break
        return [Round(self.lattice, self.tissue > sites.FAINT, spacing) for spacing in spacings]

    def matcher(self, spacing: float) -> Matcher:
        return Matcher.of(self.pair, self.transform, spacing)

    def take(self, found: Round) -> Support | None:
        """Refit with a round's matches and return their support, unless they are too few."""
        from scipy import ndimage

        if found.matched < max(_FEWEST, ENOUGH * len(found.points)):
            return None
        weights = self.seen.weights
        is_far = ndimage.distance_transform_edt(~found.is_good) > 1.5 * found.stride
        if not weights.any():  # the start stands where tiles have nothing to say
            weights[self.is_anchor & is_far] = (2 * found.spacing) ** -2
        # A wider tile there matched only the tissue beside it, which now speaks for itself.
        weights[found.is_blank & ~is_far] = 0
        places = self.transform(found.points + np.nan_to_num(found.shifts))
        is_taken, tolerance = found.is_good[found.chosen], TOLERANCE * found.spacing
        offsets = self._refit(found, places, is_taken)
        # At the tissue's edge wide tiles match askew, so right matches there look like strays.
        # Those that agree with the new field replace the coarser ones after all.
        is_better = ~is_taken & (offsets <= tolerance) & (weights[found.chosen] > 0)
        if is_better.any():
            offsets = self._refit(found, places, is_better)
        region = found.stride * float(self.lattice.spacing.max())
        return Support(self.transform, found.points, offsets, tolerance, region)

    def _refit(self, found: Round, places: np.ndarray, is_taken: np.ndarray) -> np.ndarray:
        """Take these tiles' `places`, and return by how much the new transform misses each."""
        nodes = tuple(np.argwhere(found.chosen)[is_taken].T)
        self.seen.targets[nodes], self.seen.weights[nodes] = places[is_taken], found.spacing**-2
        fitted = self.seen.fitted(self.start)
        self.transform = fitted.with_units(self.start.fixed_unit, self.start.moving_unit)
        offsets = np.linalg.norm(fitted.inverse()(places) - found.points, axis=1)
        return np.where(np.isnan(found.shifts[:, 0]), np.nan, offsets)
