"""Distances along a shape, over its mesh or else a graph of neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_reg.pointsets.cloud import Cloud, lengths, tree_of

_SAMPLES = {2: 600, 3: 2000}
_KEYS = {2: 100, 3: 250}
_NEIGHBOURS = 7
_THICK = {2: 0.22, 3: 0.18}


@dataclass(frozen=True, eq=False)
class Sketch:
    """A bounded number of evenly spread `samples` of a `whole` cloud, and the `edges` between them.

    All the searching happens here, so its cost does not grow with the cloud.
    """

    whole: Cloud
    samples: Cloud
    edges: np.ndarray
    is_mesh: bool = False

    @classmethod
    def of(cls, whole: Cloud, mesh_edges: np.ndarray | None = None) -> Sketch:
        from scipy.sparse.csgraph import dijkstra

        rows = whole.spread(_SAMPLES[whole.ndim])
        samples = whole[rows]
        if mesh_edges is None and whole.is_labelled:
            return cls(whole, samples, _connected(samples.points, _near(samples.points)))
        edges = _near(whole.points) if mesh_edges is None else mesh_edges
        # Samples are neighbours where the regions nearest to them, along the shape, touch.
        graph = _graph(whole.points, edges)
        sources = dijkstra(graph, False, rows, return_predecessors=True, min_only=True)[2]
        touching = sources[edges]
        touching = np.searchsorted(rows, touching[(touching >= 0).all(axis=1)])
        return cls(whole, samples, _connected(samples.points, touching), mesh_edges is not None)

    @cached_property
    def is_filled(self) -> bool:
        """Whether the points fill an area or a volume, rather than lie on its outline.

        A flat cloud in 3D, such as the cells of a thin section, need only fill its plane.
        """
        least, middle = self.samples.widths[:2]
        ndim = 2 if least < min(0.25 * middle, self.samples.spacing) else self.samples.ndim
        return not self.is_mesh and self.samples.thickness(ndim) > _THICK[ndim]

    @property
    def is_surface(self) -> bool:
        """Whether this is one skin or outline, along which points of no identity may slide."""
        return not (self.samples.is_labelled or self.is_filled)

    @property
    def keys(self) -> np.ndarray:
        """Rows of the samples, each as far as can be from those before it."""
        return self._from_keys[0]

    @property
    def distances(self) -> np.ndarray:
        """The geodesic distance from each key to each sample."""
        return self._from_keys[1]

    @cached_property
    def _from_keys(self) -> tuple[np.ndarray, np.ndarray]:
        from scipy.sparse.csgraph import dijkstra

        points = self.samples.points
        graph = _graph(points, self.edges)
        graph = graph.maximum(graph.T)
        keys, rows = [], []
        nearest = dijkstra(graph, indices=lengths(points - points.mean(axis=0)).argmin())
        for _ in range(min(_KEYS[self.samples.ndim], len(points))):
            keys.append(nearest.argmax())
            rows.append(dijkstra(graph, indices=keys[-1]))
            nearest = np.minimum(nearest, rows[-1]) if len(rows) > 1 else rows[0]
        return np.array(keys), np.array(rows)

    @cached_property
    def masses(self) -> np.ndarray:
        """The share of all the points that lies nearest to each key."""
        owners = self.distances.argmin(axis=0)[self.samples.nearest(self._drawn)[1]]
        counts = np.bincount(owners, minlength=len(self.keys)) + 1
        return (counts / counts.sum()).astype(np.float32)

    @cached_property
    def crowding(self) -> np.ndarray:
        """The log of the share of the points near each key, which bending hardly changes."""
        from scipy.spatial.distance import cdist

        squares = cdist(self.samples.points[self.keys], self._drawn.points, "sqeuclidean")
        widths = np.array([0.1, 0.25]) * self.distances[:, self.keys].mean() / 1.3
        shares = [np.exp(-np.minimum(squares / width**2, 50)).mean(axis=1) for width in widths]
        return np.log(np.transpose(shares) + 1e-4)

    @property
    def openness(self) -> float:
        """How far the keys lie apart, in steps between neighbouring ones."""
        first, second = self._key_edges
        points = self.samples.points
        spread = lengths(points[self.keys] - points[self.keys].mean(axis=0)).mean()
        return float(spread / lengths(points[first] - points[second]).mean())

    @cached_property
    def _drawn(self) -> Cloud:
        return self.whole[np.random.default_rng(0).permutation(len(self.whole))[:4000]]

    def stretch(self, points: np.ndarray, counted: np.ndarray | None = None) -> tuple[float, float]:
        """Return the scale of the samples at `points`, and their mean log stretch beyond it.

        It is measured between neighbouring keys, as samples also slide by their own spacing.
        """
        first, second = self._key_edges
        before, after = (lengths(at[first] - at[second]) for at in (self.samples.points, points))
        logs = np.log((after + 1e-9) / (before + 1e-9))
        if counted is not None and (both := counted[first] & counted[second]).any():
            logs = logs[both]
        return float(np.exp(np.median(logs))), float(np.abs(logs - np.median(logs)).mean())

    @cached_property
    def _key_edges(self) -> tuple[np.ndarray, np.ndarray]:
        nearest = np.argsort(self.distances[:, self.keys], axis=1)[:, 1:5]
        return self.keys[:, None], self.keys[nearest]

    def patches(self, count: int) -> np.ndarray:
        """Return the geodesic distance to each sample from the centres of `count` even patches."""
        between = self.distances[:, self.keys]
        centres = np.arange(min(count, len(between)))
        for _ in range(8):
            members = between[centres].argmin(axis=0) == np.arange(len(centres))[:, None]
            centres = np.where(members, members @ between**2, np.inf).argmin(axis=1)
        return self.distances[centres]


def _near(points: np.ndarray) -> np.ndarray:
    rows = tree_of(points).query(points, min(_NEIGHBOURS + 1, len(points)))[1]
    return np.column_stack([np.arange(len(rows)).repeat(rows.shape[1]), rows.ravel()])


def _graph(points: np.ndarray, edges: np.ndarray) -> Any:
    from scipy.sparse import csr_matrix

    first, second = _distinct(edges).T
    weights = lengths(points[first] - points[second]) + 1e-12
    return csr_matrix((weights, (first, second)), (len(points),) * 2)


def _distinct(edges: np.ndarray) -> np.ndarray:
    low, high = np.sort(edges[edges[:, 0] != edges[:, 1]].astype(np.int64), axis=1).T
    return np.column_stack(np.divmod(np.unique((low << 32) + high), 1 << 32))


def _connected(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Add the shortest bridges that make the graph one piece."""
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial.distance import cdist

    while True:
        count, piece = connected_components(_graph(points, edges), directed=False)
        if count == 1:
            return _distinct(edges)
        bridges = []
        for own in np.argsort(np.bincount(piece))[:-1]:
            inside, outside = np.flatnonzero(piece == own), np.flatnonzero(piece != own)
            apart = cdist(points[inside], points[outside])
            start, end = np.unravel_index(apart.argmin(), apart.shape)
            bridges.append((inside[start], outside[end]))
        edges = np.vstack([edges, bridges])
