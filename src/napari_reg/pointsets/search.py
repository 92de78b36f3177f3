"""Fits the blended model from each start, and chooses among the outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_reg.pointsets.blend import Blend, Fit
from napari_reg.pointsets.cloud import gaps, lengths
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.matching import Pulls, mixture_pulls, pulls_on_samples
from napari_reg.pointsets.starts import Start

# Lengths are in radii. A point further off than this counts as unmatched.
_REACH = 0.2
_STRAIN_WEIGHT, _SCALE_WEIGHT = 0.3, 0.05
# Fits further apart than this are different answers, and misfits within this ratio are a tie.
_DIFFERENT = 0.3
TIE = 1.08


class Trial(NamedTuple):
    start: Start
    fit: Fit
    misfit: float
    unshared: float  # the part of it that comes from one shape having more than the other


@dataclass(frozen=True)
class Fitter:
    blend: Blend
    moving: Sketch
    landmarks: np.ndarray  # (2, N, ndim)
    stated_scale: float

    def tried(self, start: Start) -> Trial:
        """Follow the initial correspondences, then briefly the nearest points as well."""
        fit = self.blend.start(start.pose)
        for _ in range(8 if start.pulls or self.landmarks.size else 0):
            fit = self._improved(fit, start.pulls and _tempered(start.pulls, fit))
        if not start.exact:  # as samples, unlike the whole clouds, are not the same points
            fit = self._descended(fit, start.pulls, rounds=6, probes=500)
        return Trial(start, fit, *self._misfit(fit))

    def finished(self, trial: Trial, rounds: int) -> Trial:
        if trial.start.exact:
            return trial
        fit = self._descended(trial.fit, None, rounds, len(trial.fit.points))
        return Trial(trial.start, fit, *self._misfit(fit))

    def cost(self, fit: Fit) -> float:
        """Return the paper's cost: the Hausdorff distance in radii, plus the regulariser."""
        posed = gaps(self.blend.sketch.samples.at(fit.points), self.moving.samples)
        hausdorff = max(np.percentile(side, 95) for side in posed)  # as one stray would decide it
        return float(hausdorff + self.blend.regularisation * self.blend.roughness(fit))

    def _descended(self, fit: Fit, led: Pulls | None, rounds: int, probes: int) -> Fit:
        samples, target = self.blend.sketch.samples, self.moving.samples
        random = np.random.default_rng(0)
        for _ in range(rounds):
            own, other = (random.permutation(len(side))[:probes] for side in (samples, target))
            near = mixture_pulls(
                samples.at(fit.points),
                target,
                target.spacing / 2,
                3,
                (own, other),
                self.moving.is_surface,
            ).weighing(1)
            before = fit.points
            fit = self._improved(fit, near.plus(led and _tempered(led, fit).weighing(0.25)))
            if lengths(fit.points - before).mean() < 0.002 * target.spacing:
                break
        return fit

    def _improved(self, fit: Fit, pulls: Pulls | None) -> Fit:
        pinned = self._pinned(fit)
        return self.blend.improved(fit, pinned.plus(pulls and pulls.weighing(1)))

    def _pinned(self, fit: Fit) -> Pulls:
        """Ten landmarks or more weigh as much as all the points."""
        pulls = pulls_on_samples(self.blend.sketch, *self.landmarks, fit.pose)
        return pulls._replace(weights=pulls.weights / max(10, len(pulls.rows)))

    def _misfit(self, fit: Fit) -> tuple[float, float]:
        """Lower is better. Strain counts, as enough of it lays any shape on any other."""
        fixed = self.blend.sketch
        there, back = gaps(fixed.samples.at(fit.points), self.moving.samples, _REACH)
        scale, strain = fixed.stretch(fit.points, there < _REACH)
        resizing = min(abs(np.log(scale / self.stated_scale)), 0.4)
        misfit = (
            (there.mean() + back.mean()) / 2 + _STRAIN_WEIGHT * strain + _SCALE_WEIGHT * resizing
        )
        if self.landmarks.size:
            pinned = self._pinned(fit)
            misfit += lengths(fit.points[pinned.rows] - pinned.targets).mean()
        return float(misfit), float(abs(there.mean() - back.mean()) / 2)


def chosen(trials: list[Trial]) -> tuple[Trial, float | None]:
    """Return the best trial, and by what factor the best different answer fits worse."""
    best = min(trials, key=lambda trial: trial.misfit)
    first = trials[0]
    if first.start.exact and first.misfit <= 1.25 * best.misfit + 1e-3:
        return first, None
    if first.misfit <= TIE * best.misfit + 1e-3 and _differ(first, best):
        best = first
    rivals = [trial.misfit for trial in trials if _differ(trial, best)]
    floor = best.unshared - 1e-3
    return best, (min(rivals) - floor) / (best.misfit - floor) if rivals else None


def _differ(first: Trial, second: Trial) -> bool:
    return bool(lengths(first.fit.points - second.fit.points).mean() > _DIFFERENT)


def _tempered(pulls: Pulls, fit: Fit) -> Pulls:
    """Give little say to the correspondences that the others contradict."""
    misses = lengths(fit.points[pulls.rows] - pulls.targets)
    return pulls._replace(weights=1 / (1 + (misses / (3 * np.median(misses) + 1e-9)) ** 2))
