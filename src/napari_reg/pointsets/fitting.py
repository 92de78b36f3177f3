"""Fits the blended model from a start, in turns with finding correspondences."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_reg.pointsets.blend import Blend, Fit
from napari_reg.pointsets.cloud import gaps, lengths
from napari_reg.pointsets.matching import Pulls, mixture_pulls, pulls_on_samples
from napari_reg.pointsets.poses import REACH
from napari_reg.pointsets.starts import Start
from napari_reg.pointsets.transport import transport_pulls
from napari_reg.pointsets.working import Working

_STRAIN_WEIGHT, _SCALE_WEIGHT = 0.3, 0.05


class Trial(NamedTuple):
    start: Start
    fit: Fit
    misfit: float
    unshared: float  # the part of it that comes from one shape having more than the other
    strain: float


@dataclass(frozen=True)
class Fitter:
    blend: Blend
    working: Working

    def tried(self, start: Start) -> Trial:
        """Follow the initial correspondences, then briefly the nearest points as well."""
        fit = self.blend.start(start.pose)
        for _ in range(8 if start.pulls or self.working.landmarks.size else 0):
            fit = self._improved(fit, start.pulls and _tempered(start.pulls, fit))
        if not start.exact:  # as samples, unlike the whole clouds, are not the same points
            fit = self._descended(fit, start.pulls, rounds=6, probes=500)
        return self._judged(start, fit)

    def finished(self, trial: Trial, as_wholes: bool) -> Trial:
        """Fit to the end. Shapes that are matched `as_wholes` are also tried by transport."""
        if trial.start.exact:
            return trial
        fits = [trial.fit]
        if as_wholes:
            fit, sides = trial.fit, (self.working.fixed.sketch, self.working.moving.sketch)
            for blur in np.geomspace(0.55, 0.06, 24).tolist():
                fit = self._improved(fit, transport_pulls(*sides, fit.points, blur))
            fits.append(fit)
        outcomes = (self._judged(trial.start, self._descended(fit, None, 12, 1000)) for fit in fits)
        return min(outcomes, key=lambda outcome: outcome.misfit)

    def cost(self, fit: Fit) -> float:
        """Return the paper's cost: the Hausdorff distance in radii, plus the regulariser."""
        hausdorff = max(np.percentile(side, 95) for side in self._gaps(fit, np.inf))
        return float(hausdorff + self.blend.regularisation * self.blend.roughness(fit))

    def _descended(self, fit: Fit, led: Pulls | None, rounds: int, probes: int) -> Fit:
        samples, moving = self.blend.sketch.samples, self.working.moving.sketch
        target, random = moving.samples, np.random.default_rng(0)
        for _ in range(rounds):
            own, other = (random.permutation(len(side))[:probes] for side in (samples, target))
            near = mixture_pulls(
                samples.at(fit.points),
                target,
                min(target.spacing / 2, 0.05),
                3,
                (own, other),
                moving.is_surface,
            )
            pulls = near.weighing(1).plus(led and _tempered(led, fit).weighing(0.25))
            fit = self._improved(fit, pulls)
        return fit

    def _improved(self, fit: Fit, pulls: Pulls | None) -> Fit:
        return self.blend.improved(fit, self._pinned(fit).plus(pulls and pulls.weighing(1)))

    def _pinned(self, fit: Fit) -> Pulls:
        """Ten landmarks or more weigh as much as all the points."""
        here, there = self.working.landmarks
        pulls = pulls_on_samples(self.blend.sketch, here, there, fit.pose)
        return pulls._replace(weights=pulls.weights / max(10, len(here)))

    def _gaps(self, fit: Fit, within: float) -> tuple[np.ndarray, np.ndarray]:
        posed = self.blend.sketch.samples.at(fit.points)
        return gaps(posed, self.working.moving.sketch.samples, within)

    def _judged(self, start: Start, fit: Fit) -> Trial:
        """Strain counts towards the misfit, as enough of it lays any shape on any other."""
        there, back = self._gaps(fit, REACH)
        scale, strain = self.blend.sketch.stretch(fit.points, there < REACH)
        resizing = min(abs(np.log(scale / self.working.stated_scale)), 0.4)
        misfit = (there.mean() + back.mean()) / 2
        misfit += _STRAIN_WEIGHT * strain + _SCALE_WEIGHT * resizing
        if len((pinned := self._pinned(fit)).rows):
            misfit += lengths(fit.points[pinned.rows] - pinned.targets).mean()
        return Trial(start, fit, float(misfit), float(abs(there.mean() - back.mean()) / 2), strain)


def _tempered(pulls: Pulls, fit: Fit) -> Pulls:
    """Give little say to the correspondences that the others contradict."""
    misses = lengths(fit.points[pulls.rows] - pulls.targets)
    return pulls._replace(weights=1 / (1 + (misses / (3 * np.median(misses) + 1e-9)) ** 2))
