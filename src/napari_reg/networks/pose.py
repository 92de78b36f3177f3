"""The pose network: one image in, and out comes the affine from a reference space into it."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from napari_reg.geometry import matrices, sampling
from napari_reg.geometry.level import Level
from napari_reg.networks.blueprints import PoseBlueprint
from napari_reg.networks.layers import channels_last, layer

# The window's half-width, in root-mean-square distances of the content from its centre.
_WINDOW = 2.1


class PoseNetwork(nn.Module):
    """Its matrices map the reference into the window; both run from -1 to 1 in x, y[, z]."""

    def __init__(self, blueprint: PoseBlueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        ndim, widths = blueprint.ndim, (1, *blueprint.widths)
        halving = [layer(ndim, before, after, 2) for before, after in pairwise(widths)]
        head = nn.Linear(128, ndim * (ndim + 1))
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        self.layers = nn.Sequential(
            *halving,
            layer(ndim, widths[-1], widths[-1]),
            nn.Flatten(),
            nn.Linear(widths[-1] * (blueprint.size // 16) ** ndim, 128),
            nn.LeakyReLU(0.1),
        )
        self.head = head

    def forward(self, windows: Tensor) -> Tensor:
        """Return (batch, ndim + 1, ndim + 1) for `windows` (batch, 1, *shape)."""
        ndim, axes = self.blueprint.ndim, tuple(range(1, windows.ndim))
        spread = windows.square().mean(dim=axes, keepdim=True).sqrt() + 1e-6
        hidden = self.layers(channels_last(windows / spread))
        with torch.autocast(windows.device.type, enabled=False):
            rows = self.head(hidden.float()).view(-1, ndim, ndim + 1)
        return nn.functional.pad(rows, (0, 0, 0, 1)) + torch.eye(ndim + 1, device=rows.device)


def window_of(level: Level) -> np.ndarray:
    """Return the matrix from an upright square round the image's content into its world.

    It follows the content, so the network needs no particular field of view or pixel size.
    """
    mass = (level.values.mean(dim=0) * level.valid[0]).numpy(force=True).ravel()
    mass = np.clip(mass - 0.1, 0, 0.2) + 1e-9  # so that neither noise nor contrast counts
    points = level.grid.points().reshape(len(mass), -1)
    centre = np.average(points, axis=0, weights=mass)
    radius = np.sqrt(np.average(np.square(points - centre).sum(axis=1), weights=mass))
    return matrices.homogeneous(_WINDOW * radius * np.eye(level.grid.ndim), centre)


def seen_through(level: Level, windows: np.ndarray, size: int) -> Tensor:
    """Return the grey image in each of K windows, as (K, 1, *shape)."""
    shape = [size] * level.grid.ndim
    to_cube = sampling.world_to_cube(level.grid) @ windows @ sampling.index_to_cube(shape)
    cube = sampling.lattice(to_cube, shape, level.values).transpose(0, 1)
    grey = level.values.mean(dim=0, keepdim=True) * level.valid
    return sampling.sample_cube(grey, cube, "zeros").transpose(0, 1)
