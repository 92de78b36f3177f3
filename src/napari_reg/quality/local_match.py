"""The place in the moving image that best matches the surroundings of one fixed point."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Grid, Image, filters, matrices
from napari_reg.transforms import Affine, Transform, resample

# In steps of the patch: its radius, how far it is slid, and the least share of it to explain.
_RADIUS = {2: 32, 3: 12}
_SEARCH = {2: 16, 3: 6}
_LEAST_SCORE = 0.2
_BLUR = 1.0


def best_local_match(
    fixed: Image,
    moving: Image,
    transform: Transform,
    point: np.ndarray,
    guess: np.ndarray,
    step: float = 0.0,
) -> np.ndarray | None:
    """Return the moving point near `guess` that matches the fixed `point`, or None if none does.

    `transform` gives the local turn and scale, and `step` the fixed-world size of a patch pixel.
    The score is the share of the fixed patch that the moving channels and their edges explain
    (LC2; Wein et al., Medical Image Analysis 2008), so the two may look quite unlike.
    """
    from scipy import ndimage, signal

    ndim, radius, search = fixed.ndim, _RADIUS[fixed.ndim], _SEARCH[fixed.ndim]
    linear = transform.jacobian(point)
    if abs(np.linalg.det(linear)) < 1e-12:
        return None
    local = Affine(matrices.about(point, linear, guess - point))
    finest = moving.grid.spacing.min() / matrices.mean_scale(local.matrix)
    step = max(step, fixed.grid.spacing.min(), min(finest, 4 * fixed.grid.spacing.min()))

    def patch(image: Image, through: Affine, half: int) -> np.ndarray:
        grid = Grid(
            (2 * half + 1,) * ndim, matrices.homogeneous(step * np.eye(ndim), point - half * step)
        )
        level = image.level_for(step * matrices.mean_scale(through.matrix))
        pixels = np.asarray(resample(level, through, onto=grid).data, float)
        return np.moveaxis(np.nan_to_num(pixels).reshape(*grid.shape, -1), -1, 0)[:3]

    target = patch(fixed, Affine.identity(ndim), radius).mean(axis=0)
    # A medical scan is zero outside its fan, whose rim is no feature of the tissue.
    measured = (target != 0) | (fixed.grid.frame == "raster")
    counted = ndimage.binary_erosion(measured, iterations=2, border_value=1)
    target = ndimage.gaussian_filter(target, _BLUR)
    features = ndimage.gaussian_filter(patch(moving, local, radius + search), (0, *[_BLUR] * ndim))
    if counted.mean() < 0.1 or not np.ptp(target[counted]) or not np.ptp(features.mean(axis=0)):
        return None
    edges = np.linalg.norm(np.gradient(features.mean(axis=0)), axis=0)
    features = np.stack([(f - f.mean()) / (f.std() or 1) for f in (*features, edges)])
    target = (target - target[counted].mean()) / target[counted].std()

    def means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return signal.correlate(values, weights * counted / counted.sum(), "valid", "fft")

    flat = np.ones_like(target)
    mean = np.stack([means(f, flat) for f in features], axis=-1)
    shared = np.stack([means(f, target) for f in features], axis=-1)[..., None]
    spread = np.stack([np.stack([means(f * g, flat) for f in features], -1) for g in features], -1)
    spread += 1e-3 * np.eye(len(features)) - mean[..., None] * mean[..., None, :]
    score = (shared * np.linalg.solve(spread, shared)).sum(axis=(-2, -1))

    best = np.array(np.unravel_index(score.argmax(), score.shape))
    if score.max() < _LEAST_SCORE or np.abs(best - search).max() == search:
        return None
    before, after = (score[tuple((best + side * np.eye(ndim, dtype=int)).T)] for side in (-1, 1))
    between = filters.peak_offset(before, score.max(), after)
    return local(point + (best + between - search) * step)
