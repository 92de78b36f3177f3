"""Local correlation volumes."""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Offsets = list[tuple[int, ...]]


def offsets_within(reach: int, ndim: int) -> Offsets:
    """Return the offsets that are at most `reach` steps along the axes away."""
    near = itertools.product(range(-reach, reach + 1), repeat=ndim)
    return [offset for offset in near if sum(map(abs, offset)) <= reach]


def correlation_volume(fixed: Tensor, moving: Tensor, offsets: Offsets) -> Tensor:
    """Return how much more like `fixed` than like itself `moving` is at each offset, by cosine.

    Taking off its likeness to itself makes the volume zero wherever the two are aligned.
    """
    fixed, moving = (x * (x * x).sum(1, keepdim=True).add(1e-3).rsqrt() for x in (fixed, moving))
    reach = max(map(max, offsets))
    boxes = [
        (..., *(slice(reach + by, reach + by + size) for by, size in zip(offset, fixed.shape[2:])))
        for offset in offsets
    ]
    padded = F.pad(moving, [reach] * 2 * len(offsets[0]))
    return 4 * _ShiftedProducts.apply(fixed - moving, padded, boxes)


class _ShiftedProducts(torch.autograd.Function):
    """Autograd would make a whole new gradient for each shift, which triples a training step."""

    @staticmethod
    def forward(ctx: Any, still: Tensor, padded: Tensor, boxes: list[Any]) -> Tensor:
        ctx.save_for_backward(still, padded)
        ctx.boxes = boxes
        return torch.stack([(still * padded[box]).sum(dim=1) for box in boxes], dim=1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        still, padded = ctx.saved_tensors
        by_still, by_padded = torch.zeros_like(still), torch.zeros_like(padded)
        for box, gradient in zip(ctx.boxes, gradients[0].contiguous().split(1, dim=1)):
            by_still.addcmul_(gradient, padded[box])
            by_padded[box].addcmul_(gradient, still)
        return by_still, by_padded, None
