"""Training a deformation network: on images alone, with labels, or on simulations."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.networks import flows
from napari_reg.networks.blueprints import DeformationBlueprint
from napari_reg.networks.flows import Estimate
from napari_reg.networks.views import viewed
from napari_reg.training import losses
from napari_reg.training.crops import Crop, Source
from napari_reg.training.devices import device_of, mixed_precision, sent
from napari_reg.training.loop import Task

_BATCH = {2: 4, 3: 1}
_RATE = {2: 2e-3, 3: 1e-3}
_TESTS = {2: 48, 3: 8}
_COARSE_LEVELS = 0.3  # the weight of each, beside the finest
_MATCHING = 0.2  # the weight of matching features, where the true flow is known


class DeformationTask(Task):
    """Uses whatever is known of a crop: its likeness, its labels, or its true flow."""

    blueprint: DeformationBlueprint

    def __init__(
        self,
        blueprint: DeformationBlueprint,
        sources: tuple[Source, Source],
        data: str,
        smoothness: float = 1.0,
        tested_on: str = "held-out pairs",
        start: str | Path | None = None,
    ) -> None:
        super().__init__(start)
        self.blueprint, self.smoothness = blueprint, smoothness
        self._source, self._held_out = sources
        self.rate = _RATE[blueprint.ndim]
        self.data = f"{data}; smoothness {smoothness:g}"
        self._has_labels = any(test.labels for test in self.tests)
        self.is_error = self.tests[0].truth is not None
        measure = "Dice" if self._has_labels else "Error in cells" if self.is_error else "Likeness"
        self.score_name = f"{measure} on {tested_on}"

    def loss(self, network: Any, done: float, rng: np.random.Generator) -> Tensor:
        drawn = [self._source.draw(rng) for _ in range(_BATCH[self.blueprint.ndim])]
        crops, views, (*coarse, finest) = self._estimated(network, drawn)
        total = self._misfit(crops, views, finest.resized(views[0].shape[2:]), is_finest=True)
        for estimate in coarse:
            smaller = [flows.rescaled(view, estimate.flow.shape[2:]) for view in views]
            total = total + _COARSE_LEVELS * self._misfit(crops, smaller, estimate)
        for estimate in (*coarse, finest):
            if crops[0].truth is not None and estimate.features is not None:
                total = total + _MATCHING * _mismatch(drawn, estimate.features, rng)
        return total

    def validate(self, network: Any) -> float:
        scores = []
        for test in (test for test in self.tests if bool(test.labels) == self._has_labels):
            (crop,), views, estimates = self._estimated(network, [test])
            estimate = estimates[-1].resized(views[0].shape[2:])
            if crop.labels:
                scores.append(_overlap(crop, estimate, 0))
            elif crop.truth is not None:
                scores.append(_error(crop, estimate, 0))
            else:
                scores.append(losses.likeness(*(view[0] for view in estimate.aligned(*views))))
        return float(torch.stack(scores).mean())

    @cached_property
    def tests(self) -> list[Crop]:
        rng = np.random.default_rng(0)
        return [self._held_out.draw(rng) for _ in range(_TESTS[self.blueprint.ndim])]

    def _estimated(
        self, network: Any, crops: list[Crop]
    ) -> tuple[list[Crop], list[Tensor], list[Estimate]]:
        crops = [crop.to(device_of(network)) for crop in crops]
        views = [
            torch.stack([viewed(level, self.blueprint.view).values for level in side])
            for side in zip(*(crop[:2] for crop in crops))
        ]
        coarsest = [side // self.blueprint.multiple for side in crops[0].fixed.grid.shape]
        with mixed_precision(network, coarsest):
            return crops, views, list(network.estimates(*views))

    def _misfit(
        self, crops: list[Crop], views: list[Tensor], estimate: Estimate, is_finest: bool = False
    ) -> Tensor:
        terms = []
        aligned = estimate.aligned(*views) if crops[0].alike else None
        for index, crop in enumerate(crops):
            if crop.truth is not None:
                terms.append(_error(crop, estimate, index))
                continue
            whole = estimate.flow[index]
            if estimate.fixed_flow is not None:
                whole = whole - estimate.fixed_flow[index]
            terms.append(self.smoothness * losses.roughness(whole))
            if aligned:
                terms.append(1 - losses.likeness(aligned[0][index], aligned[1][index]))
            if crop.labels and is_finest:
                terms.append(1 - _overlap(crop, estimate, index))
        return torch.stack(terms).sum() / len(crops)


def _overlap(crop: Crop, estimate: Estimate, index: int) -> Tensor:
    assert crop.labels
    shape = crop.labels[0].shape
    estimate = estimate if estimate.flow.shape[2:] == shape else estimate.resized(shape)
    back = None if estimate.fixed_flow is None else estimate.fixed_flow[index]
    return losses.soft_dice(*crop.labels, estimate.flow[index], back)


def _truth(crop: Crop, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """Return the true flow as a batch of one, and where it counts, on a lattice of `shape`."""
    assert crop.truth is not None
    return flows.resized(crop.truth[None], shape), flows.rescaled(crop.fixed.valid, shape)


def _mismatch(crops: list[Crop], features: Tensor, rng: np.random.Generator) -> Tensor:
    """The crops are those on the CPU, where the places to compare are drawn."""
    terms = []
    for crop, fixed, moving in zip(crops, *features.chunk(2)):
        truth, weight = _truth(crop, fixed.shape[1:])
        aligned = flows.warped(moving[None], sent(truth, moving.device))[0]
        terms.append(losses.mismatch(fixed, aligned, weight, rng))
    return torch.stack(terms).mean()


def _error(crop: Crop, estimate: Estimate, index: int) -> Tensor:
    flow = estimate.flow[index]
    truth, weight = _truth(crop, flow.shape[1:])
    if estimate.fixed_flow is not None:
        truth = flows.composed(truth, estimate.fixed_flow[index, None])
    return losses.flow_error(flow, truth[0], weight)
