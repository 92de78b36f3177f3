"""The training loop that all networks share: schedule, checkpoints and resuming."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_reg import io
from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.io.files import reading
from napari_reg.networks import weights_file
from napari_reg.networks.weights_file import TRAINING, Blueprint
from napari_reg.registration import choose_device
from napari_reg.training import records
from napari_reg.training.devices import short_type
from napari_reg.training.records import CurvePoint, Record

CHECKPOINT_SECONDS = 60.0
_VALIDATIONS = 12
_LONGEST_NAME = 255  # bytes, on the usual file systems
_ADAPTING = 0.3  # the share of the rate at which trained weights learn on
_NO_GAIN = "These weights score no better than at the start; train longer, or on more images."


class Task(ABC):
    """Something to learn. All its randomness comes from `rng`, so that a run can be resumed."""

    blueprint: Blueprint
    data: str  # what it learns from, for the model card
    score_name: str  # what `validate` measures, and on what
    is_error = False  # whether a lower score is better
    rate: float = 3e-3

    def __init__(self, start: str | Path | None) -> None:
        self.start = start  # the weights to adapt, if any
        self.memory: dict[str, Tensor] = {}  # what it works out on the way; checkpoints keep it
        self.warning = ""  # at the end, why the weights should not be used

    @abstractmethod
    def loss(self, network: Any, done: float, rng: np.random.Generator) -> Tensor:
        """Return the loss on a new batch, when the share `done` of the run is over."""

    @abstractmethod
    def validate(self, network: Any) -> float:
        """Return the score on examples that `loss` never draws."""


class TrainingProgress(NamedTuple):
    step: int
    score: float | None = None  # where the network was validated


def checkpoint_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.checkpoint{out.suffix}")


def check_destination(out: Path) -> None:
    """Raise now the InputError that saving would raise after all the work."""
    io.check_writable(out)
    if out.suffix.lower() != ".safetensors":
        raise InputError(f"'{out}' is no name for weights; end it with .safetensors.")
    if len(os.fsencode(checkpoint_path(out).name)) > _LONGEST_NAME:
        raise InputError(f"'{out}' is too long a name for its checkpoint; choose a shorter one.")
    if taken := _in_the_way(out):
        raise InputError(f"'{taken}' exists already; choose another name for the new weights.")


def train(
    task: Task,
    out: str | Path,
    steps: int,
    *,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
) -> Iterator[TrainingProgress]:
    """Train the task's network, and save it as `out` with its card and curve.

    Until the end a checkpoint lies beside `out`, and the same call carries on from it.
    """
    out, start, device = Path(out), task.start, choose_device(device)
    check_destination(out)
    if steps < 1:
        raise InputError(f"Nothing is learnt in {steps} steps; ask for at least one.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # the CPU's alone, as only that is restored
        network = task.blueprint.build()
    if start:
        ndim = getattr(task.blueprint, "ndim", 2)
        network = weights_file.load(start, type(task.blueprint), ndim)
    rate = task.rate * (_ADAPTING if start else 1)
    optimiser = torch.optim.AdamW(
        network.to(device).parameters(), rate, (0.9, 0.98), weight_decay=0.02, fused=True
    )
    kind = torch.device(device).type
    scaler = torch.GradScaler(kind, enabled=short_type(kind) == torch.float16)
    record = Record(
        command=command,
        data=task.data,
        score_name=task.score_name,
        start=Path(start or "").name,
        steps=steps,
        seed=seed,
    )
    run = _Run(out, record, task, network, optimiser)
    if checkpoint_path(out).exists():
        run.resume()
    else:
        run.validate([])
    if record.step == steps:  # only saving was left
        run.finish()
    yield TrainingProgress(record.step, record.curve[-1].score)

    losses, saved_at = [], time.monotonic()
    for step in range(record.step + 1, steps + 1):
        warm_up, cool_down = step / min(100, steps / 10), 1.6 * (1 - (step - 1) / steps)
        optimiser.param_groups[0]["lr"] = rate * min(1, warm_up, cool_down)
        loss = task.loss(network.train(), (step - 1) / steps, np.random.default_rng([seed, step]))
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        scaler.step(optimiser)
        scaler.update()
        losses.append(loss.detach())
        record.step, score = step, None
        if step * _VALIDATIONS % steps < _VALIDATIONS:
            score, losses = run.validate(losses), []
        if step == steps:
            run.finish()
        elif time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            run.checkpoint()
            saved_at = time.monotonic()
        yield TrainingProgress(step, score)


class _Run(NamedTuple):
    """All that a checkpoint holds, and where it goes."""

    out: Path
    record: Record
    task: Task
    network: torch.nn.Module
    optimiser: Any

    def validate(self, losses: list[Tensor]) -> float:
        self._check_finite(*losses)
        with torch.no_grad():
            score = self.task.validate(self.network.eval())
        mean = float(torch.stack(losses).mean()) if losses else None
        self.record.curve.append(CurvePoint(self.record.step, mean, score))
        return score

    def checkpoint(self) -> None:
        self._check_finite()
        state = {f"{TRAINING}task.{name}": values for name, values in self.task.memory.items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"{TRAINING}{index}.{name}": values for name, values in moments.items()}
        self._write(checkpoint_path(self.out), state, record=self.record.model_dump_json())

    def resume(self) -> None:
        path, blueprint = checkpoint_path(self.out), self.task.blueprint
        tensors, header = weights_file.read(path, type(blueprint))
        with reading(path, "a checkpoint"):
            begun = Record.model_validate_json(header["record"])
            if (header["blueprint"], begun.plan) != (blueprint.model_dump_json(), self.record.plan):
                raise InputError(
                    f"'{path}' is from a run with other data or settings; repeat that run's "
                    "command to finish it, or choose another name for the new weights."
                )
            state: dict[Any, dict[str, Tensor]] = {}
            for name in [name for name in tensors if name.startswith(TRAINING)]:
                owner, key = name.removeprefix(TRAINING).split(".", 1)
                home = self.task.memory if owner == "task" else state.setdefault(int(owner), {})
                home[key] = tensors.pop(name)
            weights_file.fill(self.network, tensors)
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        self.record.step, self.record.curve = begun.step, begun.curve

    def finish(self) -> None:
        out, record, task, network, _ = self
        if taken := _in_the_way(out):
            self.checkpoint()
            raise InputError(
                f"'{taken}' has appeared during training; "
                "move it, and run the same command to save."
            )
        first, last = record.curve[0].score, record.curve[-1].score
        task.warning = _NO_GAIN * (last >= first if task.is_error else last <= first)
        card = records.model_card(record, out.name, task.blueprint, network, task.warning)
        self._write(out, {}, card=card)
        with io.atomic(records.paths(out)[0]) as draft:
            draft.write_text(card, "utf-8", errors="replace")
        checkpoint_path(out).unlink(missing_ok=True)

    def _write(self, path: Path, state: dict[str, Tensor], **notes: str) -> None:
        tensors = self.network.state_dict() | state
        with io.atomic(path) as draft:
            draft.write_bytes(weights_file.to_bytes(tensors, self.task.blueprint, **notes))
        records.write_curve(self.record, self.out)

    def _check_finite(self, *losses: Tensor) -> None:
        tensors = *self.network.parameters(), *losses
        if not torch.stack([values.isfinite().all() for values in tensors]).all():
            raise InputError("Training diverged; check the images, or try another seed and name.")


def _in_the_way(out: Path) -> Path | None:
    """Return a file that saving would replace. Beside a checkpoint, the curve is the run's own."""
    card, curve = records.paths(out)
    is_begun = os.path.lexists(checkpoint_path(out))
    return next(filter(os.path.lexists, (out, card) if is_begun else (out, card, curve)), None)
