"""Correspondences as pulls on points, and those that come from nearness."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_reg.pointsets.cloud import Cloud, lengths, sums_by, tree_of
from napari_reg.pointsets.geodesics import Sketch

# The density of the mixture's uniform part, which takes what lies over about 2.5 sigma away.
_OUTLIERS = 0.05


class Pulls(NamedTuple):
    """The fixed points in `rows` are drawn to `targets`, as hard as `weights` say."""

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def plus(self, other: Pulls | None) -> Pulls:
        return self if other is None else Pulls(*map(np.concatenate, zip(self, other)))

    def weighing(self, total: float) -> Pulls:
        return self._replace(weights=self.weights * total / (self.weights.sum() + 1e-300))

    def gathered(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean target and the whole weight of each of `count` points."""
        weights = np.bincount(self.rows, self.weights, count)
        targets = sums_by(self.rows, self.targets * self.weights[:, None], count)
        return targets / (weights[:, None] + 1e-30), weights


def mixture_pulls(
    fixed: Cloud,
    moving: Cloud,
    least_sigma: float,
    neighbours: int,
    probes: tuple[np.ndarray, np.ndarray],
    may_slide: bool,
) -> Pulls:
    """Return the posteriors of Gaussian mixtures centred on each side, with the other observed.

    Only the nearest few centres count, so no matrix of all pairs is needed. Sigma follows the side
    that fits better, so whatever has no partner falls to the outliers. `probes` are the rows that
    are observed.
    """
    own, other = probes
    counts = list(range(1, min(neighbours, len(fixed), len(moving)) + 1))
    there, partners = moving.nearest(fixed[own], counts)
    back, sources = fixed.nearest(moving[other], counts)
    if fixed.is_labelled:  # a label vouches for even a far partner
        sigma = 2 * max(np.percentile(side[:, 0], 95) for side in (there, back))
    else:
        sigma = 1.5 * min(np.median(side[:, 0]) for side in (there, back))

    def posterior(distances: np.ndarray) -> np.ndarray:
        likelihood = np.exp(-0.5 * np.minimum(distances / max(sigma, least_sigma), 30) ** 2)
        return (likelihood / (likelihood.sum(axis=1, keepdims=True) + _OUTLIERS)).ravel()

    rows = np.concatenate([own.repeat(len(counts)), sources.ravel()])
    partners = np.concatenate([partners.ravel(), other.repeat(len(counts))])
    targets = moving.points[partners]
    if may_slide:
        # Along a surface, an offset within a spacing is only the luck of its sampling.
        offsets, normals = targets - fixed.points[rows], moving.normals[partners]
        along = offsets - normals * (offsets * normals).sum(axis=1, keepdims=True)
        spacing = max(fixed.spacing, moving.spacing)
        targets -= along * (2 - lengths(along) / spacing).clip(0, 1)[:, None]
    return Pulls(rows, targets, np.concatenate([posterior(there), posterior(back)]))


def pulls_on_samples(fixed: Sketch, here: np.ndarray, there: np.ndarray, pose: np.ndarray) -> Pulls:
    """Return pairs of points as pulls on the samples nearest to them."""
    rows = tree_of(fixed.samples.points).query(here)[1] if len(here) else np.empty(0, int)
    offsets = (fixed.samples.points[rows] - here) @ pose[:-1, :-1].T
    return Pulls(rows, there + offsets, np.ones(len(rows)))
