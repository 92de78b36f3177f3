"""Quasi-Newton ascent of several poses at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import matrices, sampling
from napari_reg.geometry.matrices import mean_scale
from napari_reg.similarity import Similarity
from napari_reg.transforms import LinearModel

# Says which of K matrices may be used.
Leash = Callable[[np.ndarray], np.ndarray]


def generators(model: LinearModel, ndim: int) -> np.ndarray:
    """Return the small motions that `model` allows, as (P, ndim, ndim + 1) matrices."""
    unit = np.eye(ndim * (ndim + 1)).reshape(ndim, ndim + 1, ndim, ndim + 1)
    if model == "affine":
        return unit.reshape(-1, ndim, ndim + 1)
    motions = list(unit[:, -1])
    if model != "translation":
        motions += [unit[i, j] - unit[j, i] for i, j in itertools.combinations(range(ndim), 2)]
    if model == "similarity":
        motions.append(np.eye(ndim, ndim + 1))
    return np.array(motions)


@dataclass(frozen=True)
class Objective:
    """A score of poses, made up at `points` (ndim, N) of the fixed world, `pixel` apart.

    `evaluate` takes K matrices, and returns their scores (K,) and the derivatives (K, ndim, N) by
    each point's world position. `weight` (N,) says how much each point takes part.
    """

    points: Tensor
    weight: Tensor
    pixel: float
    evaluate: Callable[[np.ndarray], tuple[Tensor, Tensor]]

    @classmethod
    def of(cls, similarity: Similarity) -> Objective:
        fixed = similarity.fixed
        grid = fixed.grid
        to_world = fixed.values.new_tensor(grid.inverse_affine[:-1, :-1].T)

        def evaluate(poses: np.ndarray) -> tuple[Tensor, Tensor]:
            warped, weight = similarity.moving.posed(poses, grid)
            score, forces = similarity.forces(warped, weight.mul_(fixed.valid))
            return score, to_world @ forces.flatten(2)

        points = sampling.lattice(grid.affine, grid.shape, fixed.values).flatten(1)
        return cls(points, fixed.valid.flatten(), float(grid.spacing.min()), evaluate)


def pose_gaps(poses: np.ndarray, pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the mean distance between where each of `poses` and `pose` take `points`."""
    difference = (poses - pose)[..., :-1, :]
    return _length(points @ difference[..., :-1].mT + difference[..., None, :, -1]).mean(axis=-1)


def distinct(
    poses: np.ndarray, scores: np.ndarray, points: np.ndarray, apart: float, most: int
) -> np.ndarray:
    """Return the rows of the best poses, best first, of which no two are less than `apart`."""
    remaining = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(remaining) and len(kept) < most:
        best = poses[remaining[0]]
        kept.append(remaining[0])
        remaining = remaining[pose_gaps(poses[remaining], best, points) > apart * mean_scale(best)]
    return np.array(kept, dtype=int)


def climb_poses(
    objective: Objective,
    poses: np.ndarray,
    model: LinearModel,
    steps: int,
    tolerance: float = 0.02,
    allows: Leash | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the best K matrices so far and their scores, by BFGS in a trust region.

    Steps are measured as the mean motion of the points, which makes turns, stretches and shifts
    comparable. A pose rests once its step is below `tolerance` pixels, and never steps to where
    `allows` is False.

    The host steers, so each step sends its poses to the device and reads one small table back.
    Steering on the device would add dozens of tiny kernels to a step, and could not end early.
    """
    ndim, count = len(objective.points), len(poses)
    share = objective.weight / objective.weight.sum()
    middle = (objective.points * share).sum(dim=1, keepdim=True)
    centre = middle[:, 0].numpy(force=True).astype(float)
    points = torch.cat([objective.points - middle, torch.ones_like(share)[None]])
    moments = ((points * share) @ points.T).numpy(force=True)
    motions = generators(model, ndim)
    strength, axes = np.linalg.eigh(np.einsum("pij,jk,qik->pq", motions, moments, motions))
    strength = np.maximum(strength, 1e-6 * min(1, objective.pixel**2))
    motions = np.tensordot(objective.pixel * axes.T / np.sqrt(strength)[:, None], motions, axes=1)

    def evaluate(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, forces = objective.evaluate(trials)
        found = torch.column_stack([score, (forces @ points.T).flatten(1)]).numpy(force=True)
        return found[:, 0].astype(float), found[:, 1:] @ motions.reshape(len(motions), -1).T

    def moved(start: np.ndarray, step: np.ndarray) -> np.ndarray:
        motion = np.tensordot(step, motions, axes=1)
        linear = np.eye(ndim) + motion[:, :, :-1]
        if model in ("rigid", "similarity"):
            scale = 1 + np.trace(motion[:, :, :-1], axis1=1, axis2=2) / ndim
            linear = matrices.nearest_rotation(linear) * scale[:, None, None]
        return start @ matrices.about(centre, linear, motion[:, :, -1])

    poses = poses.copy()
    scores, slopes = evaluate(poses)
    identity = np.eye(len(motions))
    inverse_curvature = identity * (0.5 / (_length(slopes) + 1e-20))[:, None, None]
    radius = np.ones(count)
    for _ in range(steps):
        step = np.einsum("kpq,kq->kp", inverse_curvature, slopes)
        step *= np.minimum(1, radius / (_length(step) + 1e-20))[:, None]
        active = np.flatnonzero(_length(step) > tolerance)
        if not len(active):
            break
        step = step[active]
        trials = moved(poses[active], step)
        trial_scores, trial_slopes = evaluate(trials)
        inverse_curvature[active] = _bfgs(
            inverse_curvature[active], step, slopes[active] - trial_slopes
        )
        better = (trial_scores > scores[active]) & (allows(trials) if allows else True)
        radius[active] = np.where(better, np.minimum(2 * radius[active], 2), 0.4 * _length(step))
        kept = active[better]
        poses[kept], scores[kept], slopes[kept] = (
            trials[better],
            trial_scores[better],
            trial_slopes[better],
        )
        yield poses.copy(), scores.copy()
    yield poses, scores


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)


def _bfgs(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Update inverse curvatures. Where the score is not yet concave, lengthen the steps."""
    curvature = (step * change).sum(axis=1)
    concave = curvature > 1e-3 * _length(step) * _length(change) + 1e-30
    ratio = (concave / np.where(concave, curvature, 1))[:, None, None]
    project = np.eye(step.shape[1]) - ratio * step[:, :, None] * change[:, None]
    updated = project @ inverse @ project.mT + ratio * step[:, :, None] * step[:, None]
    return np.where(concave[:, None, None], updated, 2 * inverse)


def summit(climb: Iterator[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Run a climb to its end."""
    *_, end = climb
    return end
