"""Every shift of many turned copies of an image, by FFT."""

from __future__ import annotations

from itertools import chain

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Grid, matrices, sampling
from napari_reg.geometry.level import Level

_BATCH_PIXELS = 300_000


def rotations(ndim: int, degrees: float) -> np.ndarray:
    """Return rotations about `degrees` apart that cover all of them, the identity first."""
    if ndim == 2:
        angles = np.linspace(0, 2 * np.pi, round(360 / degrees), endpoint=False)
        cos, sin = np.cos(angles), np.sin(angles)
        return np.moveaxis(np.array([[cos, -sin], [sin, cos]]), -1, 0)
    from scipy.spatial.transform import Rotation

    # A super-Fibonacci spiral of quaternions (Alexa, CVPR 2022).
    count = round(8 * np.pi**2 / np.radians(degrees) ** 3)
    place = np.arange(count) + 0.5
    inner, outer = np.sqrt(place / count), np.sqrt(1 - place / count)
    first, second = 2 * np.pi * place / np.sqrt(2), 2 * np.pi * place / 1.533751168755204
    quaternions = [
        inner * np.sin(first),
        inner * np.cos(first),
        outer * np.sin(second),
        outer * np.cos(second),
    ]
    turns = Rotation.from_quat(np.transpose(quaternions)).as_matrix()
    return turns @ turns[0].T


def sweep(
    fixed: Level, moving: Level, linears: np.ndarray, spacing: float, peaks: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the poses of the best `peaks` shifts for each fixed-to-moving linear map, and scores.

    A score is the sum of squared correlations over all pairs of channels, so the levels should be
    band-passed. Images must overlap by about half of the smaller one.
    """
    from scipy.fft import next_fast_len

    if len(fixed.values) > len(moving.values):  # turn the image with fewer channels
        poses, scores = sweep(moving, fixed, np.linalg.inv(linears), spacing, peaks)
        return np.linalg.inv(poses), scores

    ndim, axes = fixed.grid.ndim, tuple(range(-fixed.grid.ndim, 0))
    stretch = np.abs(np.linalg.det(linears)) ** (1 / ndim)
    spans = np.ptp(moving.grid.corners, axis=0)[::-1], fixed.grid.extent.max() * stretch.max()
    sizes = (np.maximum(*spans) + 0.35 * np.minimum(*spans)) / spacing
    shape = np.array([2 * next_fast_len(int(size / 2) + 1, real=True) for size in sizes])
    origin = moving.grid.centre - spacing * (shape[::-1] - 1) / 2
    canvas = Grid.upright(shape.tolist(), spacing, origin)
    target = moving.resampled(canvas)
    target_values = target.values * target.valid
    target_values /= target_values.norm().clamp(min=1e-20)
    spectrum = torch.fft.rfftn(target_values, dim=axes, norm="forward")  # scaled here, just once

    centred = matrices.about(fixed.grid.centre, linears, moving.grid.centre - fixed.grid.centre)
    template = fixed.values * fixed.valid
    template = template / template.norm().clamp(min=1e-20)
    batch = max(1, _BATCH_PIXELS // canvas.size)
    heights: list[list[Tensor]] = [[] for _ in range(peaks)]
    places: list[list[Tensor]] = [[] for _ in range(peaks)]
    for first in range(0, len(linears), batch):
        backwards = np.linalg.inv(centred[first : first + batch])
        turned = sampling.sample_posed(template, fixed.grid, backwards, canvas, "zeros")
        products = torch.fft.rfftn(turned, dim=axes).conj()[:, :, None] * spectrum
        surface = torch.fft.irfftn(products, s=canvas.shape, dim=axes, norm="forward")
        surface = surface.square_().sum(dim=(1, 2))
        for peak in range(peaks):
            height, place = surface.flatten(1).max(dim=1)
            heights[peak].append(height)
            places[peak].append(place)
            if peak + 1 < peaks:
                surface *= _away_from(place, canvas.shape)
    height, place = (
        torch.cat(list(chain(*found))).numpy(force=True) for found in (heights, places)
    )
    shift = (np.transpose(np.unravel_index(place, canvas.shape)) + shape // 2) % shape - shape // 2
    poses = np.tile(centred, (peaks, 1, 1))
    poses[:, :-1, -1] += spacing * shift[:, ::-1]
    return poses, height / np.tile(stretch, peaks) ** ndim


def _away_from(place: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return which shifts are more than three pixels from each flat index in `place`."""
    away = place.new_zeros((len(place), *[1] * len(shape)), dtype=torch.bool)
    for axis in reversed(range(len(shape))):
        size = shape[axis]
        gap = (torch.arange(size, device=place.device) - (place % size)[:, None]) % size
        far = (gap > 3) & (gap < size - 3)
        away = away | far.view(len(place), *[1] * axis, size, *[1] * (len(shape) - axis - 1))
        place = place // size
    return away
