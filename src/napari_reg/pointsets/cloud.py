"""Working copies of a shape, and the nearest points between two of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_reg.geometry import matrices

# Labels lie this far apart along an extra axis, so one tree finds neighbours of the same label.
_LABEL_GAP = 1e6
_STRAY_SPACINGS = 2.5


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points scaled to a radius of about 1, with labels that count from 0."""

    points: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> Cloud:
        return Cloud(self.points[rows], self.labels[rows])

    def at(self, points: np.ndarray) -> Cloud:
        return Cloud(points, self.labels)

    def mapped(self, matrix: np.ndarray) -> Cloud:
        return self.at(matrices.apply(matrix, self.points))

    @property
    def ndim(self) -> int:
        return self.points.shape[1]

    @cached_property
    def is_labelled(self) -> bool:
        return bool(self.labels.any())

    def nearest(self, others: Cloud, count: Any = 1, within: float = np.inf) -> tuple[Any, Any]:
        """Return the distances and rows of our points of the same label nearest to `others`.

        `others` may be a batch (..., N, ndim). A limit `within` makes far points much quicker.
        """
        return self._tree.query(self._placed(others), count, distance_upper_bound=within)

    @cached_property
    def spacing(self) -> float:
        """The usual distance to the fourth neighbour: on a surface, the root of a point's area."""
        probes = self[:: max(1, len(self) // 2000)]
        reach = self.nearest(probes, min(5, len(self)))[0][:, -1]
        # The upper quartile, as the sparse parts of an uneven cloud are most of its area.
        usual = float(np.percentile(reach, 75)) / 1.15
        return min(usual, 1.0) if self.is_labelled else usual

    @property
    def normals(self) -> np.ndarray:
        return self._local_axes[1][..., 0]

    @cached_property
    def widths(self) -> np.ndarray:
        """The standard deviations along the principal axes, the least first."""
        return np.sqrt(np.linalg.eigvalsh(np.cov(self.points.T)).clip(min=0))

    def thickness(self, ndim: int) -> float:
        """Return the usual ratio of least to greatest variance on a neighbourhood's main axes."""
        variances = self._local_axes[0]
        return float(np.median(variances[:, -ndim] / (variances[:, -1] + 1e-30)))

    @cached_property
    def _local_axes(self) -> tuple[np.ndarray, np.ndarray]:
        tree = tree_of(self.points) if self.is_labelled else self._tree
        around = self.points[tree.query(self.points, min(5 * self.ndim, len(self)))[1]]
        around -= around.mean(axis=1, keepdims=True)
        return np.linalg.eigh(around.mT @ around)

    def centres(self) -> np.ndarray:
        """Return the mean position of each label."""
        counts = np.bincount(self.labels)
        return sums_by(self.labels, self.points, len(counts)) / counts[:, None].clip(min=1)

    def is_stray(self) -> np.ndarray:
        """Say which points lie far from their neighbours, by the standard of those neighbours."""
        reach, rows = self.nearest(self, min(9, len(self)))
        reach = reach[:, -1]
        is_alone = reach > _STRAY_SPACINGS * np.percentile(reach, 75)
        return is_alone | (reach > _STRAY_SPACINGS * np.median(reach[rows], axis=1))

    def spread(self, count: int) -> np.ndarray:
        """Return the rows of at most about `count` evenly spread points, with every label."""
        rows = np.arange(len(self))
        cell = self.spacing * np.sqrt(len(self) / count) / 2
        offsets = self.points - self.points.min(axis=0)
        while len(rows) > 1.1 * count + self.labels.max():
            cells = np.column_stack([offsets // cell, self.labels]).astype(np.int64)
            rows = np.unique(cells @ _hashing(self.ndim + 1), return_index=True)[1]
            cell *= max(1.05, (len(rows) / count) ** (1 / 2.2))
        return np.sort(rows)

    @cached_property
    def _tree(self) -> Any:
        return tree_of(self._placed(self))

    def _placed(self, cloud: Cloud) -> np.ndarray:
        if not self.is_labelled:
            return cloud.points
        level = np.broadcast_to(cloud.labels * _LABEL_GAP, cloud.points.shape[:-1])
        return np.concatenate([cloud.points, level[..., None]], axis=-1)


def tree_of(points: np.ndarray) -> Any:
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False)


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def sums_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Return the sum of the rows of `values` in each of `count` groups."""
    columns = values.reshape(len(values), -1).T
    sums = np.transpose([np.bincount(groups, column, count) for column in columns])
    return sums.reshape(count, *values.shape[1:])


def gaps(fixed: Cloud, moving: Cloud, within: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
    """Return each side's distances to the other, up to `within`."""
    there = moving.nearest(fixed, within=within)[0]
    back = fixed.nearest(moving, within=within)[0]
    return np.minimum(there, within), np.minimum(back, within)


def _hashing(count: int) -> np.ndarray:
    return np.array([1, 2_097_169, 4_398_046_511_119, 1_152_921_504_606_847_009][:count])
