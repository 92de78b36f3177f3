"""What the feature network learns from: simulated pairs, and a lab's own aligned ones."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from napari_reg.deferred import torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid
from napari_reg.geometry.level import Level
from napari_reg.geometry.pyramid import Preparation
from napari_reg.keypoints.learned import LearnedFeatures
from napari_reg.keypoints.view import upright
from napari_reg.networks.features import network_input
from napari_reg.optimisation.scene import Scene
from napari_reg.training.aligned_pairs import AlignedPair
from napari_reg.training.contrastive import Example
from napari_reg.training.simulation import Simulator

# Each takes about 4 MB of memory.
MAX_PAIRS = 1000
_HELD_OUT = 5  # one pair in so many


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
