"""How far each pair is missed by the fit to all the others: TRE without check pairs.

Distances are in moving units, shape (N,), and NaN where the others leave the fit open.
"""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Landmarks, matrices
from napari_reg.transforms import Model, ThinPlateSpline
from napari_reg.transforms.correction import bump
from napari_reg.transforms.fitting import fit_matrices, pairs_needed, spanned_dimensions


def left_out_errors(
    model: Model, landmarks: Landmarks, *, scale: float = 1.0, mirrored: bool = False
) -> np.ndarray:
    """`scale` and `mirrored` are what the fit to all the pairs kept and chose."""
    fixed, moving, count = landmarks.fixed * scale, landmarks.moving, len(landmarks)
    needed = pairs_needed(model, landmarks.ndim)
    errors = np.full(count, np.nan)
    if count <= needed:
        return errors
    if model == "thin-plate":
        errors = _left_out_misses(ThinPlateSpline(fixed, moving, 1e-12).system(), moving)
    else:
        for rows in np.array_split(np.arange(count), 1 + count**2 // 100_000):
            others = (rows[:, None] != np.arange(count)).astype(float)
            fits = fit_matrices(model, fixed, moving, others, mirrored)
            for row, fit in zip(rows, fits):
                errors[row] = np.linalg.norm(matrices.apply(fit, fixed[row]) - moving[row])
    # Only a pair that alone holds up a direction, and so has full leverage, can leave a fit open.
    leverage = (np.linalg.svd(fixed - fixed.mean(axis=0), full_matrices=False)[0] ** 2).sum(axis=1)
    for row in np.flatnonzero(leverage + 1 / count > 0.9):
        if spanned_dimensions(np.delete(fixed, row, axis=0)) < needed - 1:
            errors[row] = np.nan
    return errors


def left_out_correction_errors(points: np.ndarray, shifts: np.ndarray, reach: float) -> np.ndarray:
    """The same for `local_correction`, which takes these arguments."""
    return _left_out_misses(bump(points, points, reach), shifts)


def _left_out_misses(system: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Every refit of a kernel interpolant from one inverse (Rippa, Adv. Comput. Math. 1999)."""
    steadied = system + 1e-12 * np.eye(len(system))  # in case two points coincide
    inverse = np.linalg.inv(steadied)[: len(values), : len(values)]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.linalg.norm(inverse @ values, axis=1) / np.abs(inverse.diagonal())
