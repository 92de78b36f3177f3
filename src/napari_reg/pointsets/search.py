"""Tries every start, and chooses among the outcomes."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.blend import Blend
from napari_reg.pointsets.cloud import lengths
from napari_reg.pointsets.fitting import Fitter, Trial
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.poses import mirror_margin
from napari_reg.pointsets.starts import starts_for
from napari_reg.pointsets.working import Working

# Fits further apart than this, in radii, are different answers.
_DIFFERENT = 0.3
# Misfits within this ratio are a tie.
TIE = 1.08
# Above this strain limbs have moved far, and may have come to touch.
_BENT = 0.06


class Found(NamedTuple):
    """Fixed points `here` belong `there` in the moving shape, which `pose` takes them near.

    `margin` is the factor by which the best different answer fits worse, if there was one, and
    `mirror_margin` the same for the mirror image, where only the outline tells the sides apart.
    """

    pose: np.ndarray
    here: np.ndarray
    there: np.ndarray
    margin: float | None
    mirror_margin: float | None
    cost: float


Step = TypeVar("Step")


def search(
    working: Working,
    blend_on: Callable[[Sketch], Blend],
    report: Callable[[float, np.ndarray, float], Step],
) -> Generator[Step, None, Found]:
    """Yield what `report` makes of the share done, and of the best pose and misfit so far."""
    # Where limbs touch, distances along the shape are cut short, so the more open shape is bent.
    fixed, moving = working.fixed.sketch, working.moving.sketch
    are_surfaces = fixed.is_surface and moving.is_surface
    is_reversed = are_surfaces and moving.openness > 1.05 * fixed.openness
    working = working.reversed() if is_reversed else working
    forward = np.linalg.inv if is_reversed else np.asarray
    fitter, starts = Fitter(blend_on(working.fixed.sketch), working), starts_for(working)

    trials: list[Trial] = []
    for start in starts:
        trials.append(fitter.tried(start))
        best = _best(trials)
        yield report(0.6 * len(trials) / len(starts), forward(best.fit.pose), best.misfit)
    finalists = _finalists(trials)
    rigid = sorted((one for one in trials if not one.start.pulls), key=lambda one: one.misfit)
    trials = []
    for trial in finalists:
        trials.append(fitter.finished(trial, as_wholes=bool(trial.start.pulls)))
        best = _best(trials)
        yield report(0.6 + 0.3 * len(trials) / len(finalists), forward(best.fit.pose), best.misfit)
    # A graph of neighbours joins limbs that touch. Transport from a rigid pose is not misled so.
    may_be_misled = are_surfaces and not (best.start.exact or working.fixed.sketch.is_mesh)
    if may_be_misled and best.strain > _BENT:
        trials += [fitter.finished(trial, as_wholes=True) for trial in rigid[:2]]
        best = _best(trials)
        yield report(1, forward(best.fit.pose), best.misfit)

    pairs = best.start.exact or (working.fixed.sketch.samples.points, best.fit.points)
    here, there = pairs[::-1] if is_reversed else pairs
    rivals = [trial.misfit for trial in trials if _differ(trial, best) and not best.start.exact]
    floor = best.unshared - 1e-3
    margin = (min(rivals) - floor) / (best.misfit - floor) if rivals else None
    mirror = None
    if are_surfaces and not (best.start.exact or working.is_guided):
        poses, scale = [start.pose for start in starts], float(matrices.mean_scale(best.start.pose))
        mirror = mirror_margin(working.fixed.sketch, working.moving.sketch, poses, scale)
    return Found(forward(best.fit.pose), here, there, margin, mirror, fitter.cost(best.fit))


def _best(trials: list[Trial]) -> Trial:
    """The first wins a tie with a different answer, and exact matches win all but a rout."""
    first, best = trials[0], min(trials, key=lambda trial: trial.misfit)
    if first.start.exact:
        return first if first.misfit <= 1.25 * best.misfit + 1e-3 else best
    return first if first.misfit <= TIE * best.misfit + 1e-3 and _differ(first, best) else best


def _finalists(trials: list[Trial]) -> list[Trial]:
    """Return the best trial, the next best, and the best with a different answer, in order."""
    best = _best(trials)
    if best.start.exact:
        return [best]
    others = sorted((trial for trial in trials if trial is not best), key=lambda one: one.misfit)
    kept = [best, *others[:1], *[trial for trial in others if _differ(trial, best)][:1]]
    return [trial for trial in trials if any(trial is one for one in kept)]


def _differ(first: Trial, second: Trial) -> bool:
    return bool(lengths(first.fit.points - second.fit.points).mean() > _DIFFERENT)
