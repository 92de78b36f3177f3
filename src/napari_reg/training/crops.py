"""Random crops of pairs to deform: of a lab's images, of simulated scans, of simulated tissue."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Grid, filters, matrices, sampling
from napari_reg.geometry.level import Level
from napari_reg.training import chance
from napari_reg.training.devices import sent
from napari_reg.training.simulated_scans import Anatomy, Tissue, field_of_view
from napari_reg.training.simulated_tissue import SIDE, Simulator
from napari_reg.training.subjects import Subject, mapped

Synthetic = Literal["same", "any", "ultrasound"]

# The mean length of a random bend at most, as a share of the image's width.
_KNOWN_BEND, _ADDED_BEND = 0.07, 0.025
_FAN_WIDTH = 0.45  # of the brain's


class Crop(NamedTuple):
    """Two images on one lattice, with what is known of them.

    labels: the label codes of both. truth: the flow that aligns them.
    alike: whether their views can be compared pixel by pixel.
    """

    fixed: Level
    moving: Level
    labels: tuple[Tensor, Tensor] | None = None
    truth: Tensor | None = None
    alike: bool = False

    def to(self, device: torch.device) -> Crop:
        fixed, moving = (_level(sent(x.values, device), sent(x.valid, device)) for x in self[:2])
        labels = self.labels and (sent(self.labels[0], device), sent(self.labels[1], device))
        truth = None if self.truth is None else sent(self.truth, device)
        return Crop(fixed, moving, labels, truth, self.alike)


@dataclass(frozen=True)
class Cropping:
    """Crops have `side` pixels, of which `size` would span the subject, and turn by `max_turn`."""

    size: int
    side: int
    max_turn: float

    def places(
        self, rng: np.random.Generator, box: Grid, width: float, most: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the world points of a bent crop and of a straight one, and the flow between."""
        ndim, shape = box.ndim, [self.side] * box.ndim
        spacing = width / self.size * rng.lognormal(0, 0.06)
        room = np.maximum(box.extent / 2 - 0.35 * self.side * spacing, 0) / box.spacing
        centre = box.index_to_world((np.array(box.shape) - 1) / 2 + rng.uniform(-room, room))
        linear = chance.turn(rng, ndim, self.max_turn) * spacing
        linear[:, 0] *= rng.choice([-1, 1])
        middle = np.full(ndim, (self.side - 1) / 2)
        to_world = matrices.homogeneous(linear[:, ::-1], centre - linear @ middle)
        # Prealignment is never exact.
        slip = rng.normal(0, rng.uniform(0, 0.04), (ndim, ndim))
        slip = matrices.homogeneous(slip, rng.normal(0, 0.01 * self.size, ndim) - slip @ middle)
        flow = chance.bend(rng, shape, self.size, most)
        flow += sampling.lattice(slip * rng.random(), shape, flow)
        straight = sampling.lattice(to_world, shape, flow)
        return straight + mapped(matrices.homogeneous(linear[:, ::-1]), flow), straight, flow


@dataclass(frozen=True)
class OwnImages:
    """The listed `pairs` of subjects, or with none any two."""

    cropping: Cropping
    subjects: Sequence[Subject]
    pairs: Sequence[tuple[Subject, Subject]] = ()

    def draw(self, rng: np.random.Generator) -> Crop:
        pairs = self.pairs
        both = pairs[int(rng.integers(len(pairs)))] if pairs else _two(self.subjects, rng)
        fixed, moving = both
        bent, straight, _ = self.cropping.places(rng, fixed.box, fixed.width, _ADDED_BEND)
        places = bent, mapped(fixed.placing(moving), straight)
        images = [_exposed(_seen(s.image, at), rng) for s, at in zip(both, places) if s.image]
        labels = [s.labels.at(at) for s, at in zip(both, places) if s.labels]
        codes = (labels[0], labels[1]) if labels[1:] else None
        return Crop(images[0], images[1], codes, alike=True)


