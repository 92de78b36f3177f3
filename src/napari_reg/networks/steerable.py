"""Convolutions whose output turns as their input does (Weiler et al., NeurIPS 2018).

Channels are scalars first, then vectors along the array axes. For these two kinds of field the
kernels that are allowed have a closed form, so no library of representations is needed.
"""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

Fields = tuple[int, int]  # how many scalars, and how many vectors


def fields_in(width: int, ndim: int) -> int:
    """Return how many scalars, and as many vectors, make about `width` channels."""
    return round(width / (1 + ndim))


class SteerableLayer(nn.Module):
    """One plain convolution, with a kernel mixed from steerable ones. Scalars gate the vectors."""

    def __init__(self, ndim: int, before: Fields, after: Fields, stride: int = 1) -> None:
        super().__init__()
        self.ndim, self.stride, self.scalars = ndim, stride, after[0]
        self.bias = nn.Parameter(torch.zeros(after[0]))
        self.mixes = nn.ParameterDict()
        for rank_out, rank_in in itertools.product((0, 1), repeat=2):
            basis = torch.tensor(_basis(ndim, 2 + stride, rank_out, rank_in), dtype=torch.float32)
            self.register_buffer(f"basis{rank_out}{rank_in}", basis, persistent=False)
            mix = torch.randn(after[rank_out], before[rank_in], len(basis))
            self.mixes[f"{rank_out}{rank_in}"] = mix * (1 / (sum(before) * len(basis))) ** 0.5
        # One gate a channel, so that the activation is a single product.
        scalars = torch.arange(self.scalars)
        gated = torch.cat([scalars, scalars.repeat_interleave(ndim)])
        self.register_buffer("gates", F.one_hot(gated, len(gated)).float(), persistent=False)

    def kernel(self) -> Tensor:
        def block(ranks: str) -> Tensor:
            basis = self.get_buffer(f"basis{ranks}")
            mixed = torch.einsum("oib,bpq...->opiq...", self.mixes[ranks], basis)
            return mixed.flatten(2, 3).flatten(0, 1)

        return torch.cat([torch.cat([block(f"{out}0"), block(f"{out}1")], 1) for out in (0, 1)])

    def forward(self, values: Tensor) -> Tensor:
        convolve = F.conv2d if self.ndim == 2 else F.conv3d
        bias = F.pad(self.bias, (0, self.scalars * self.ndim))
        found = convolve(values, self.kernel(), bias, self.stride, 1)
        spread = self.get_buffer("gates").to(found)
        return found * F.linear(found.movedim(1, -1), spread).sigmoid().movedim(-1, 1)


def _basis(ndim: int, size: int, rank_out: int, rank_in: int) -> np.ndarray:
    """Return the kernels between two kinds of field, (count, out, in, *[size] * ndim)."""
    offsets = np.indices([size] * ndim) - (size - 1) / 2
    radius = np.linalg.norm(offsets, axis=0)
    unit = offsets / np.maximum(radius, 1e-9)
    same = np.eye(ndim).reshape(ndim, ndim, *[1] * ndim)
    angular = {
        (0, 0): [np.ones_like(radius)[None, None]],
        (0, 1): [unit[None]],
        (1, 0): [unit[:, None]],
        (1, 1): [same + 0 * radius, (unit[:, None] * unit - same / ndim) * (radius > 0)],
    }[rank_out, rank_in]
    shells = [np.exp(-3 * (radius - middle) ** 2) for middle in np.unique(radius)[[0, 1, -1]]]
    kernels = np.array([part * shell for part in angular for shell in shells])
    lengths = np.sqrt(np.square(kernels).sum(axis=tuple(range(1, kernels.ndim)), keepdims=True))
    # Kernels that point somewhere are zero at the centre, which leaves nothing of that shell.
    return (kernels / lengths)[lengths.ravel() > 0.3] * ndim ** (rank_out / 2)
