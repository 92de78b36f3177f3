"""Simulated jointed animals, whose every point can be followed into any pose."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.transforms import Affine

# Each bone: its parent, where it starts and ends, its radius, and how freely it turns.
_Bone = tuple[int, tuple[float, ...], tuple[float, ...], float, float]


def _leg(parent: int, own: int, x: float, y: float, knee: float, radius: float) -> list[_Bone]:
    bend, foot = (x + knee, 1.2 * y, -28), (x, 1.2 * y, -52)
    return [(parent, (x, y, -4), bend, radius, 1), (own, bend, foot, 3.5, 1)]


_QUADRUPED: list[_Bone] = [
    (-1, (0, 0, 0), (26, 0, 0), 16, 0),
    (0, (0, 0, 0), (-28, 0, 2), 14, 0.6),
    (0, (30, 0, 4), (50, 0, 20), 8, 0.7),
    (2, (52, 0, 22), (64, 0, 19), 10, 0.7),
    (1, (-38, 0, 6), (-65, 0, 14), 3, 1),
    (4, (-65, 0, 14), (-92, 0, 14), 2.5, 1),
    *_leg(0, 6, 26, 10, -3, 5.5),
    *_leg(0, 8, 26, -10, -3, 5.5),
    *_leg(1, 10, -30, 10, 6, 7.5),
    *_leg(1, 12, -30, -10, 6, 7.5),
]
_FIGURE: list[_Bone] = [
    (-1, (0, -20), (0, 25), 15, 0),
    (0, (0, 30), (6, 55), 10, 0.5),
    (0, (10, 22), (42, 26), 6, 0.7),
    (2, (42, 26), (75, 34), 4, 1),
    (0, (-10, 22), (-48, 14), 7, 0.7),
    (0, (8, -24), (30, -55), 8, 0.5),
    (5, (30, -55), (38, -90), 5, 1),
    (0, (-8, -24), (-28, -66), 7, 0.5),
]


@dataclass(frozen=True)
class Creature:
    """Rounded bones in mm: an outline in 2D, and a four-legged animal's skin in 3D."""

    parents: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    radii: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, ndim: int, species: int = 0) -> Creature:
        """Each `species` above 0 has proportions of its own."""
        bones = _QUADRUPED if ndim == 3 else _FIGURE
        parents, starts, ends, radii, freedom = map(np.array, zip(*bones))
        if species:
            random = np.random.default_rng(species)
            stretch = 2 ** random.permutation(np.linspace(-0.6, 0.6, ndim))
            starts, ends = starts * stretch, ends * stretch
            radii = radii * 2 ** random.uniform(-0.3, 1, len(radii))
        return cls(parents, starts, ends, radii, freedom)

    def skin(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Return points spread at random over the skin, at rest."""
        ndim, axes = self.starts.shape[1], self.ends - self.starts
        lengths = np.linalg.norm(axes, axis=1)
        areas = self.radii ** (ndim - 2) * (lengths + 2 * self.radii)
        bone = random.choice(len(areas), 3 * count, p=areas / areas.sum())
        radius, length = self.radii[bone, None], lengths[bone, None]
        axis = axes[bone] / length
        along = random.uniform(-radius, length + radius)
        beyond = along - along.clip(0, length)
        side = random.normal(size=axis.shape)
        side -= axis * (side * axis).sum(axis=1, keepdims=True)
        side *= np.sqrt(radius**2 - beyond**2) / np.linalg.norm(side, axis=1, keepdims=True)
        points = self.starts[bone] + along * axis + side
        return points[self._heights(points).min(axis=1) > -1e-6][:count]

    def posed(self, points: np.ndarray, pose: int, degrees: float = 40) -> np.ndarray:
        """Return where points at rest go in pose number `pose`, with joints bent by `degrees`."""
        random, ndim = np.random.default_rng(pose), points.shape[1]
        joints: list[np.ndarray] = []
        for parent, start, freedom in zip(self.parents, self.starts, self.freedom):
            turn = random.normal(size=3) * (0.3, 1, 0.5) if ndim == 3 else random.uniform(-1, 1)
            own = Affine.similarity(turn * degrees * freedom, centre=start).matrix
            joints.append(joints[parent] @ own if parent >= 0 else own)
        shares = np.exp(-self._heights(points) / 2)
        shares /= shares.sum(axis=1, keepdims=True)
        moved = (matrices.apply(joint, points) for joint in joints)
        return np.sum([share[:, None] * there for share, there in zip(shares.T, moved)], axis=0)

    def _heights(self, points: np.ndarray) -> np.ndarray:
        """Return each point's distance above each bone's surface."""
        heights = []
        for start, axis, radius in zip(self.starts, self.ends - self.starts, self.radii):
            along = ((points - start) @ axis / (axis @ axis)).clip(0, 1)
            heights.append(np.linalg.norm(points - start - along[:, None] * axis, axis=1) - radius)
        return np.transpose(heights)