@dataclass(frozen=True)
class SimulatedScans:
    """Scans drawn from label maps: in the "same" contrast, in "any" two, or with "ultrasound"."""

    cropping: Cropping
    subjects: Sequence[Subject]
    anatomy: Anatomy
    kind: Synthetic

    def draw(self, rng: np.random.Generator) -> Crop:
        fixed, moving = _two(self.subjects, rng)
        if self.kind == "ultrasound":
            return self._with_ultrasound(fixed, rng)
        bent, straight, _ = self.cropping.places(rng, fixed.box, fixed.width, _ADDED_BEND)
        codes = [_sampled(fixed, bent), _sampled(moving, mapped(fixed.placing(moving), straight))]
        contrasts = [self.anatomy.contrast(rng)] * 2
        if self.kind == "any":
            contrasts[1] = self.anatomy.contrast(rng)
        outer = self.anatomy.mask_of(Tissue.HEAD, Tissue.FLUID)
        if rng.random() < 0.7:  # as after skull stripping
            contrasts = [contrast * ~outer.numpy() for contrast in contrasts]
        first, second = (_level(self.anatomy.scan(*seen, rng)) for seen in zip(codes, contrasts))
        inner = [(samples[0] * ~outer[samples[0]]) for samples in codes]
        return Crop(first, second, (inner[0], inner[1]), alike=self.kind == "same")

    def _with_ultrasound(self, subject: Subject, rng: np.random.Generator) -> Crop:
        width = _FAN_WIDTH * subject.width * rng.uniform(0.85, 1.45)
        inner = subject.box.padded(-np.array(subject.box.shape) // 8)
        bent, straight, flow = self.cropping.places(rng, inner, width, _KNOWN_BEND)
        centre = straight.flatten(1)[:, rng.integers(straight[0].numel())]
        waves = straight.new_tensor(rng.normal(0, 12 / width, (4, len(centre))))
        radius = width * rng.uniform(-0.05, 0.35)

        def with_lesion(places: Tensor) -> Tensor:
            offsets, codes = places.flatten(1) - centre[:, None], _sampled(subject, places)
            reach = radius * (1 + 0.15 * (waves @ offsets).sin().sum(dim=0))
            inside = (offsets.square().sum(dim=0).sqrt() < reach).view_as(codes[0])
            grows = self.anatomy.mask_of(Tissue.WHITE, Tissue.CORTEX, Tissue.DEEP)
            return codes.masked_fill(inside & grows[codes[0]], self.anatomy.lesion)

        codes = [with_lesion(bent), with_lesion(straight)]

        def scan(seen: Tensor) -> Level:
            image = self.anatomy.scan(seen, self.anatomy.contrast(rng, like_t1=0.75), rng)
            mottle = chance.clouds(rng, image.shape[1:], rng.uniform(1.5, 4))
            image *= 1 + mottle * (0.03 + 0.15 * (seen[:1] == self.anatomy.lesion))
            image = filters.gaussian(image, [round(rng.uniform(0.4, 1.2), 1)] * len(centre))
            return _level(image, field_of_view(rng, image.shape[1:], 0.4).float())

        is_echo = rng.random() < 0.9
        fixed = _level(*self.anatomy.ultrasound(codes[0], rng)) if is_echo else scan(codes[0])
        return Crop(fixed, scan(codes[1]), truth=flow)


@dataclass(frozen=True)
class SimulatedTissue:
    """Pairs from the `Simulator`, each made from one of `seeds`, with a known bend."""

    cropping: Cropping
    seeds: range

    def draw(self, rng: np.random.Generator) -> Crop:
        views = _simulated_pair(self.seeds[rng.integers(len(self.seeds))])[:: rng.choice([-1, 1])]
        box = Grid.upright((SIDE, SIDE))
        *places, flow = self.cropping.places(rng, box, self.cropping.size, _KNOWN_BEND / 2)
        fixed, moving = (_seen(Level(view.float(), box), at) for view, at in zip(views, places))
        return Crop(fixed, moving, truth=flow)


Source = OwnImages | SimulatedScans | SimulatedTissue


@lru_cache(maxsize=4000)
def _simulated_pair(seed: int) -> list[Tensor]:
    return [view.half() for view in Simulator(seed).pair()]


def _two(subjects: Sequence[Subject], rng: np.random.Generator) -> tuple[Subject, Subject]:
    first, second = rng.choice(len(subjects), 2, replace=len(subjects) < 2)
    return subjects[first], subjects[second]


def _level(values: Tensor, weight: Tensor | None = None) -> Level:
    return Level(values, Grid.upright(values.shape[1:]), weight)


def _seen(image: Level, places: Tensor) -> Level:
    return _level(*image.sample(mapped(sampling.world_to_cube(image.grid), places)))


def _exposed(level: Level, rng: np.random.Generator) -> Level:
    """Return the image as another scan of it might be: lighter or darker, and noisier."""
    values = level.values.clamp(min=0) ** rng.lognormal(0, 0.15) * rng.lognormal(0, 0.1)
    noise = rng.uniform(0, 0.02) * chance.clouds(rng, values.shape[1:], 0)
    return level.with_values(values + noise * (values > 0))


def _sampled(subject: Subject, places: Tensor) -> Tensor:
    """Return the codes at each pixel's centre and on either side of it, for partial volumes."""
    assert subject.labels
    corner, flat = np.ravel_multi_index([1] * len(places), places.shape[1:]), places.flatten(1)
    diagonal = (flat[:, corner] - flat[:, 0]).view(-1, *[1] * len(places))
    shifts = (share * diagonal for share in (0, -0.33, 0.33))
    return torch.stack([subject.labels.at(places + shift) for shift in shifts])
