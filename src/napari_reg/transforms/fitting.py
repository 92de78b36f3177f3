"""Transforms from matching points."""

from __future__ import annotations

from typing import Literal

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Landmarks, matrices
from napari_reg.transforms.affine import Affine
from napari_reg.transforms.base import Transform
from napari_reg.transforms.spline import ThinPlateSpline

LinearModel = Literal["translation", "rigid", "similarity", "affine"]
Model = Literal["translation", "rigid", "similarity", "affine", "thin-plate"]


def pairs_needed(model: Model, ndim: int) -> int:
    return {"translation": 1, "rigid": ndim, "similarity": ndim}.get(model, ndim + 1)


def spanned_dimensions(points: np.ndarray) -> int:
    """Return 0 for one point, 1 for points on a line, 2 for a plane and 3 for a volume."""
    offsets = points - points[0]  # exactly zero for repeats of one point, unlike from the mean
    spread = np.linalg.svd(offsets - offsets.mean(axis=0), compute_uv=False)
    return int((spread > 1e-3 * spread[0]).sum())


def spanned_by_pairs(landmarks: Landmarks) -> int:
    """Return the dimensions that the pairs span on both sides."""
    return len(landmarks) and min(map(spanned_dimensions, (landmarks.fixed, landmarks.moving)))


def pose_model(landmarks: Landmarks, is_calibrated: bool) -> Model:
    """Return the most that the pairs allow: up to rigid if the scale is known, else similarity."""
    model: Model = "rigid" if is_calibrated else "similarity"
    is_determined = spanned_by_pairs(landmarks) >= pairs_needed(model, landmarks.ndim) - 1
    return model if is_determined else "translation"


def fit_matrices(
    model: LinearModel,
    fixed: np.ndarray,
    moving: np.ndarray,
    weights: np.ndarray | None = None,
    mirrored: bool = False,
) -> np.ndarray:
    """Return weighted least-squares matrices for batches of points (..., N, ndim).

    Rigid and similarity fits follow Umeyama (IEEE TPAMI 1991), and are mirrored only if asked.
    """
    weights = np.ones(fixed.shape[-2]) if weights is None else weights
    weights = (weights / weights.sum(axis=-1, keepdims=True))[..., None]
    fixed_mean = (weights * fixed).sum(axis=-2, keepdims=True)
    moving_mean = (weights * moving).sum(axis=-2, keepdims=True)
    weighted = weights * (fixed - fixed_mean)
    cross = (moving - moving_mean).mT @ weighted
    spread = (fixed - fixed_mean).mT @ weighted
    if model == "translation":
        linear = np.broadcast_to(np.eye(fixed.shape[-1]), cross.shape)
    elif model == "affine":
        linear = cross @ np.linalg.pinv(spread)
    else:
        left, strength, right = np.linalg.svd(cross)
        signs = np.ones_like(strength)
        signs[..., -1] = np.sign(np.linalg.det(left @ right)) * (-1 if mirrored else 1)
        linear = (left * signs[..., None, :]) @ right
        if model == "similarity":
            scale = (strength * signs).sum(axis=-1) / np.trace(spread, axis1=-2, axis2=-1)
            linear = linear * scale[..., None, None]
    return matrices.homogeneous(linear, (moving_mean - fixed_mean @ linear.mT)[..., 0, :])


def fit_transform(
    model: Model, landmarks: Landmarks, *, scale: float = 1.0, smoothing: float = 0.0
) -> Transform:
    """Fit `model` to all of `landmarks`, which must be complete, whatever their roles.

    `scale`, in moving units per fixed unit, is what a translation or a rigid fit keeps. A rigid or
    similarity fit is mirrored where the points clearly say so.
    """
    _check_spread(model, landmarks)
    fixed, moving, ndim = landmarks.fixed, landmarks.moving, landmarks.ndim
    units = landmarks.fixed_unit, landmarks.moving_unit
    if model == "thin-plate":
        return ThinPlateSpline(fixed, moving, smoothing).with_units(*units)
    rescale = matrices.homogeneous(scale * np.eye(ndim))
    plain, mirrored = (
        fit_matrices(model, fixed * scale, moving, mirrored=flag) @ rescale
        for flag in (False, True)
    )
    plain_miss, mirrored_miss = (
        np.linalg.norm(matrices.apply(matrix, fixed) - moving) for matrix in (plain, mirrored)
    )
    can_tell = spanned_dimensions(fixed) == ndim and plain_miss > 0.05 * np.std(moving, 0).sum()
    best = mirrored if can_tell and mirrored_miss < plain_miss / 2 else plain
    return Affine(best).with_units(*units)


def _check_spread(model: Model, landmarks: Landmarks) -> None:
    needed = pairs_needed(model, landmarks.ndim)
    if len(landmarks) < needed:
        raise LandmarkError(
            f"A {landmarks.ndim}D {model} fit needs at least {needed} landmark "
            f"{'pair' if needed == 1 else 'pairs'}, but got {len(landmarks)}; add more."
        )
    spanned = spanned_by_pairs(landmarks)
    if spanned < needed - 1:
        where = ("on one spot", "on one line", "in one plane")[spanned]
        raise LandmarkError(
            f"The landmarks lie {where}, which leaves the {model} fit open; "
            "add a pair away from it."
        )
