"""The parts that all deformation networks are built from."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from napari_reg.networks import flows
from napari_reg.networks.blueprints import DeformationBlueprint
from napari_reg.networks.correlation import correlation_volume, offsets_within
from napari_reg.networks.steerable import SteerableLayer, fields_in

_LEAK = 0.1
# Without it, one step of the optimiser could move a coarse level by a whole cell.
_HEAD_SCALE = 0.2


def layer(ndim: int, before: int, after: int, stride: int = 1) -> nn.Module:
    """Return a convolution and its activation."""
    # An even kernel keeps each output at the centre of the pixels that it replaces.
    convolution = _convolution(ndim, before, after, 2 + stride, stride)
    nn.init.kaiming_normal_(convolution.weight, _LEAK)
    nn.init.zeros_(convolution.bias)
    return nn.Sequential(convolution, nn.LeakyReLU(_LEAK, inplace=True))


def channels_last(values: Tensor) -> Tensor:
    """Return `values` in the order in which convolutions are fastest."""
    order = torch.channels_last if values.ndim == 4 else torch.channels_last_3d
    return values.contiguous(memory_format=order)


def _convolution(ndim: int, before: int, after: int, kernel: int = 3, stride: int = 1) -> Any:
    return (nn.Conv2d if ndim == 2 else nn.Conv3d)(before, after, kernel, stride, padding=1)


class Encoder(nn.Module):
    """Gives features at each level, coarsest first. Each level has half the cells of the next."""

    def __init__(self, blueprint: DeformationBlueprint, channels: int) -> None:
        super().__init__()
        ndim, widths = blueprint.ndim, blueprint.widths
        strides = [blueprint.stride] + [2] * (len(widths) - 1)
        if blueprint.steerable:
            fields = [(channels, 0), *((fields_in(width, ndim),) * 2 for width in widths)]
            widths = tuple(scalars + ndim * vectors for scalars, vectors in fields[1:])
        kinds: list[Any] = fields if blueprint.steerable else [channels, *widths]
        make: Any = SteerableLayer if blueprint.steerable else layer
        self.widths = widths[::-1]
        self.levels = nn.ModuleList()
        for before, after, stride in zip(kinds, kinds[1:], strides):
            level = nn.Sequential(make(ndim, before, after, stride))
            if stride > 1:  # at full size, a second layer costs a fifth of the time
                level.append(make(ndim, after, after))
            self.levels.append(level)

    def forward(self, images: Tensor) -> list[Tensor]:
        found = [channels_last(images)]
        for level in self.levels:
            found.append(level(found[-1]))
        return found[:0:-1]


class FlowHead(nn.Module):
    """Turns features into a flow, which starts near zero."""

    def __init__(self, blueprint: DeformationBlueprint, width: int) -> None:
        super().__init__()
        self.pooling = blueprint.pooling
        self.convolution = _convolution(blueprint.ndim, width, blueprint.ndim + bool(self.pooling))
        nn.init.normal_(self.convolution.weight, std=1e-3)
        nn.init.zeros_(self.convolution.bias)

    def forward(self, features: Tensor) -> Tensor:
        found = _HEAD_SCALE * self.convolution(features).float().contiguous()
        if not self.pooling:
            return found
        # Places with nothing to match, such as SHG without collagen, follow those round them.
        confidence = found[:, -1:].sigmoid()
        sums = flows.smoothed(torch.cat([found[:, :-1] * confidence, confidence], 1), self.pooling)
        return sums[:, :-1] / (sums[:, -1:] + 0.01)


class Estimator(nn.Module):
    """Predicts the flow that is still missing between fixed and warped features at one level."""

    def __init__(self, blueprint: DeformationBlueprint, channels: int) -> None:
        super().__init__()
        ndim, width = blueprint.ndim, min(2 * channels, 32)
        reach = 2 if ndim == 2 else 1  # further neighbours cost too much in 3D
        self.offsets = [] if blueprint.architecture == "rp-net" else offsets_within(reach, ndim)
        self.entry = layer(ndim, 2 * channels + len(self.offsets), width)
        self.residual = layer(ndim, width, width)
        self.head = FlowHead(blueprint, width)

    def forward(self, fixed: Tensor, moving: Tensor) -> Tensor:
        inputs = [fixed, moving]
        if self.offsets:
            first, second = (features.contiguous().float() for features in inputs)
            inputs.append(correlation_volume(first, second, self.offsets).to(fixed))
        hidden = self.entry(torch.cat([channels_last(part) for part in inputs], dim=1))
        return self.head(hidden + self.residual(hidden))
