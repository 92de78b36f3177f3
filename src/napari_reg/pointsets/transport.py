"""Correspondences that share one whole shape out over the other, by optimal transport.

They work on the few hundred keys of each sketch, each weighing as many points as it stands for.
"""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.matching import Pulls


def geodesic_pulls(fixed: Sketch, moving: Sketch, pose: np.ndarray) -> Pulls:
    """Match the keys so that their distances along the shape agree, starting from `pose`.

    Bending a limb hardly changes those. It is entropic Gromov-Wasserstein matching, on ever
    narrower kernels, which limbs that touch mislead less than plain distances.
    """
    here = matrices.apply(pose, fixed.samples.points[fixed.keys])
    there, masses = moving.samples.points[moving.keys], (fixed.masses, moving.masses)
    own, other = (side.distances[:, side.keys].astype(np.float32) for side in (fixed, moving))
    own, other = (apart / (mass @ apart @ mass) for apart, mass in zip((own, other), masses))
    plan = _plan(_squares(here, there) / 0.6, *masses)
    for width in np.geomspace(2, 0.2, 16).tolist():
        first, second = np.exp(-own / width), np.exp(-other / width)
        cost = (first**2 @ plan.sum(axis=1))[:, None] + second**2 @ plan.sum(axis=0)
        cost -= 2 * first @ plan @ second
        plan = _plan(cost / (0.05 * cost.mean() + 1e-12), *masses)
    return Pulls(fixed.keys, there[(plan / moving.masses).argmax(axis=1)], np.ones(len(here)))


def transport_pulls(fixed: Sketch, moving: Sketch, points: np.ndarray, blur: float) -> Pulls:
    """Return where transport takes the keys, with the fixed samples at `points`.

    It draws a stray limb to a place left bare, however far, which nearness cannot.
    """
    here = points[fixed.keys]

    def destinations(onto: Sketch, places: np.ndarray) -> np.ndarray:
        cost = _squares(here, places) / blur**2 + _squares(fixed.crowding, onto.crowding)
        plan = _plan(cost, fixed.masses, onto.masses)
        return plan @ places / plan.sum(axis=1, keepdims=True)

    # Blur shrinks a shape, by as much as it does in transport onto itself.
    shifts = destinations(moving, moving.samples.points[moving.keys]) - destinations(fixed, here)
    return Pulls(fixed.keys, here + shifts, np.sqrt(fixed.masses, dtype=float))


def _squares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    return cdist(first, second, "sqeuclidean").astype(np.float32)


def _plan(cost: np.ndarray, supply: np.ndarray, demand: np.ndarray) -> np.ndarray:
    """Return the soft transport plan of least cost, by Sinkhorn's iteration."""
    cost = cost - cost.min(axis=1, keepdims=True)
    kernel = np.exp(-np.minimum(cost - cost.min(axis=0), 25))
    columns = np.ones_like(demand)
    for _ in range(12):
        rows = supply / (kernel @ columns)
        columns = demand / (rows @ kernel)
    return rows[:, None] * kernel * columns
