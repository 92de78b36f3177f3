"""Simulated pairs whose true transform is known."""

import numpy as np
from geometry.examples import matrix_of, rotation
from scipy import ndimage

import napari_reg as nr

SHAPES = {2: (150, 170), 3: (44, 48, 40)}


def texture(ndim, seed=0, shape=None):
    """Blobs of several sizes on an oblique, flipped, anisotropic grid around the origin."""
    shape = np.array(shape or SHAPES[ndim])
    noise = np.random.default_rng(seed).standard_normal(shape)
    data = sum(ndimage.gaussian_filter(noise, s) * s ** (ndim / 2) for s in (1.3, 2.5, 5))
    linear = rotation(ndim, 5) * [-1.0, 0.9, 1.15][:ndim]
    grid = nr.Grid(shape, matrix_of(linear, -linear @ (shape - 1) / 2), "mm")
    return nr.Image(((data - data.min()) / np.ptp(data)).astype(np.float32), grid)


def pair_under(truth, contrast=lambda values: values, seed=0):
    """Return fixed and moving such that `truth` aligns them, with more in view in moving."""
    ndim = truth.ndim
    moving = texture(ndim, seed, tuple(int(1.4 * size) for size in SHAPES[ndim]))
    shape = np.array(SHAPES[ndim])
    grid = nr.Grid.upright(shape, 1.0, -(shape[::-1] - 1) / 2, "mm")
    fixed = nr.resample(moving, truth, onto=grid, fill=0.5)
    return nr.Image(contrast(fixed.data), grid), moving


def error(transform, truth):
    """The mean distance from the truth over the middle of the fixed image, in its pixels."""
    ndim = truth.ndim
    points = np.random.default_rng(0).uniform(-0.3, 0.3, (300, ndim)) * SHAPES[ndim][::-1]
    return np.linalg.norm(truth.inverse()(transform(points)) - points, axis=1).mean()


def nudge(ndim, scale=1.0):
    return nr.Affine.similarity(3 if ndim == 2 else (2, -2, 3), scale, (1.5, -2, 1)[:ndim])


def wave(ndim, amplitude):
    grid = nr.Grid.upright((40,) * ndim, max(SHAPES[ndim]) / 25, -0.8 * max(SHAPES[ndim]), "mm")
    phase = np.roll(grid.points(), 1, axis=-1) / (max(SHAPES[ndim]) / 6)
    return nr.DisplacementField(grid, np.moveaxis(amplitude * np.sin(phase + 1), -1, 0))


def inverted(values):
    return (1 - values) ** 2


def outcome(stage, fixed, moving, start=None, **pair_options):
    *_, last = stage.run(
        nr.Pair(fixed, moving, **pair_options), start or nr.Affine.identity(fixed.ndim)
    )
    return last
