"""Training the feature network, on simulated pairs and on a lab's own aligned ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.deferred import Tensor
from napari_reg.networks.features import FeatureBlueprint
from napari_reg.training import contrastive
from napari_reg.training.contrastive import BATCH, Example
from napari_reg.training.examples import SimulatedStream, simulated_example
from napari_reg.training.loop import Task
from napari_reg.training.simulation import Simulator

_TEST_PAIRS = 64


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
