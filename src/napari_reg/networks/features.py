"""The feature network: what a 2D image shows at each place, whatever the contrast or instrument.

Its channels are steerable. When the image turns or is mirrored they change by a known matrix
(Bökman et al., CVPR 2024), so one pass through the network serves every pose.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import matrices
from napari_reg.geometry.level import Level
from napari_reg.networks import weights_file

STRIDE = 4
# After the channels that ignore turns come pairs, each turning so many times as fast as the image.
_SCALARS = 6
_SPINS = (1, 1, 1, 2, 2, 2, 2, 3, 4)
CHANNELS = _SCALARS + 2 * len(_SPINS)


class FeatureBlueprint(weights_file.Blueprint):
    kind: ClassVar[str] = "features"

    def build(self) -> torch.nn.Module:
        """The network's last channel is its confidence in the others."""
        nn = torch.nn
        layers: list[torch.nn.Module] = []
        before = 3
        for width, stride, dilation in ((32, 2, 1), (64, 2, 1), (64, 1, 1), (64, 1, 2), (64, 1, 1)):
            # An even kernel keeps each output at the centre of the pixels that it replaces.
            kernel = 2 + stride
            layers.append(nn.Conv2d(before, width, kernel, stride, dilation, dilation, bias=False))
            layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            before = width
        network: Any = nn.Sequential(*layers, nn.Conv2d(before, CHANNELS + 1, 1))
        return network.to(memory_format=torch.channels_last)


def load_network(weights: str | Path = "", device: str | torch.device = "cpu") -> torch.nn.Module:
    """Return the shared network with the weights in a file, or else with the shipped ones."""
    return weights_file.cached(weights or "features", FeatureBlueprint, 2, str(device))


def network_input(level: Level) -> Tensor:
    """Return the detail of `level` as uncorrelated brightness and colour, (3, *shape)."""
    pixel, axes = float(level.grid.spacing.mean()), tuple(range(1, level.values.ndim))
    detail = (level.values - level.smooth(level.values, 6 * pixel)) * level.valid
    detail = detail / (detail.square().mean(dim=axes, keepdim=True).sqrt() + 1e-6)
    if len(detail) == 3:
        red, green, blue = detail.flatten(1)
        opponents = torch.stack([(red + green + blue) / 3, red - green, blue - (red + green) / 2])
        detail = _whitened(opponents).view_as(detail)
    else:
        detail = F.pad(detail.mean(dim=0, keepdim=True), (0, 0) * len(axes) + (0, 2))
    energy = level.smooth(detail[:1].square() + detail[1:2].square(), 6 * pixel)
    return (detail * (energy + 0.3 * energy.mean() + 1e-6).rsqrt()).clamp_(-6, 6)


def _whitened(rows: Tensor) -> Tensor:
    """Take from each row what those before it explain (Gram-Schmidt), and scale it to about 1.

    Unlike principal axes, this keeps each colour's sign. The added columns keep faint ones faint.
    """
    count, done = rows.shape[1], list[Tensor]()
    for row in torch.cat([rows, (1e-3 * count) ** 0.5 * torch.eye(3, device=rows.device)], dim=1):
        for earlier in done:
            row = row - (row * earlier).sum() / count * earlier
        done.append(row * (row.square().sum() / count).rsqrt())
    return torch.stack([row[:count] for row in done])


def split_output(output: Tensor) -> tuple[Tensor, Tensor]:
    """Return unit features (K, CHANNELS, ...) and their confidence (K, 1, ...) from 0 to 1."""
    return F.normalize(output[:, :-1], dim=1), output[:, -1:].sigmoid()


def dense_features(network: torch.nn.Module, level: Level) -> Level:
    """Return unit features along the level's own axes, weighted by the network's confidence."""
    rows, columns = level.grid.shape
    padding = (0, -columns % STRIDE, 0, -rows % STRIDE)
    batch = F.pad(network_input(level), padding)[None].to(memory_format=torch.channels_last)
    with torch.no_grad():
        features, confidence = split_output(network(batch).contiguous())
    valid = F.avg_pool2d(F.pad(level.valid, padding), STRIDE)
    grid = level.grid.sublattice(features.shape[2:], (STRIDE - 1) / 2, STRIDE)
    return Level(features[0], grid, confidence[0] * valid)


def steering(linears: np.ndarray) -> np.ndarray:
    """Return how the channels change when the image is mapped by each of K x, y matrices."""
    turns = matrices.nearest_rotation(linears)
    angles, sign = np.arctan2(turns[:, 1, 0], turns[:, 0, 0]), np.sign(np.linalg.det(turns))
    steer = np.tile(np.eye(CHANNELS), (len(turns), 1, 1))
    for first, spin in zip(range(_SCALARS, CHANNELS, 2), _SPINS):
        cos, sin = np.cos(spin * angles), np.sin(spin * angles)
        block = np.array([[cos, -sin * sign], [sin, cos * sign]])
        steer[:, first : first + 2, first : first + 2] = np.moveaxis(block, -1, 0)
    return steer
