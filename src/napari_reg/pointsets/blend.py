"""Affine clusters blended along the shape, fitted ring by ring, patch by patch and as a whole."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.cloud import lengths, sums_by
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.matching import Pulls
from napari_reg.transforms.fitting import fit_matrices

Regulariser = Literal["l2", "total-variation", "bending", "smoothness"]

# Total variation is rounded off below this gradient, where it has no derivative.
_FLAT = 0.02


@dataclass(frozen=True)
class Fit:
    """`points` are the samples in the moving world: bent by `affines`, then moved by `pose`."""

    pose: np.ndarray
    affines: np.ndarray
    points: np.ndarray


@dataclass(frozen=True, eq=False)
class Blend:
    """The paper's model on one shape. Its displacement is `basis @ affines`."""

    sketch: Sketch
    clusters: int
    rings: int
    influence: float
    regulariser: Regulariser
    regularisation: float
    global_threshold: float

    def start(self, pose: np.ndarray) -> Fit:
        rest = self.sketch.samples.points
        still = np.zeros((self._basis.shape[1], rest.shape[1]))
        return Fit(pose, still, matrices.apply(pose, rest))

    def improved(self, fit: Fit, pulls: Pulls) -> Fit:
        """Lower the local, intermediate and global energies in turn."""
        rest, basis = self.sketch.samples.points, self._basis
        targets, weights = pulls.gathered(len(rest))
        weights = weights[:, None] / max(weights.mean(), 1e-9)
        goals = matrices.apply(np.linalg.inv(fit.pose), targets)
        # A point that nothing pulls holds its ring where it is.
        held = (weights * goals + 0.1 * (rest + basis @ fit.affines)) / (weights + 0.1)
        rigid = self._rigid_rings(held, weights + 0.1)

        system = basis.T @ ((weights + self.influence) * basis)
        system += self.regularisation * len(rest) * self._stiffness(fit)
        wanted = basis.T @ (weights * (goals - rest) + self.influence * (rigid - rest))
        damping = 1e-6 * len(rest)  # a flat patch says nothing of its normal
        system += damping * np.eye(len(system))
        affines = np.linalg.solve(system, wanted + damping * fit.affines)
        points = matrices.apply(fit.pose, rest + basis @ affines)
        return self._reposed(Fit(fit.pose, affines, points))

    def roughness(self, fit: Fit) -> float:
        """Return the regulariser's energy, per sample and with the pose taken out."""
        return float((fit.affines * (self._stiffness(fit) @ fit.affines)).sum())

    def _rigid_rings(self, goals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return where the samples go if each ring moves rigidly towards its `goals`."""
        rest, ring = self.sketch.samples.points, self._ring
        count = ring.max() + 1
        mass = sums_by(ring, weights, count) + 1e-30
        here, there = (sums_by(ring, weights * side, count) / mass for side in (rest, goals))
        offsets = rest - here[ring]
        cross = sums_by(ring, goals[:, :, None] * (weights * offsets)[:, None], count)
        left, _, right = np.linalg.svd(cross)
        left[..., -1] *= np.linalg.det(left @ right)[:, None]
        return there[ring] + np.einsum("nij,nj->ni", (left @ right)[ring], offsets)

    def _reposed(self, fit: Fit) -> Fit:
        """Hand the motion that all clusters share to the pose, where it is not penalised."""
        rest = self.sketch.samples.points
        bent = rest + self._basis @ fit.affines
        # A least-squares scale would take a shape that curls up for one that shrinks.
        scale = self.sketch.stretch(bent)[0]
        resize = matrices.homogeneous(scale * np.eye(rest.shape[1]))
        shared = fit_matrices("rigid", scale * rest, bent) @ resize
        drift = lengths(matrices.apply(shared, rest) - rest).mean()
        if drift < self.global_threshold * self.sketch.samples.spacing:
            return fit
        pose = fit.pose @ shared
        shifts = matrices.apply(np.linalg.inv(pose), fit.points) - rest
        return Fit(pose, self._projection @ shifts, fit.points)

    def _stiffness(self, fit: Fit) -> np.ndarray:
        """Return the regulariser as a quadratic form; for total variation, the one near `fit`."""
        if self.regulariser != "total-variation":
            return self._constant_stiffness
        slopes = self._slopes
        steepness = np.hypot(lengths(slopes @ fit.affines), _FLAT)
        return slopes.T @ (slopes / steepness[:, None]) / len(slopes)

    @cached_property
    def _constant_stiffness(self) -> np.ndarray:
        if self.regulariser == "bending":
            # The variance of the clusters' own predictions, which is zero only for one affine.
            own = self._basis.T @ self._frames.reshape(self._basis.shape)
            size = self._frames.shape[-1]
            own *= np.kron(np.eye(len(own) // size), np.ones((size, size)))
            return (own - self._basis.T @ self._basis) / len(self._basis) / self._reach**2
        slopes = self._slopes
        if self.regulariser == "smoothness":  # differences, not gradients
            slopes = slopes * (self._spans / self._spans.mean())[:, None]
        return slopes.T @ slopes / len(slopes)

    @cached_property
    def _spans(self) -> np.ndarray:
        ends = self.sketch.samples.points[self.sketch.edges]
        return lengths(ends[:, 0] - ends[:, 1]) + 1e-9

    @cached_property
    def _slopes(self) -> np.ndarray:
        first, second = self.sketch.edges.T
        return (self._basis[first] - self._basis[second]) / self._spans[:, None]

    @cached_property
    def _distances(self) -> np.ndarray:
        return self.sketch.patches(self.clusters).T

    @cached_property
    def _reach(self) -> float:
        return max(float(self._distances.min(axis=1).mean()), self.sketch.samples.spacing)

    @cached_property
    def _ring(self) -> np.ndarray:
        """Each sample's ring, numbered through all patches."""
        patch, out = self._distances.argmin(axis=1), self._distances.min(axis=1)
        rims = np.zeros(patch.max() + 1)
        np.maximum.at(rims, patch, out)
        return patch * self.rings + (self.rings * out / (rims[patch] + 1e-9)).astype(int)

    @cached_property
    def _frames(self) -> np.ndarray:
        """Each sample's homogeneous position about each cluster's centre."""
        rest = self.sketch.samples.points
        offsets = rest[:, None] - rest[self._distances.argmin(axis=0)]
        return np.concatenate([offsets, np.ones_like(offsets[..., :1])], axis=-1)

    @cached_property
    def _basis(self) -> np.ndarray:
        squares = (self._distances / (0.7 * self._reach)) ** 2
        shares = np.exp(-0.5 * np.minimum(squares - squares.min(axis=1, keepdims=True), 60))
        shares /= shares.sum(axis=1, keepdims=True)
        return (shares[..., None] * self._frames).reshape(len(shares), -1)

    @cached_property
    def _projection(self) -> np.ndarray:
        return np.linalg.pinv(self._basis.T @ self._basis, hermitian=True) @ self._basis.T
