"""Bayesian optimisation whose intervals are calibrated by conformal prediction."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError

COVERAGE = 0.8
_FIRST_DESIGN, _CANDIDATES = 7, 512
# How much each hit or miss moves the level that is asked of the calibration scores.
_ADAPTATION = 0.1


class Proposal(NamedTuple):
    """A place to try and, after the first design, the `interval` that its loss should lie in."""

    place: np.ndarray
    mean: float = math.nan
    deviation: float = math.nan
    interval: tuple[float, float] | None = None

    def covers(self, loss: float) -> bool | None:
        return None if self.interval is None else self.interval[0] <= loss <= self.interval[1]


class ConformalOptimiser:
    """Minimises a loss over the unit cube: `propose` a place, then `observe` its loss.

    A Gaussian process fitted to a few rough values is surer than it should be. So its deviations
    are scaled by a quantile of its own standardised errors, and the place with the lowest end of
    that interval is tried. Proposals are not exchangeable with what went before, which is why the
    quantile's level adapts to the misses (Gibbs and Candès, 2021).
    """

    def __init__(self, size: int, snapped: Callable[[np.ndarray], np.ndarray], seed: int) -> None:
        from scipy.stats import qmc

        if not find_spec("botorch"):
            raise InputError('Tuning needs BoTorch; run: pip install "napari-reg[tune]"')
        self.places: list[np.ndarray] = []
        self.losses: list[float] = []
        self._snapped, self._random = snapped, np.random.default_rng(seed)
        self._design = list(snapped(qmc.LatinHypercube(size, seed=seed).random(_FIRST_DESIGN)))
        self._level = COVERAGE
        self._surprises: list[float] = []

    def propose(self) -> Proposal:
        if len(self.losses) < _FIRST_DESIGN:
            return Proposal(self._design.pop())
        model = self._fitted()
        width = self._width(model)
        candidates = torch.from_numpy(self._candidates())[:, None]
        with torch.no_grad():
            best = candidates[self._acquisition(model, width)(candidates).argmax()]
            seen = model.posterior(best, observation_noise=True)
            mean, deviation = float(seen.mean), float(seen.variance.sqrt())
        interval = mean - width * deviation, mean + width * deviation
        return Proposal(best[0].numpy(), mean, deviation, interval)

    def observe(self, proposal: Proposal, loss: float) -> None:
        self.places.append(proposal.place)
        self.losses.append(loss)
        if proposal.interval:
            self._surprises.append(abs(loss - proposal.mean) / proposal.deviation)
            self._level += _ADAPTATION * (COVERAGE - bool(proposal.covers(loss)))

    def _acquisition(self, model: Any, width: float) -> Callable[[Tensor], Tensor]:
        from botorch.acquisition import UpperConfidenceBound

        return UpperConfidenceBound(model, beta=width**2, maximize=False)

    def _width(self, model: Any) -> float:
        """Return the interval's half-width in deviations.

        The scores are the errors of real forecasts, and leave-one-out errors for the first design.
        """
        with torch.no_grad():
            prior = model.likelihood(model.forward(model.train_inputs[0]))
            precision = torch.linalg.inv(prior.covariance_matrix)
            left_out = precision @ (model.train_targets - prior.mean) / precision.diagonal().sqrt()
        scores = np.sort([*left_out.abs()[:_FIRST_DESIGN].tolist(), *self._surprises])
        ranks = np.arange(1, len(scores) + 1) / (len(scores) + 1)
        return float(np.interp(self._level, ranks, scores))

    def _fitted(self) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # BoTorch's advice is for its own users
            from botorch.models import SingleTaskGP
            from botorch.optim.fit import fit_gpytorch_mll_scipy
            from gpytorch.mlls import ExactMarginalLogLikelihood

            places, losses = (torch.from_numpy(np.array(v)) for v in (self.places, self.losses))
            model = SingleTaskGP(places, losses[:, None])
            likelihood = ExactMarginalLogLikelihood(model.likelihood, model)
            fit_gpytorch_mll_scipy(likelihood, options={"maxiter": 30, "ftol": 1e-4})
        return model.eval()

    def _candidates(self) -> np.ndarray:
        """Return untried places, half of them anywhere and half near the best so far."""
        tried, random = np.array(self.places), self._random
        leaders = tried[random.choice(np.argsort(self.losses)[:3], _CANDIDATES)]
        near = leaders + random.normal(size=leaders.shape) * random.uniform(
            0, 0.3, (_CANDIDATES, 1)
        )
        places = self._snapped(np.vstack([random.random(leaders.shape), near]))
        is_new = np.abs(places[:, None] - tried).max(axis=2).min(axis=1) > 0.01
        return places[is_new] if is_new.any() else places
