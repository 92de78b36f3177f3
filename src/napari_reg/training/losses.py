"""What makes a predicted deformation good. Each takes one example, without a batch axis."""

from __future__ import annotations

import itertools
from functools import reduce
from operator import mul

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import Grid
from napari_reg.geometry.level import Level
from napari_reg.similarity.local_ncc import LocalNCC
from napari_reg.training.devices import sent
from napari_reg.training.subjects import MAX_LABELS

# So many pixels are added to each label's size, or a label's last few in a crop would dominate.
_SLIVER = 30
_PLACES, _SHARPNESS = 512, 10.0


def likeness(fixed: Tensor, warped: Tensor) -> Tensor:
    """Return the local correlation of two grey views, or the correlation of two of features."""
    if len(fixed) > 1:
        return (fixed * warped).sum() / (fixed.norm() * warped.norm() + 1e-6)
    grid = Grid.upright(fixed.shape[1:])

    def through(still: Tensor, moved: Tensor) -> Tensor:
        measure = LocalNCC(Level(still.detach(), grid), Level(moved.detach(), grid))
        score, gradient = measure.gradient(moved.detach()[None], None)  # faster than autograd's
        return score[0] + ((moved - moved.detach()) * gradient[0]).sum()

    if fixed.requires_grad:
        back = through(warped, fixed)
        return through(fixed, warped) + back - back.detach()
    return through(fixed, warped)


def soft_dice(fixed: Tensor, moving: Tensor, flow: Tensor, back: Tensor | None = None) -> Tensor:
    """Return the mean Dice of two maps of label codes, when `moving` is warped by `flow`.

    `fixed` is warped by `back`, if given. The cost does not grow with the number of labels.
    """
    ours = (
        [(fixed.flatten(), flow.new_ones(fixed.numel()))] if back is None else _around(fixed, back)
    )
    theirs = _around(moving, flow)

    def total(parts: list[tuple[Tensor, Tensor]]) -> Tensor:
        codes, shares = map(torch.cat, zip(*parts))
        return flow.new_zeros(MAX_LABELS + 1).scatter_add(0, codes, shares)

    shared = [(a, share * sum(other * (a == b) for b, other in theirs)) for a, share in ours]
    sizes = (total(ours) + total(theirs))[1:]
    weights = (sizes / (sizes + _SLIVER)).detach()
    return (2 * total(shared)[1:] / (sizes + _SLIVER)).sum() / (weights.sum() + 1e-6)


def roughness(flow: Tensor) -> Tensor:
    return torch.stack(
        [flow.diff(dim=axis + 1).square().mean() for axis in range(len(flow))]
    ).mean()


def flow_error(flow: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """Return the mean distance from the true flow."""
    distances = (flow - truth).square().sum(dim=0, keepdim=True).add(1e-4).sqrt()
    return (distances * weight).sum() / (weight.sum() + 1)


def mismatch(fixed: Tensor, aligned: Tensor, weight: Tensor, rng: np.random.Generator) -> Tensor:
    """Return how poorly the features of truly aligned images tell places apart (InfoNCE).

    Without it, two modalities never learn: no flow before features match, and the reverse.
    `weight`, on the CPU, says where to look.
    """
    chances = weight.flatten().numpy().astype(float).clip(1e-6)
    count = min(_PLACES, len(chances) // 2)
    drawn = rng.choice(len(chances), count, replace=False, p=chances / chances.sum())
    places = sent(drawn, fixed.device)
    first, second = (F.normalize(x.flatten(1)[:, places].float(), dim=0) for x in (fixed, aligned))
    return -(_SHARPNESS * first.T @ second).log_softmax(dim=1).diagonal().mean()


def _around(codes: Tensor, flow: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the codes at the corners of the cell that each pixel points into, and their shares."""
    axes = [torch.arange(size, device=flow.device) for size in codes.shape]
    places = [
        (index + shift).flatten().clamp(0, size - 1.001)
        for index, shift, size in zip(torch.meshgrid(axes, indexing="ij"), flow, codes.shape)
    ]
    strides = codes.contiguous().stride()
    first = sum(along.long() * stride for along, stride in zip(places, strides))
    shares = [(1 - beyond, beyond) for beyond in map(torch.frac, places)]
    return [
        (
            codes.flatten()[first + int(np.dot(corner, strides))],
            reduce(mul, (along[side] for along, side in zip(shares, corner))),
        )
        for corner in itertools.product((0, 1), repeat=codes.ndim)
    ]
