"""Training a deformation network: on images alone, with labels, or on simulations."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from napari_reg import io
from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry.level import Level
from napari_reg.geometry.pyramid import Preparation
from napari_reg.networks import flows, weights_file
from napari_reg.networks.blueprints import DeformationBlueprint
from napari_reg.networks.views import CONTRASTS, viewed
from napari_reg.training import losses
from napari_reg.training.contrasts import Anatomy, Tissue
from napari_reg.training.crops import (
    Crop,
    Cropping,
    OwnImages,
    SimulatedScans,
    SimulatedTissue,
    Source,
    Synthetic,
)
from napari_reg.training.loop import Task, mixed_precision
from napari_reg.training.subjects import Subject, list_files, load_subjects, split

_BATCH = {2: 4, 3: 1}
_RATE = {2: 2e-3, 3: 1e-3}
_TESTS = {2: 48, 3: 8}
_SIDE = {2: 128, 3: 48}
_TISSUE_PAIRS = 3000
_COARSE_LEVELS = 0.3  # the weight of each, beside the finest
_MATCHING = 0.2

_DEFAULTS: dict[int, dict[str, Any]] = {
    2: {"view": "intensity", "size": 144, "stride": 2, "widths": (16, 32, 32, 32)},
    3: {"view": "intensity", "size": 72, "stride": 1, "widths": (8, 16, 24, 24)},
}
_FOR_TISSUE = {"view": "features", "size": 352, "stride": 1, "widths": (24, 32, 32), "pooling": 2.5}
_FOR_ULTRASOUND = {
    "view": "detail",
    "size": 64,
    "stride": 2,
    "widths": (16, 24, 24),
    "pooling": 1.5,
}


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
    ) -> None:
        super().__init__()
        self.blueprint, self.smoothness = blueprint, smoothness
        self._source, self._held_out = sources
        self.rate = _RATE[blueprint.ndim]
        self.data = f"{data}; smoothness {smoothness:g}"
        self._has_labels = any(test.labels for test in self.tests)
        measure = "Likeness" if self.tests[0].truth is None else "Error in cells"
        measure = "Dice" if self._has_labels else measure
        self.score_name = f"{measure} on {tested_on}"

    def loss(self, network: Any, done: float, rng: np.random.Generator) -> Tensor:
        crops = [self._source.draw(rng) for _ in range(_BATCH[self.blueprint.ndim])]
        crops, views, (*coarse, finest) = self._estimated(network, crops)
        total = self._misfit(crops, views, finest.resized(views[0].shape[2:]), is_finest=True)
        for estimate in coarse:
            smaller = [flows.rescaled(view, estimate.flow.shape[2:]) for view in views]
            total = total + _COARSE_LEVELS * self._misfit(crops, smaller, estimate)
        for estimate in (*coarse, finest):
            if crops[0].truth is not None and estimate.features is not None:
                total = total + _MATCHING * _mismatch(crops, estimate.features, rng)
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
    ) -> tuple[list[Crop], list[Tensor], list[Any]]:
        device = next(network.parameters()).device
        crops = [crop.to(device) for crop in crops]
        views = [
            torch.stack([viewed(crop[side], self.blueprint.view).values for crop in crops])  # type: ignore[arg-type]
            for side in (0, 1)
        ]
        with mixed_precision(network):
            return crops, views, list(network.estimates(*views))

    def _misfit(
        self, crops: list[Crop], views: list[Tensor], estimate: Any, is_finest: bool = False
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


def _overlap(crop: Crop, estimate: Any, index: int) -> Tensor:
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
    terms = []
    for crop, fixed, moving in zip(crops, *features.chunk(2)):
        truth, weight = _truth(crop, fixed.shape[1:])
        terms.append(losses.mismatch(fixed, flows.warped(moving[None], truth)[0], weight, rng))
    return torch.stack(terms).mean()


def _error(crop: Crop, estimate: Any, index: int) -> Tensor:
    flow = estimate.flow[index]
    truth, weight = _truth(crop, flow.shape[1:])
    if estimate.fixed_flow is not None:
        truth = flows.composed(truth, estimate.fixed_flow[index, None])
    return losses.flow_error(flow, truth[0], weight)


def deformation_task(
    source: Path | None,
    *,
    synthetic: Synthetic | None = None,
    start: str | Path | None = None,
    max_turn: float = 180,
    smoothness: float = 1.0,
    **shape: Any,
) -> DeformationTask:
    """Return the task of learning from a folder or a pair list, or with none from simulated tissue.

    synthetic: the files are label maps, from which scans are simulated.
    start: the weights to be adapted, whose blueprint holds.
    shape: fields of the `DeformationBlueprint`, where the usual ones do not suit.
    """
    if source is None:
        if synthetic:
            raise InputError("Scans are simulated from label maps; give a folder of them.")
        blueprint = _blueprint(2, start, _FOR_TISSUE, shape)
        cropping = _cropping(blueprint, max_turn)
        seeds = range(_TISSUE_PAIRS), range(_TISSUE_PAIRS, 2 * _TISSUE_PAIRS)
        tissue = SimulatedTissue(cropping, seeds[0]), SimulatedTissue(cropping, seeds[1])
        return DeformationTask(blueprint, tissue, "simulated tissue", smoothness)

    files, pairs = list_files(source, are_labels=bool(synthetic))
    ndim = io.read_image(files[0].image or files[0].labels or "").ndim
    blueprint = _blueprint(ndim, start, _FOR_ULTRASOUND if synthetic == "ultrasound" else {}, shape)
    cropping = _cropping(blueprint, max_turn)
    subjects, values = load_subjects(files, Preparation(CONTRASTS[blueprint.view]), blueprint.size)
    sources: list[Source]
    if synthetic:
        anatomy = Anatomy(values)
        groups: Any = split([_round_the_brain(subject, anatomy) for subject in subjects])
        sources = [SimulatedScans(cropping, g or groups[0], anatomy, synthetic) for g in groups]
        data = f"scans simulated ({synthetic}) from {len(subjects)} label maps"
    else:
        groups = split([(subjects[a], subjects[b]) for a, b in pairs] or subjects)
        sources = [
            OwnImages(cropping, subjects, g or groups[0])
            if pairs
            else OwnImages(cropping, g or groups[0])
            for g in groups
        ]
        labelled = sum(subject.labels is not None for subject in subjects)
        data = f"{len(subjects)} images, {labelled} of them with labels"
    data += f" in '{source.absolute().name}', {len(groups[1])} {'pairs ' * bool(pairs)}held out"
    data += f"; turned by up to {max_turn:g} degrees"
    tested_on = "held-out pairs" if groups[1] else "the training pairs (too few to hold any out)"
    return DeformationTask(blueprint, (sources[0], sources[1]), data, smoothness, tested_on)


def _blueprint(
    ndim: int, start: str | Path | None, usual: dict[str, Any], asked: dict[str, Any]
) -> DeformationBlueprint:
    asked = {name: value for name, value in asked.items() if value is not None}
    if start:
        blueprint = weights_file.load(start, DeformationBlueprint, ndim).blueprint
        for name, value in asked.items():
            if name != "size" and getattr(blueprint, name) != value:
                raise InputError(
                    f"The weights '{start}' have another {name}; leave that option or --start out."
                )
        usual = blueprint.model_dump()
    try:
        fields = {"architecture": "dual-prnet", "ndim": ndim} | _DEFAULTS[ndim] | usual | asked
        return DeformationBlueprint(**fields)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(
            f"No such network can be built ({' '.join([*map(str, problem['loc']), reason])}); "
            "change that option."
        ) from None


def _cropping(blueprint: DeformationBlueprint, max_turn: float) -> Cropping:
    multiples = max(2, round(min(_SIDE[blueprint.ndim], blueprint.size) / blueprint.multiple))
    return Cropping(blueprint.size, multiples * blueprint.multiple, max_turn)


def _round_the_brain(subject: Subject, anatomy: Anatomy) -> Subject:
    """Leave the neck and the face out of a subject's box."""
    assert subject.labels
    codes = subject.labels.codes.long()
    inner = (codes > 0) & ~anatomy.mask_of(Tissue.HEAD, Tissue.FLUID)[codes]
    return replace(subject, box=Level(inner[None], subject.labels.grid).trimmed(0).grid)
