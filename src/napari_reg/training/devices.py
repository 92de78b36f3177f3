"""Keeping a GPU busy: 16-bit arithmetic, and copies that it does not wait for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_reg.deferred import Tensor, torch


def device_of(network: torch.nn.Module) -> torch.device:
    return next(network.parameters()).device


def sent(values: Tensor | np.ndarray, device: torch.device) -> Tensor:
    """Return `values` on the device, with fractions as float32.

    A plain copy waits until the GPU is idle, so the next batch could not be drawn meanwhile.
    """
    tensor = torch.as_tensor(values)
    tensor = tensor.float() if tensor.is_floating_point() else tensor
    return tensor.to(device, non_blocking=device.type != "mps")  # which may read it too late


def mixed_precision(network: torch.nn.Module, coarsest: Sequence[int] = ()) -> torch.autocast:
    """Return a context that runs `network` in 16 bits while it trains, where that is faster.

    coarsest: the shape of its smallest layer, if that may be a volume.
    """
    device = device_of(network).type
    # In bfloat16, torch's gradient of a convolution over 2x2x2 cells reads stray memory.
    is_faulty = device == "cpu" and len(coarsest) == 3 and min(coarsest) <= 2
    dtype = None if is_faulty else short_type(device)
    return torch.autocast(device, dtype, enabled=network.training and dtype is not None)


def short_type(device: str) -> torch.dtype | None:
    """Emulated bfloat16 is slow, so it is used only where the processor has it."""
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    return torch.bfloat16 if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else None
