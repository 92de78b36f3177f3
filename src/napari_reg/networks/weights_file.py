"""Weights on disk, as safetensors: plain numbers, so opening a file runs nothing from it."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError

SHIPPED = Path(__file__).parent / "weights"
_FORMAT, _VERSION = "napari-reg weights", 1
# A checkpoint is a weights file that also holds the state of training, under this prefix.
TRAINING = "training."
_WILD = 1e4


class Blueprint(BaseModel):
    """What a weights file says of its network: enough to build it, and to show it images."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: ClassVar[str]

    @abstractmethod
    def build(self) -> torch.nn.Module:
        """Return an untrained network."""


def to_bytes(tensors: Mapping[str, Tensor], blueprint: Blueprint, **notes: str) -> bytes:
    """Return the contents of a weights file. `notes`, such as a model card, join its header."""
    from safetensors.torch import save

    header = {"format": _FORMAT, "format_version": str(_VERSION), "kind": blueprint.kind}
    header |= {"blueprint": blueprint.model_dump_json(), **notes}
    return save({name: values.cpu().contiguous() for name, values in tensors.items()}, header)


def locate(weights: str | Path, ndim: int = 2) -> Path:
    """Return the shipped file of that name, for images of `ndim` axes, or else the user's own."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    if path := shipped.get(f"{weights}-{ndim}d", shipped.get(str(weights))):
        return path
    if f"{weights}-{5 - ndim}d" in shipped:
        raise InputError(
            f"The shipped '{weights}' network is for {5 - ndim}D images; "
            f"train one for {ndim}D with 'napari-reg train', and give its file as the weights."
        )
    if not str(weights).strip():
        raise InputError("No weights are named; give a shipped network's name, or a file.")
    return Path(os.path.expanduser(weights))  # noqa: PTH111, as pathlib raises on an unknown user


def load(weights: str | Path, kind: type[Blueprint], ndim: int = 2) -> Any:
    """Return the network that `weights` names, on the CPU and ready for images of `ndim` axes."""
    path = locate(weights, ndim)
    tensors, header = read(path, kind)
    with _unfit(path, kind):
        blueprint = kind.model_validate_json(header.get("blueprint", "{}"))
        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
            network = blueprint.build()
        fill(network, {k: v for k, v in tensors.items() if not k.startswith(TRAINING)})
    if getattr(blueprint, "ndim", ndim) != ndim:
        raise InputError(
            f"'{path}' is a network for {5 - ndim}D images; choose one that was trained in {ndim}D."
        )
    return network


def cached(weights: str | Path, kind: type[Blueprint], ndim: int, device: str) -> Any:
    """Return a network that others share, and that cannot learn. A changed file is read again."""
    path = locate(weights, ndim)
    with _unfit(path, kind):
        changed = path.stat().st_mtime_ns
    return _frozen(path.absolute(), changed, kind, ndim, device)


@lru_cache(maxsize=8)
def _frozen(path: Path, changed: int, kind: type[Blueprint], ndim: int, device: str) -> Any:
    return load(path, kind, ndim).requires_grad_(False).to(device)


def read(path: Path, kind: type[Blueprint]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the file's tensors and its header."""
    from safetensors import safe_open

    with _unfit(path, kind), safe_open(path, "pt") as file:
        header = file.metadata() or {}
        if (header.get("format"), header.get("kind")) != (_FORMAT, kind.kind):
            raise ValueError("other weights")
        if int(header.get("format_version", "")) <= _VERSION:
            return {name: file.get_tensor(name) for name in file.keys()}, header  # noqa: SIM118
    raise InputError(f"'{path}' was saved by a newer napari-reg; update napari-reg to open it.")


def fill(network: torch.nn.Module, tensors: Mapping[str, Tensor]) -> None:
    if not all(values.isfinite().all() for values in tensors.values()):
        raise ValueError("weights that are not numbers")
    network.load_state_dict(tensors)
    network.eval()


def check_answer(answer: Tensor, weights: str) -> None:
    """Refuse a flow or a pose that only damaged weights can give."""
    if not answer.abs().max() < _WILD:
        raise InputError(f"The network '{weights}' gives no usable answer; copy or train it again.")


@contextmanager
def _unfit(path: Path, kind: type[Blueprint]) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no weights file '{path}'; check its name and folder.") from None
    except PermissionError:
        raise InputError(f"'{path}' may not be read; check its permissions.") from None
    except (OSError, SafetensorError, ValueError, RuntimeError) as error:
        raise InputError(
            f"'{path}' is damaged or holds other weights; "
            f"choose a file from 'napari-reg train {kind.kind}'."
        ) from error
