"""What an alignment says of each structure: how far it moved, and how its size changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.cloud import Cloud, gaps, lengths
from napari_reg.pointsets.labels import label_array
from napari_reg.pointsets.shape import Shape
from napari_reg.transforms import Transform
from napari_reg.transforms.fitting import fit_matrices

COLUMNS = ("label", "mean_displacement", "max_displacement", "volume_change_percent", "hd95")
_PROBES = 3000


def distances(fixed: Shape, moving: Shape, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
    """Return each fixed and each moving point's distance to the other shape, in moving units.

    It is NaN for a point whose label the other shape lacks.
    """
    own, other = np.zeros(len(fixed.points), int), np.zeros(len(moving.points), int)
    if fixed.labels is not None and moving.labels is not None:
        own, other = fixed.labels, moving.labels
    shared = np.intersect1d(own, other)
    size = np.ptp(moving.points, axis=0).max()
    sides = (transform(fixed.points), own), (moving.points, other)
    kept = [np.isin(labels, shared) for _, labels in sides]
    clouds = [
        Cloud(points[rows] / size, np.searchsorted(shared, labels[rows]))
        for (points, labels), rows in zip(sides, kept)
    ]
    there, back = (np.full(len(rows), np.nan) for rows in kept)
    there[kept[0]], back[kept[1]] = gaps(clouds[0], clouds[1])
    return there * size, back * size


def unshared_labels(fixed: Shape, moving: Shape) -> list[int]:
    if fixed.labels is None or moving.labels is None:
        return []
    return np.setxor1d(fixed.labels, moving.labels).tolist()


def beyond_rigid(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """Return how far each point moves beyond the rigid motion of them all."""
    is_mirrored = bool(np.linalg.det(fit_matrices("affine", here, there)) < -1e-9)
    rigid = fit_matrices("rigid", here, there, mirrored=is_mirrored)
    return lengths(there - matrices.apply(rigid, here))


def structure_table(
    fixed: Shape, moving: Shape, transform: Transform, is_filled: bool
) -> list[dict[str, Any]]:
    """Return a row of `COLUMNS` for each label of both shapes, or one for the whole shape.

    The change of volume (in 2D, area) is the transform's, and None where there is no inside.
    """
    moved = beyond_rigid(fixed.points * fixed.scale_to(moving), transform(fixed.points))
    there, back = distances(fixed, moving, transform)
    parts: dict[Any, tuple[Any, Any]] = {"all": (slice(None), slice(None))}
    if fixed.labels is not None and moving.labels is not None:
        own, other = _rows_by_label(fixed.labels), _rows_by_label(moving.labels)
        parts = {label: (rows, other[label]) for label, rows in own.items() if label in other}
    growth = _growth(fixed, transform, is_filled)
    cube = fixed.scale_to(moving) ** fixed.ndim
    rows = []
    for label, (mine, theirs) in parts.items():
        change = 100 * (growth[label] / cube - 1) if label in growth else None
        hd95 = max(np.percentile(there[mine], 95), np.percentile(back[theirs], 95))
        values = label, float(moved[mine].mean()), float(moved[mine].max()), change, float(hd95)
        rows.append(dict(zip(COLUMNS, values)))
    return rows


def _growth(fixed: Shape, transform: Transform, is_filled: bool) -> dict[Any, float]:
    """Return the moving volume over the fixed, for each part that has an inside."""
    if fixed.labels is not None and fixed.image and fixed.image.is_label:
        labels = label_array(fixed.image)
        inside = np.flatnonzero(labels)
        places = {}
        for label, rows in _rows_by_label(labels.ravel()[inside]).items():
            index = np.unravel_index(inside[_some(rows)], labels.shape)
            places[label] = fixed.image.grid.index_to_world(np.transpose(index))
        return {label: _mean_jacobian(transform, points) for label, points in places.items()}
    if fixed.faces is not None and fixed.ndim == 3 and _is_closed(fixed.points, fixed.faces):
        before, after = (
            np.linalg.det((points - points.mean(axis=0))[fixed.faces]).sum()
            for points in (fixed.points, transform(fixed.points))
        )
        return {"all": float(abs(after / before))} if before else {}
    return {"all": _mean_jacobian(transform, _some(fixed.points))} if is_filled else {}


def _is_closed(points: np.ndarray, faces: np.ndarray) -> bool:
    """Say whether the faces' directed areas cancel, as they do round a volume."""
    first, second, third = points[faces].swapaxes(0, 1)
    areas = np.cross(second - first, third - first)
    return bool(np.linalg.norm(areas.sum(axis=0)) < 1e-3 * lengths(areas).sum())


def _mean_jacobian(transform: Transform, points: np.ndarray) -> float:
    return float(abs(np.linalg.det(transform.jacobian(points)).mean()))


def _some(rows: np.ndarray) -> np.ndarray:
    count = min(len(rows), _PROBES)
    return rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]


def _rows_by_label(labels: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    values, firsts = np.unique(labels[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, firsts[1:])))
