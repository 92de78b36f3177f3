"""From two shapes to what the search works on: centred, of radius 1, and of bounded size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Landmarks, matrices
from napari_reg.pointsets.cloud import Cloud, lengths
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.shape import MIN_POINTS, Shape
from napari_reg.transforms import Affine, DisplacementField, Transform

_MOST_POINTS = 200_000
# A mesh with fewer vertices has its triangles split, as they are what shows the surface.
_LEAST_VERTICES = 4000


@dataclass(frozen=True)
class Side:
    """A shape's `sketch`, and the matrix from its coordinates to the shape's world."""

    sketch: Sketch
    to_world: np.ndarray

    @property
    def radius(self) -> float:
        return float(self.to_world[0, 0])

    def from_world(self, points: np.ndarray) -> np.ndarray:
        return (points - self.to_world[:-1, -1]) / self.radius


@dataclass(frozen=True)
class Working:
    """Both sides, and in their coordinates the `landmarks` (2, N, ndim) and the `stated` pose.

    The fixed side has been through `initial` already.
    """

    fixed: Side
    moving: Side
    landmarks: np.ndarray
    stated: np.ndarray
    initial: Transform | None

    @classmethod
    def of(
        cls, fixed: Shape, moving: Shape, landmarks: Landmarks, initial: Transform | None
    ) -> Working:
        scale = fixed.scale_to(moving)
        if initial:
            fixed, scale = replace(fixed, points=initial(fixed.points)), 1.0
            if landmarks:
                landmarks = replace(landmarks, fixed=initial(landmarks.fixed))
        own, other = _sides(fixed, moving)
        pairs = np.array([own.from_world(landmarks.fixed), other.from_world(landmarks.moving)])
        stated = matrices.homogeneous(scale * np.eye(fixed.ndim)) @ own.to_world
        return cls(own, other, pairs, np.linalg.solve(other.to_world, stated), initial)

    @property
    def stated_scale(self) -> float:
        return float(matrices.mean_scale(self.stated))

    @property
    def is_guided(self) -> bool:
        """Whether the user had a say in the pose."""
        return bool(self.initial or self.landmarks.size)

    def reversed(self) -> Working:
        """Return the same problem from the moving side."""
        stated = np.linalg.inv(self.stated)
        return Working(self.moving, self.fixed, self.landmarks[::-1], stated, self.initial)

    def in_world(self, pose: np.ndarray, fields: Sequence[DisplacementField] = ()) -> Transform:
        """Return the whole map that goes through `fields` in turn, and then `pose`."""
        to_world, radius = self.fixed.to_world, self.fixed.radius
        whole: Transform = Affine(self.moving.to_world @ pose @ np.linalg.inv(to_world))
        for field in reversed(fields):
            grid = Grid(field.grid.shape, to_world @ field.grid.affine)
            whole = whole @ DisplacementField(grid, field.vectors * radius)
        return whole @ self.initial if self.initial else whole


def _sides(fixed: Shape, moving: Shape) -> tuple[Side, Side]:
    """Labels count if both shapes have them, and then only those that both have."""
    shared = None
    if fixed.labels is not None and moving.labels is not None:
        shared = np.intersect1d(fixed.labels, moving.labels)
        if min(np.isin(own, shared).sum() for own in (fixed.labels, moving.labels)) < MIN_POINTS:
            raise InputError("The two shapes have no label in common; number their parts alike.")
    return _side(fixed, shared), _side(moving, shared)


def _side(shape: Shape, shared: np.ndarray | None) -> Side:
    points, edges = shape.points, None
    labels = np.zeros(len(points), int)
    if shared is not None and shape.labels is not None:
        rows = np.flatnonzero(np.isin(shape.labels, shared))
        labels = np.searchsorted(shared, shape.labels[rows])
        kept = _drawn(labels)
        points, labels = points[rows[kept]], labels[kept]
    elif shape.faces is not None and len(points) <= 5 * _MOST_POINTS:
        points, edges = _mesh_graph(points, shape.faces)
        labels = np.zeros(len(points), int)
    else:
        points = np.unique(points[_drawn(labels)], axis=0)
        labels = labels[: len(points)]
        stray = Cloud(points, labels).is_stray()
        points, labels = points[~stray], labels[~stray]
    centre = points.mean(axis=0)
    radius = np.sqrt((lengths(points - centre) ** 2).mean())
    if len(points) < MIN_POINTS or not radius:
        raise InputError(f"A shape has under {MIN_POINTS} different points; give more.")
    sketch = Sketch.of(Cloud((points - centre) / radius, labels), edges)
    return Side(sketch, matrices.homogeneous(radius * np.eye(shape.ndim), centre))


def _drawn(labels: np.ndarray) -> np.ndarray:
    """Return the rows of at most `_MOST_POINTS`, taking fewest from the smallest structures."""
    random = np.random.default_rng(0)
    turn = random.random(len(labels)) * np.sqrt(np.bincount(labels))[labels]
    return np.sort(np.argsort(turn)[:_MOST_POINTS])


def _mesh_graph(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and edges, with repeated vertices, as in STL files, joined."""
    used, faces = np.unique(faces, return_inverse=True)
    points, joined = np.unique(points[used], axis=0, return_inverse=True)
    faces = joined[faces].reshape(-1, 3)
    while True:
        sides = np.sort(faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
        if len(points) >= _LEAST_VERTICES:
            return points, sides
        edges, middles = np.unique(sides, axis=0, return_inverse=True)
        corners = np.hstack([faces, middles.reshape(-1, 3) + len(points)])
        faces = corners[:, [[0, 3, 5], [1, 4, 3], [2, 5, 4], [3, 4, 5]]].reshape(-1, 3)
        points = np.vstack([points, points[edges].mean(axis=1)])
