"""One run of training for the feature network, from examples to a weights file."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.deferred import torch
from napari_reg.errors import InputError
from napari_reg.networks import weights_file
from napari_reg.networks.features import KIND, build_network, load_network
from napari_reg.training import contrastive
from napari_reg.training.contrastive import BATCH, Example
from napari_reg.training.examples import SimulatedStream, simulated_example
from napari_reg.training.simulation import Simulator

CHECKPOINT_SECONDS = 60.0
_TEST_PAIRS = 64
_FIRST_RATE, _LATER_RATE = 4e-3, 1e-3


@dataclass(frozen=True)
class TrainingProgress:
    """`matched` is the share of places rightly matched in held-out pairs, where it was measured."""

    step: int
    loss: float | None = None
    matched: float | None = None


def checkpoint_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.checkpoint{out.suffix}")


def check_destination(out: Path) -> None:
    """Raise now the InputError that saving would raise after all the work."""
    io.check_writable(out)
    for path in (out, checkpoint_path(out)) if out.name else (out,):
        if os.path.lexists(path):
            raise InputError(f"'{path}' exists already; choose another name for the new weights.")


def train_features(
    out: Path,
    steps: int,
    own: Sequence[Example] = (),
    held_out: Sequence[Example] = (),
    *,
    start: Path | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> Iterator[TrainingProgress]:
    """Train on simulated pairs and a lab's `own`, and save the weights as `out`.

    Training continues from the file `start`; without one, from the shipped weights if there are
    own pairs, and else from scratch. Progress is measured on `held_out`, or on simulated pairs
    that training never sees. Until the end a checkpoint lies beside `out`.
    """
    check_destination(out)
    if start or own:
        network, rate = load_network(start or "", device), _LATER_RATE
    else:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network, rate = build_network().to(device), _FIRST_RATE
    if held_out:
        tests = [
            held_out[index % len(held_out)] for index in range(max(_TEST_PAIRS, len(held_out)))
        ]
    else:
        simulator = Simulator(seed + 1)
        tests = [simulated_example(simulator) for _ in range(_TEST_PAIRS)]
    yield TrainingProgress(0, matched=contrastive.matched_share(network, tests))

    rng, stream = np.random.default_rng(seed), SimulatedStream(seed)

    def batch() -> list[Example]:
        # Half stay simulated, so that a few own pairs do not wipe out what the network knows.
        picked = [own[row] for row in rng.integers(len(own), size=BATCH // 2)] if own else []
        return picked + [stream.draw() for _ in range(BATCH - len(picked))]

    saved_at = time.monotonic()
    for step, loss in enumerate(contrastive.train(network, batch, steps, rate, rng), start=1):
        matched = None
        if step == steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            with io.atomic(out if step == steps else checkpoint_path(out)) as draft:
                draft.write_bytes(weights_file.to_bytes(network, KIND))
            matched, saved_at = contrastive.matched_share(network, tests), time.monotonic()
        if step == steps:
            checkpoint_path(out).unlink(missing_ok=True)
        yield TrainingProgress(step, loss, matched)
