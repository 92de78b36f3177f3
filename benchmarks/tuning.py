"""The tuner against random search and plain Bayesian optimisation: python benchmarks/tuning.py

The loss is the tuner's own: the log of the mean error over that of the default settings, here for
the five settings of the `shapes` stage. Each seed has two pairs of its own: a simulated 2D figure
in two poses, with noise. To keep 900 evaluations short, each is only the first fit of the blended
model, which is what those settings act on. Every method spends 30 evaluations, of which the first
is the default; the two Bayesian ones share their first design and their Gaussian process, and the
plain one takes BoTorch's log expected improvement. Coverage is the share of the intervals, each
stated before its evaluation, that held the loss. --seeds A B runs other seeds than 0 to 9.
"""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from botorch.acquisition import LogExpectedImprovement
from scipy import stats
from tables import row, table

from napari_reg.geometry import Landmarks, matrices
from napari_reg.pointsets.fitting import Fitter
from napari_reg.pointsets.shape import Shape
from napari_reg.pointsets.starts import Start, starts_for
from napari_reg.pointsets.working import Working
from napari_reg.samples.creature import Creature
from napari_reg.stages import Shapes
from napari_reg.transforms import Affine
from napari_reg.tuning.optimiser import COVERAGE, ConformalOptimiser, Proposal
from napari_reg.tuning.space import Space
from napari_reg.tuning.tuner import loss_of

EVALUATIONS = 30
SPACE = Space([Shapes()])


class Plain(ConformalOptimiser):
    def _acquisition(self, model: Any, width: float) -> Any:
        return LogExpectedImprovement(model, min(self.losses), maximize=False)

    def _width(self, model: Any) -> float:
        return float(stats.norm.ppf((1 + COVERAGE) / 2))


class Random(ConformalOptimiser):
    def propose(self) -> Proposal:
        return Proposal(self._snapped(self._random.random(len(SPACE.knobs))))


def objective(seed: int) -> Callable[[np.ndarray], float]:
    pairs = [simulated_pair(2 * seed + number) for number in range(2)]
    error = cache(lambda recipe: np.mean([fit_error(recipe[0], *pair) for pair in pairs]))
    return lambda place: loss_of(error(SPACE.recipe_at(place)), error(SPACE.recipe))


def simulated_pair(seed: int) -> tuple[Working, Start, np.ndarray]:
    figure, random = Creature.of(2), np.random.default_rng(seed)
    fixed, other = figure.skin(400, random), figure.skin(400, random)
    moving = figure.posed(other, seed, 30) + random.normal(0, 0.5, other.shape)
    working = Working.of(Shape(fixed), Shape(moving), Landmarks.empty(2), Affine.identity(2))
    samples = matrices.apply(working.fixed.to_world, working.fixed.sketch.samples.points)
    return working, starts_for(working)[-1], figure.posed(samples, seed, 30)


def fit_error(stage: Shapes, working: Working, start: Start, truth: np.ndarray) -> float:
    fit = Fitter(stage.blend_on(working.fixed.sketch), working).tried(start).fit
    return np.linalg.norm(
        matrices.apply(working.moving.to_world, fit.points) - truth, axis=1
    ).mean()


def search(
    method: type, loss: Callable[[np.ndarray], float], seed: int
) -> tuple[float, list[bool]]:
    optimiser, covered = method(len(SPACE.knobs), SPACE.snapped, seed), []
    for number in range(EVALUATIONS):
        proposal = optimiser.propose() if number else Proposal(SPACE.default)
        optimiser.observe(proposal, seen := loss(proposal.place))
        covered += [proposal.covers(seen)] if proposal.interval else []
    return min(optimiser.losses), covered


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[2:4])) if "--seeds" in sys.argv else range(10)
    methods = {"conformal": ConformalOptimiser, "plain Bayesian": Plain, "random search": Random}
    runs = {name: [] for name in methods}
    for seed in seeds:
        loss = objective(seed)
        for name, method in methods.items():
            runs[name].append(search(method, loss, seed))
    chance = np.array([best for best, _ in runs["random search"]])
    table("Method", "Error over default", "Seeds ahead of random", f"{COVERAGE:.0%} coverage")
    for name, found in runs.items():
        best = np.array([best for best, _ in found])
        covered = [hit for _, hits in found for hit in hits]
        wins = f"{(best < chance).sum()} of {len(best)}" if covered else ""
        coverage = f"{np.mean(covered):.1%} of {len(covered)}" if covered else ""
        row(name, f"{math.exp(best.mean()):.3f}", wins, coverage)
