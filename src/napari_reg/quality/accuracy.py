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


def hardest_errors(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return `after` for the 30 % of the pairs that began furthest apart. Their mean is TRE30."""
    return after[np.argsort(-before, kind="stable")[: max(1, round(0.3 * len(before)))]]


def dice(first: np.ndarray, second: np.ndarray) -> dict[int, float]:
    """Return the Dice overlap of every non-zero label in either of two label maps."""
    values, one, other = numbered_labels(first, second)
    parts = one[one != 0], other[other != 0], one[(one == other) & (one != 0)]
    in_one, in_other, shared = (np.bincount(part, minlength=len(values)) for part in parts)
    sizes = in_one + in_other
    return {int(values[n]): float(2 * shared[n] / sizes[n]) for n in np.flatnonzero(sizes)}


def numbered_labels(*maps: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return label values, 0 first, and then each map as small positions in them."""
    if all(pixels.min() >= 0 and pixels.max() < 2**16 for pixels in maps):
        top = int(max(pixels.max() for pixels in maps))
        kind = np.min_scalar_type(top)
        return np.arange(top + 1), *(np.ascontiguousarray(pixels, kind) for pixels in maps)
    values = np.setdiff1d(np.concatenate([np.unique(pixels) for pixels in maps]), [0])
    positions = (np.where(pixels == 0, 0, np.searchsorted(values, pixels) + 1) for pixels in maps)
    return np.append(0, values), *positions


def labels_in(pixels: np.ndarray) -> set[int]:
    """Return the non-zero labels of a label map."""
    values, positions = numbered_labels(pixels)
    return set(map(int, values[np.flatnonzero(np.bincount(positions[positions != 0]))]))
