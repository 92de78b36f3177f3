"""Training the feature network, on simulated pairs and on a lab's own aligned ones."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation
from napari_reg.keypoints.learned import LearnedFeatures
from napari_reg.keypoints.view import upright
from napari_reg.networks.features import FeatureBlueprint, network_input
from napari_reg.optimisation.scene import Scene
from napari_reg.training import contrastive
from napari_reg.training.aligned_pairs import AlignedPair
from napari_reg.training.contrastive import BATCH, Example
from napari_reg.training.loop import Task
from napari_reg.training.simulated_tissue import Simulator

_TEST_PAIRS = 64
# Each takes about 4 MB of memory.
MAX_PAIRS = 1000
_HELD_OUT = 5  # one pair in so many


class FeatureTask(Task):
    """Progress is measured on `held_out`, or else on simulated pairs that training never sees."""

    blueprint = FeatureBlueprint()

    def __init__(
        self,
        own: Sequence[Example] = (),
        held_out: Sequence[Example] = (),
        start: str | Path | None = None,
    ) -> None:
        super().__init__(start)
        self._own, self._held_out = own, held_out
        self._stream = SimulatedStream()
        self.data = "simulated pairs" + f", and {len(own)} views of aligned pairs" * bool(own)
        tested_on = "held-out pairs of yours" if held_out else "simulated pairs"
        self.score_name = f"Share of places matched in {tested_on}"

    def loss(self, network: Any, done: float, rng: np.random.Generator) -> Tensor:
        # Half stay simulated, so that a few own pairs do not wipe out what the network knows.
        own = self._own
        batch = [own[row] for row in rng.integers(len(own), size=BATCH // 2)] if own else []
        batch += [self._stream.draw(rng) for _ in range(BATCH - len(batch))]
        return contrastive.loss(network, batch, rng)

    def validate(self, network: Any) -> float:
        return contrastive.matched_share(network, self._tests)

    @cached_property
    def _tests(self) -> list[Example]:
        if held_out := self._held_out:
            return [held_out[row % len(held_out)] for row in range(max(_TEST_PAIRS, len(held_out)))]
        simulator = Simulator(1)
        return [simulated_example(simulator) for _ in range(_TEST_PAIRS)]


def simulated_example(simulator: Simulator) -> Example:
    first, second = (Level(view, Grid.upright(view.shape[1:])) for view in simulator.pair())
    return _example(first, second)


class SimulatedStream:
    """Draws from the latest simulated pairs, since a new one costs more than a crop of it."""

    def __init__(self) -> None:
        self._latest: deque[Example] = deque(maxlen=400)
        self._drawn = 0

    def draw(self, rng: np.random.Generator) -> Example:
        if self._drawn % 16 == 0 or len(self._latest) < 32:
            self._latest.append(simulated_example(Simulator(int(rng.integers(2, 2**32)))))
        self._drawn += 1
        return self._latest[rng.integers(len(self._latest))]


def own_examples(pairs: Sequence[AlignedPair]) -> tuple[list[Example], list[Example]]:
    """Return the examples to learn from, and those of the pairs held out to measure progress."""
    if len(pairs) > MAX_PAIRS:
        raise InputError(
            f"There are {len(pairs)} pairs, over the limit of {MAX_PAIRS}; give fewer."
        )
    own: list[Example] = []
    held_out: list[Example] = []
    for number, pair in enumerate(pairs, start=1):
        (own if number % _HELD_OUT else held_out).extend(_at_working_sizes(pair))
    return own, held_out


def _at_working_sizes(aligned: AlignedPair) -> list[Example]:
    """Return the pair at about the sizes at which the stages show it to the network."""
    scene = Scene(*aligned.load(), Preparation("stains"))
    try:
        shares = scene.overlap
    except InputError as error:
        raise InputError(f"{aligned.source}: {error}") from None
    if max(shares) < 0.25:
        raise InputError(f"{aligned.source}: the images barely overlap; give their transform.")
    examples = []
    for size in (0.9 * LearnedFeatures.size, 1.2 * LearnedFeatures.size):
        spacing = scene.width * np.sqrt(shares[0]) / size
        fixed, moving = scene.fixed(spacing), scene.moving(spacing)
        shared = upright(moving.resampled(fixed.grid).trimmed(0), spacing).grid
        examples.append(_example(fixed.resampled(shared), moving.resampled(shared)))
    return examples


def _example(first: Level, second: Level) -> Example:
    return torch.cat([network_input(first), network_input(second), first.valid * second.valid])
