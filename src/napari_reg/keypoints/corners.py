"""Keypoints in volumes: Förstner corners, described by self-similarity."""

from __future__ import annotations

import itertools

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters, matrices
from napari_reg.geometry.level import Level
from napari_reg.keypoints.view import Features, View, steered
from napari_reg.similarity.squared_error import mind_ssc

# An orthonormal basis of the symmetric 3x3 tensors without trace.
_BASIS = np.array(
    [
        *(
            (np.outer(first, second) + np.outer(second, first)) / np.sqrt(2)
            for first, second in itertools.combinations(np.eye(3), 2)
        ),
        np.diag([1, -1, 0]) / np.sqrt(2),
        np.diag([1, 1, -2]) / np.sqrt(6),
    ]
)
# The x, y, z direction between the two neighbours that each channel of MIND-SSC compares.
_DIRECTIONS = np.array(
    [
        (sides[0] * first - sides[1] * second)[::-1]
        for first, second in itertools.combinations(np.eye(3), 2)
        for sides in itertools.product((-1, 1), repeat=2)
    ]
)
_STEPS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_PATTERN = 2.5 * _STEPS[np.abs(_STEPS).sum(axis=1) != 2]


class CornerFeatures(Features):
    """Self-similarity is summed up as a tensor, which can be turned without a second look."""

    size = 56
    turn_step = 30.0

    def view(self, level: Level) -> View:
        grey = level.with_values(level.values.mean(dim=0, keepdim=True))
        cornerness = _foerstner(grey.values[0])
        mind = mind_ssc(grey, reach=1)
        to_tensor = np.einsum("bij,ci,cj->bc", _BASIS, _DIRECTIONS, _DIRECTIONS)
        values = torch.tensordot(mind.values.new_tensor(to_tensor), mind.values, dims=1)
        # In flat regions self-similarity describes noise.
        trust = mind.valid * cornerness / (cornerness + 0.1 * cornerness.mean() + 1e-20)
        values = filters.gaussian(values * trust, [0.7] * 3)
        saliency = cornerness * (trust[0] > 0.5)
        return View(level.grid, saliency, steered(values, level.grid, _steering), _PATTERN)


def _foerstner(values: Tensor) -> Tensor:
    """Return 1 / trace(S⁻¹) of the structure tensor S: high where edges run in all directions."""
    slopes = [filters.differences(values, axis) for axis in range(3)]
    products = [a * b for a, b in itertools.combinations_with_replacement(slopes, 2)]
    xx, xy, xz, yy, yz, zz = filters.gaussian(torch.stack(products), [1.2] * 3)
    determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    minors = xx * yy + yy * zz + xx * zz - xy**2 - yz**2 - xz**2
    return determinant.clamp(min=0) / (minors.clamp(min=0) + 1e-4 * minors.mean() + 1e-20)


def _steering(linears: np.ndarray) -> np.ndarray:
    turns = matrices.nearest_rotation(linears)[:, None]
    return np.einsum("aij,kbij->kab", _BASIS, turns @ _BASIS @ turns.mT)
