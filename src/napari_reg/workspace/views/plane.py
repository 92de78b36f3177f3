"""A flat lattice of screen pixels somewhere in the world."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Plane:
    """Pixel (row, column) is centred on `origin + row * steps[0] + column * steps[1]`."""

    shape: tuple[int, int]
    origin: np.ndarray
    steps: np.ndarray

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for planes that differ only by rounding."""
        origin = np.rint(1e4 * self.origin / self.spacing.min())
        return self.shape, *origin.tolist(), self.steps.tobytes()

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.steps, axis=1)

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        return self.origin + np.asarray(pixels) @ self.steps

    def to_pixels(self, world: np.ndarray) -> np.ndarray:
        """Return the row and column over which each point lies."""
        return (world - self.origin) @ self._inverse_steps

    @cached_property
    def _inverse_steps(self) -> np.ndarray:
        return np.linalg.solve(self.steps @ self.steps.T, self.steps).T

    def depth(self, world: np.ndarray) -> np.ndarray:
        """Return each point's distance from the plane."""
        return np.linalg.norm(world - self.to_world(self.to_pixels(world)), axis=-1)

    def points(self) -> np.ndarray:
        return self.to_world(np.moveaxis(np.indices(self.shape), 0, -1))

    def knots(self, gap: float) -> Plane:
        """Return a lattice about `gap` pixels apart, whose corner pixels are this one's."""
        last = np.array(self.shape) - 1
        count = np.maximum(np.ceil(last / gap), 1)
        rows, columns = (count + 1).astype(int).tolist()
        return Plane((rows, columns), self.origin, self.steps * (last / count)[:, None])
