"""The pose that most matches agree on, when nearly all of them may be wrong."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.keypoints.matching import Matches
from napari_reg.transforms import LinearModel
from napari_reg.transforms.fitting import fit_matrices, spanned_dimensions

# A match agrees with a pose that misses it by less than so many cells.
_TOLERANCE = 2.0
# How far the supposed linear map may be from the true one, as a share of lengths.
_SLACK = 0.3
_DRAWS, _MOST_POSES = 3000, 100


def agreement(matches: Matches, poses: np.ndarray) -> np.ndarray:
    """Return 1 for a match that a pose hits, falling to 0 at the tolerance; shape (..., N)."""
    return np.maximum(1 - _misses(matches, poses), 0)


def propose(matches: Matches, linear: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the best pose through two matches that is about `linear`, and its votes.

    This is RANSAC. Knowing the turn roughly rules out most draws before they are scored.
    """
    first, second = _draws(len(matches.fixed))
    supposed = (matches.fixed[second] - matches.fixed[first]) @ linear.T
    seen = matches.moving[second] - matches.moving[first]
    lengths = np.square(supposed).sum(axis=1)
    is_close = np.square(seen - supposed).sum(axis=1) < _SLACK**2 * lengths
    rows = np.flatnonzero(is_close & (lengths > (8 * matches.cell) ** 2))[:_MOST_POSES]
    if not len(rows):
        return matrices.homogeneous(linear), 0.0
    # The least turn and scaling that take the supposed step to the seen one.
    outer = seen[rows, :, None] * (supposed[rows] / lengths[rows, None])[:, None]
    scaling = np.trace(outer, axis1=1, axis2=2)[:, None, None] * np.eye(len(linear))
    linears = (scaling + outer - outer.mT) @ linear
    anchors = first[rows]
    shifts = matches.moving[anchors] - (linears @ matches.fixed[anchors, :, None])[..., 0]
    poses = matrices.homogeneous(linears, shifts)
    votes = agreement(matches, poses).sum(axis=1)
    return poses[votes.argmax()], float(votes.max())


def refit(matches: Matches, pose: np.ndarray, model: LinearModel) -> np.ndarray:
    """Fit `model` to the matches near `pose`, ever more strictly (Tukey's biweight)."""
    ndim, mirrored = len(pose) - 1, bool(np.linalg.det(pose) < 0)
    for reach in (2.0, 2.0, 1.5, 1.5, 1.0, 1.0, 1.0):
        weights = np.maximum(1 - _misses(matches, pose) / reach**2, 0) ** 2
        near = weights > 0
        fixed, moving = matches.fixed[near], matches.moving[near]
        if len(fixed) < 2 * len(pose) or min(map(spanned_dimensions, (fixed, moving))) < ndim:
            break
        fitted = fit_matrices(model, fixed, moving, weights[near], mirrored)
        # Descriptors do not match across more than this, so such a fit would rest on chance.
        if np.abs(np.log(np.linalg.svdvals(fitted[:-1, :-1]) + 1e-9)).max() > 0.5:
            break
        pose = fitted
    return pose


def _misses(matches: Matches, poses: np.ndarray) -> np.ndarray:
    """Return the squared error of each match (..., N) under `poses`, where 1 is the tolerance."""
    rows = poses[..., :-1, :]
    errors = rows[..., :-1] @ matches.fixed.T + rows[..., -1:] - matches.moving.T
    return np.square(errors).sum(axis=-2) / (_TOLERANCE * matches.cell) ** 2


@lru_cache(maxsize=8)
def _draws(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(count, size=(2, _DRAWS))
