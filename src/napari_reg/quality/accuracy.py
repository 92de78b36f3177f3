"""Accuracy against ground truth."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Landmarks
from napari_reg.transforms import Transform


def target_registration_error(transform: Transform, landmarks: Landmarks) -> np.ndarray:
    """Return one distance per pair, shape (N,), in the moving image's world units."""
    return np.linalg.norm(transform(landmarks.fixed) - landmarks.moving, axis=-1)


def error_summary(distances: np.ndarray) -> dict[str, float]:
    return {
        "mean": float(distances.mean()),
        "median": float(np.median(distances)),
        "worst": float(distances.max()),
    }


def dice(first: np.ndarray, second: np.ndarray) -> dict[int, float]:
    """Return the Dice overlap of every non-zero label in either of two label maps."""
    sizes: dict[int, int] = {}
    for labels in (first, second):
        for label, count in zip(*np.unique(labels[labels != 0], return_counts=True)):
            sizes[int(label)] = sizes.get(int(label), 0) + int(count)
    shared = dict(zip(*np.unique(first[(first == second) & (first != 0)], return_counts=True)))
    return {label: 2 * int(shared.get(label, 0)) / size for label, size in sorted(sizes.items())}
