"""Matches between clouds that hold the same points, such as the centres of the same cells.

Their outline says little, but each point's neighbours form a pattern of their own. As in star
trackers, patterns are looked up by a code that no pose or scale changes, and then verified.
"""

from __future__ import annotations

import itertools

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.cloud import Cloud, lengths, tree_of
from napari_reg.pointsets.poses import moved, side_lengths
from napari_reg.transforms.fitting import fit_matrices, spanned_dimensions

_NEIGHBOURS, _WITNESSES = 5, 16
_MAX_INDEXED = 100_000
_CANDIDATES, _LEAST_MATCHES = 300, 8


class Constellations:
    def __init__(self, fixed: Cloud, moving: Cloud) -> None:
        self._fixed, self._moving = fixed, moving
        random = np.random.default_rng(0)
        # Larger clouds have more patterns that look alike, so need more tries.
        probes = int(800 * max(1, len(moving) / 2000) ** 0.5)
        self._own = _patterns(fixed, random.permutation(len(fixed))[:probes])
        self._other = _patterns(moving, random.permutation(len(moving))[:_MAX_INDEXED])

    @staticmethod
    def suit(fixed: Cloud, moving: Cloud) -> bool:
        return min(len(fixed), len(moving)) > _WITNESSES and not fixed.is_labelled

    @property
    def are_distinct(self) -> bool:
        """They are not where points are evenly spaced, as on the outline of a mask."""
        codes = _codes(self._fixed.points[self._own])
        return len(np.unique(codes.round(4), axis=0)) > 0.2 * len(codes)

    def pose(self) -> np.ndarray | None:
        """Return the similarity that most look-alike patterns agree on, if a few do."""
        fixed, moving = self._fixed.points, self._moving.points
        own, index = self._own, tree_of(_codes(moving.astype(np.float32)[self._other]))
        other = self._other[index.query(_codes(fixed[own]), eps=1)[1]]
        found = []
        # A section can lie face down, but the mirror image of a solid is another solid.
        for mirrored in (False, True)[: 4 - self._fixed.ndim]:
            poses = fit_matrices("similarity", fixed[own], moving[other], mirrored=mirrored)
            best = np.argsort(self._misses(poses, own[:, 0]))[:_CANDIDATES]
            best = best[np.unique(own[best, 0], return_index=True)[1]]
            best = best[_consensus(poses[best], fixed[own[best, 0]], moving[other[best, 0]])]
            found.append((best, mirrored))
        best, mirrored = max(found, key=lambda one: len(one[0]))
        here, there = fixed[own[best].ravel()], moving[other[best].ravel()]
        if len(best) < 3 or spanned_dimensions(here) < 2:
            return None
        return fit_matrices("similarity", here, there, mirrored=mirrored)

    def matches(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the fixed and moving points that surely match near `pose`, if enough do."""
        posed, moving = matrices.apply(pose, self._fixed.points), self._moving
        spacing = moving.spacing

        def codes(corners: np.ndarray) -> np.ndarray:
            arms = (corners[:, 1:] - corners[:, :1]).reshape(len(corners), -1)
            return np.hstack([arms / spacing, corners[:, 0] / max(0.5, 5 * spacing)])

        gaps, rows = tree_of(codes(moving.points.astype(np.float32)[self._other])).query(
            codes(posed[self._own]), eps=1, distance_upper_bound=0.7
        )
        own, other = self._own[gaps < np.inf], self._other[rows[gaps < np.inf]]
        poses = np.tile(pose, (len(own), 1, 1))
        poses[:, :-1, -1] += (moving.points[other] - posed[own]).mean(axis=1)
        misses = self._misses(poses, own[:, 0])
        sure = np.argsort(misses)[: np.count_nonzero(misses < 0.6)]
        sure = sure[np.unique(own[sure, 0], return_index=True)[1]]
        own, there = own[sure, 0], moving.points[other[sure, 0]]
        if len(own) < _LEAST_MATCHES:
            return None
        # A true match is shifted much as the matches round it are.
        shifts = there - posed[own]
        around = tree_of(there).query(there, 7)[1][:, 1:]
        smooth = lengths(shifts - np.median(shifts[around], axis=1)) < spacing
        if smooth.sum() < max(_LEAST_MATCHES, 0.002 * len(self._own)):
            return None
        return self._fixed.points[own[smooth]], there[smooth]

    def _misses(self, poses: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Return how far each pose leaves a centre's further neighbours from points, 0 to 1."""
        fixed, tolerance = self._fixed, 0.5 * self._moving.spacing
        once, again = np.unique(centres, return_inverse=True)
        witnesses = fixed.points[fixed.nearest(fixed[once], _WITNESSES)[1][again, 4:]]
        misses = self._moving.nearest(fixed.at(moved(poses, witnesses)), within=tolerance)[0]
        return np.minimum(misses / tolerance, 1).mean(axis=1)


def _patterns(cloud: Cloud, rows: np.ndarray) -> np.ndarray:
    """Return each point with every three of its nearest neighbours, as some may be missing."""
    around = cloud.nearest(cloud[rows], _NEIGHBOURS + 1)[1]
    choices = [(0, *three) for three in itertools.combinations(range(1, _NEIGHBOURS + 1), 3)]
    return around[:, choices].reshape(-1, 4)


def _codes(corners: np.ndarray) -> np.ndarray:
    sides = side_lengths(corners)
    return sides / (sides.mean(axis=1, keepdims=True) + 1e-30)


def _consensus(poses: np.ndarray, here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """Say which matches belong to the largest set that lies and turns alike."""
    linear, scales = poses[:, :-1, :-1], matrices.mean_scale(poses)[:, None]
    turns = np.linalg.norm(linear[:, None] - linear, axis=(2, 3)) / (scales + 1e-30)
    apart = lengths(here[:, None] - here) * scales
    agree = (turns < 0.35) & (lengths(moved(poses, here) - there) < 0.2 * apart)
    agree |= np.eye(len(agree), dtype=bool)
    agreed = agree[agree.sum(axis=1).argmax()]
    # Those that most of the set vouches for, which drops what only its leader liked.
    return agree[agreed].sum(axis=0) > 0.5 * agreed.sum()
