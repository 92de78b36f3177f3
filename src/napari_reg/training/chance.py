"""Random turns, bends and textures. Lengths are pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters


def turn(rng: np.random.Generator, ndim: int, degrees: float) -> np.ndarray:
    """Return a rotation by up to `degrees`; from 180, all rotations are equally likely."""
    from scipy.spatial.transform import Rotation

    if ndim == 3 and degrees >= 180:
        return Rotation.from_quat(rng.normal(size=4)).as_matrix()
    axis = rng.normal(size=3) if ndim == 3 else np.array([0.0, 0, 1])
    angle = np.radians(rng.uniform(-degrees, degrees))
    return Rotation.from_rotvec(angle * axis / np.linalg.norm(axis)).as_matrix()[:ndim, :ndim]


def clouds(
    rng: np.random.Generator, shape: Sequence[int], sigma: float, channels: int = 1
) -> Tensor:
    """Return noise (channels, *shape) of about unit variance, smooth over `sigma`."""
    cell, margin = max(sigma / 1.5, 1), 4  # the margin keeps the edges from being rougher
    coarse = [max(2, round(size / cell)) + 2 * margin for size in shape]
    noise = torch.from_numpy(rng.standard_normal((channels, *coarse), np.float32))
    noise = filters.gaussian(noise, [round(sigma / cell, 1)] * len(shape))
    inner = (noise / noise.std())[(slice(None), *[slice(margin, -margin)] * len(shape))]
    return filters.resize(inner, shape)


def bend(rng: np.random.Generator, shape: Sequence[int], size: float, most: float) -> Tensor:
    """Return a smooth flow for an image `size` across, of a mean length up to `most` of that."""
    sigma = size * rng.uniform(0.05, 0.2)
    length = rng.random() * min(0.4 * sigma, most * size)  # more than this would fold
    return clouds(rng, shape, sigma, len(shape)) * length / len(shape) ** 0.5
