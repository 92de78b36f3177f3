"""A simulated core of a tissue microarray: glands in a stroma of collagen. Lengths are pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_reg.samples.base import soft_step


@dataclass(frozen=True)
class TissueCore:
    """How much of each thing lies in each pixel, from 0 to about 1."""

    outline: np.ndarray
    stroma: np.ndarray
    epithelium: np.ndarray
    collagen: np.ndarray
    nuclei: np.ndarray
    blood: np.ndarray


def grow_core(rng: np.random.Generator, shape: tuple[int, int], radius: float) -> TissueCore:
    """Return a core of about `radius`, with cells sized for pixels of about 1 µm."""
    rows, columns = np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2
    ragged = 6 * clouds(rng, shape, 120) + 2.2 * clouds(rng, shape, 14) + clouds(rng, shape, 4)
    outline = soft_step(radius - np.hypot(rows, columns) + ragged, 2)

    in_gland = _gland_depth(rng, shape, radius)
    stroma = outline * soft_step(-in_gland - 1, 2)
    lining = 9.5 + 2 * clouds(rng, shape, 16)
    epithelium = outline * soft_step(in_gland, 1.5) * soft_step(lining - in_gland, 2)

    # Fibres follow the contours of this relief, so they sweep across the core and wrap glands.
    relief = 0.55 * rows + 110 * clouds(rng, shape, 230) + 28 * np.exp(in_gland.clip(max=0) / 22)
    uphill = np.stack(np.gradient(ndimage.gaussian_filter(relief, 3)))
    flow = np.stack([-uphill[1], uphill[0]]) / (np.hypot(*uphill) + 1e-9)
    dense = soft_step(clouds(rng, shape, 110) + 0.8 * np.exp(in_gland.clip(max=0) / 18), 2.6)
    collagen = stroma * _fibres(rng, flow, stroma * (dense**2 + 0.25))

    basal = outline * (abs(in_gland - 4) < 2.2)
    inflamed = soft_step(clouds(rng, shape, 70) - 1.2, 1) * (1 - dense)
    spindles = _trace(flow, _scatter(rng, stroma, 900), steps=9)
    nuclei = (
        _spots(_scatter(rng, basal, 2000, apart=6), shape, 1.6)
        + _spots(_scatter(rng, stroma * (inflamed + 0.04), 1100, apart=5), shape, 1.4)
        + 0.25 * _spots(spindles.reshape(2, -1), shape, 0.9)
    )
    nuclei = outline * soft_step(nuclei - 0.5, 0.6) * (1 + 0.2 * clouds(rng, shape, 4))
    vessels = stroma * (clouds(rng, shape, 10) > 2.6)
    blood = soft_step(_spots(_scatter(rng, vessels, 130, apart=4), shape, 1.4) - 0.5, 0.6)
    return TissueCore(outline, stroma, epithelium, collagen, nuclei, blood)


def clouds(rng: np.random.Generator, shape: tuple[int, ...], size: float) -> np.ndarray:
    """Return smooth noise of unit variance, with patches about `size` across."""
    values = rng.standard_normal([int(length / size) + 3 for length in shape])
    for length in shape:
        weights = np.exp(-((np.arange(length) / size + 1 - np.arange(len(values))[:, None]) ** 2))
        values = values.T @ weights
    return (values - values.mean()) / values.std()


def _gland_depth(rng: np.random.Generator, shape: tuple[int, int], radius: float) -> np.ndarray:
    """Return the distance to the nearest gland's wall: positive inside one, negative outside."""
    crowded = 0.4 * clouds(rng, shape, 0.3 * radius)
    blobs = ndimage.laplace(clouds(rng, shape, 25))
    blobs = blobs / blobs.std() + crowded
    glands = ndimage.gaussian_filter((blobs > np.quantile(blobs, 0.79)) * 1.0, 4) > 0.55
    inside, outside = (ndimage.distance_transform_edt(side) for side in (glands, ~glands))
    return ndimage.gaussian_filter(inside - outside, 1)


def _fibres(rng: np.random.Generator, flow: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Return crimped fibres along `flow`: many faint ones and a few thick, tapering at the ends."""
    paths = _trace(flow, _scatter(rng, density, 5200), steps=80)
    steps, count = paths.shape[1:]
    heading = np.gradient(paths, axis=1)
    along = np.linspace(-1, 1, steps)[:, None]
    crimp = np.sin(along * rng.uniform(7, 15, count) + rng.uniform(0, 2 * np.pi, count))
    aside = rng.uniform(0.4, 1.9, count) * crimp + rng.normal(0, 5, count) * along
    paths += aside * np.stack([-heading[1], heading[0]])
    taper = (1 - (along / rng.uniform(0.3, 1, count)) ** 2).clip(min=0)
    strength = taper * rng.lognormal(-2.2, 0.9, count)
    return np.tanh(_spots(paths.reshape(2, -1), density.shape, 0.7, 0.5 * strength.ravel()))


def _trace(flow: np.ndarray, starts: np.ndarray, steps: int) -> np.ndarray:
    """Return paths (2, steps, N) that follow `flow` from `starts`, a pixel at a time."""
    path = [starts]
    while len(path) < steps:
        nearest = path[-1].round().astype(int).clip(0, np.reshape(flow.shape[1:], (2, 1)) - 1)
        path.append(path[-1] + flow[:, nearest[0], nearest[1]])
    return np.stack(path, axis=1)


def _scatter(
    rng: np.random.Generator, density: np.ndarray, count: int, apart: int = 1
) -> np.ndarray:
    """Return up to `count` places (2, N) drawn from `density`, one to a square of side `apart`."""
    drawn = rng.choice(density.size, count, p=density.ravel() / density.sum())
    places = np.stack(np.unravel_index(drawn, density.shape))
    places = places[:, np.unique(places // apart, axis=1, return_index=True)[1]]
    return places + rng.uniform(-0.5, 0.5, places.shape)


def _spots(
    places: np.ndarray, shape: tuple[int, ...], width: float, heights: np.ndarray | None = None
) -> np.ndarray:
    """Return the sum of Gaussian spots at `places` (2, N), each of height 1 by default."""
    nearest = np.ravel_multi_index(tuple(places.round().astype(int)), shape, mode="clip")
    counts = np.bincount(nearest, heights, shape[0] * shape[1]).reshape(shape)
    return ndimage.gaussian_filter(counts * 2 * np.pi * width**2, width)
