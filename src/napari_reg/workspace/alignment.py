"""The transform that follows from a state's landmarks and automatic outcome."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Landmarks, Pair, matrices
from napari_reg.inputs import header_transform
from napari_reg.quality import target_registration_error
from napari_reg.quality.leave_one_out import left_out_correction_errors, left_out_errors
from napari_reg.transforms import Affine, Transform, fit_transform
from napari_reg.transforms.correction import local_correction
from napari_reg.transforms.fitting import pose_model, spanned_by_pairs
from napari_reg.workspace.state import Fit, FitModel, State

# Pairs that an automatic result misses by more than this share of the image overrule it.
_FAR_OFF = 0.06
_PAIRS_FOR_SPLINE = 6


def aligned(state: State, pair: Pair, model: FitModel | None = None) -> State:
    """Return `state` with its transform and hint brought up to date; `model` overrides its own."""
    fit = state.landmarks.having("fit")
    unmoved = replace(state, transform=_base(state, pair), fitted=None, hint="")
    model = model or state.model
    if model in ("auto", "local") and state.steered(fit).all():
        return unmoved
    if model == "auto":
        model = _suitable_model(state, pair, fit)
    try:
        if model == "local":
            transform = local_correction(*_correction(state, pair, fit)) @ unmoved.transform
        else:
            transform = fit_transform(model, fit, scale=matrices.mean_scale(pair.header_matrix))
    except InputError as error:
        return replace(unmoved, hint=str(error))
    units = pair.fixed.grid.unit, pair.moving.grid.unit
    return replace(unmoved, transform=transform.with_units(*units), fitted=model)


def left_out(state: State, pair: Pair) -> np.ndarray:
    """Return each fit pair's distance from the alignment made without it; NaN if unknown."""
    fit = state.landmarks.having("fit")
    if state.fitted is None:
        return np.full(len(fit), np.nan)
    if state.fitted == "local":
        errors = left_out_correction_errors(*_correction(state, pair, fit))
        return np.where(state.steered(fit), np.nan, errors)
    transform, scale = state.transform, matrices.mean_scale(pair.header_matrix)
    mirrored = isinstance(transform, Affine) and np.linalg.det(transform.matrix) < 0
    return left_out_errors(state.fitted, fit, scale=scale, mirrored=bool(mirrored))


def _base(state: State, pair: Pair) -> Transform:
    return state.outcome.transform if state.outcome else header_transform(pair)


def _suitable_model(state: State, pair: Pair, fit: Landmarks) -> Fit:
    if state.outcome:
        new = fit.subset(~state.steered(fit))
        miss = target_registration_error(state.outcome.transform, new)
        failed = state.outcome.verdict and state.outcome.verdict.status == "failed"
        if not failed and np.median(miss) < _FAR_OFF * _shared_size(state, pair):
            return "local"
    if len(fit) >= _PAIRS_FOR_SPLINE and spanned_by_pairs(fit) == pair.ndim:
        return "thin-plate"
    return pose_model(fit, pair.is_calibrated)


def _correction(state: State, pair: Pair, fit: Landmarks) -> tuple[np.ndarray, np.ndarray, float]:
    """Pairs that the automatic run already weighed only hold their place."""
    points = _base(state, pair)(fit.fixed)
    shifts = (fit.moving - points) * ~state.steered(fit)[:, None]
    unfolded = 3 * np.linalg.norm(shifts, axis=1).max()
    return points, shifts, max(state.reach * _shared_size(state, pair), unfolded)


def _shared_size(state: State, pair: Pair) -> float:
    """Return the length of the smaller image in moving units."""
    fixed = pair.fixed.grid
    stretch = np.ptp(_base(state, pair)(fixed.corners), axis=0).max()
    return float(min(stretch, pair.moving.grid.extent.max()))
