"""Weights on disk, as safetensors: plain numbers, so opening a file runs nothing from it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError

SHIPPED = Path(__file__).parent / "weights"
_FORMAT, _VERSION = "napari-reg weights", 1


def to_bytes(network: torch.nn.Module, kind: str) -> bytes:
    """Return the contents of a weights file for a network of `kind`."""
    from safetensors.torch import save

    tensors = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    return save(tensors, {"format": _FORMAT, "format_version": str(_VERSION), "kind": kind})


def load_into(network: torch.nn.Module, path: Path, kind: str) -> torch.nn.Module:
    """Fill `network` from a file that `to_bytes` made, and return it ready for use."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if (header.get("format"), header.get("kind")) != (_FORMAT, kind):
                raise ValueError("other weights")
            is_newer = int(header.get("format_version", "")) > _VERSION
            if not is_newer:
                fill(network, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except FileNotFoundError:
        raise InputError(f"There is no weights file '{path}'; check its name and folder.") from None
    except (OSError, SafetensorError, ValueError, RuntimeError) as error:
        raise InputError(
            f"'{path}' is damaged or holds other weights; "
            f"choose a file from 'napari-reg train {kind}'."
        ) from error
    if is_newer:
        raise InputError(f"'{path}' was saved by a newer napari-reg; update napari-reg to open it.")
    return network


def fill(network: torch.nn.Module, tensors: Mapping[str, Tensor]) -> None:
    if not all(values.isfinite().all() for values in tensors.values()):
        raise ValueError("weights that are not numbers")
    network.load_state_dict(tensors)
    network.eval()
