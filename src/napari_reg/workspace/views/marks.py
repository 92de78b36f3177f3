"""Where the landmarks appear on each surface."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from napari_reg.geometry import Landmarks
from napari_reg.transforms import Transform
from napari_reg.workspace.placing import Surface
from napari_reg.workspace.state import Side

# From Okabe and Ito's palette, which every kind of colour vision can tell apart.
COLOURS = {"fit": "#f0e442", "check": "#56b4e9", "off": "#999999", "suspicious": "#ff7f0e"}
MATCH_COLOURS = {True: "#0072b2", False: "#e69f00"}  # by whether the match is an inlier


@dataclass(frozen=True, eq=False)
class Marks:
    """World points per side that a surface shows, one row per pair, NaN if not placed."""

    landmarks: Landmarks
    points: dict[Side, np.ndarray]


def marks_on(surface: Surface, landmarks: Landmarks, transform: Transform) -> Marks:
    if surface != "overlay":
        return Marks(landmarks, {surface: getattr(landmarks, surface)})
    return Marks(landmarks, {"fixed": landmarks.fixed, "moving": _warped(landmarks, transform)})


@lru_cache(maxsize=2)
def _warped(landmarks: Landmarks, transform: Transform) -> np.ndarray:
    """Return the moving points in the fixed world."""
    points, placed = landmarks.fixed.copy(), np.isfinite(landmarks.moving).all(axis=1)
    if not placed.any():
        return landmarks.moving
    # Inverting is slow, and needless for a pair that the transform passes through.
    miss = np.linalg.norm(transform(np.nan_to_num(points)) - landmarks.moving, axis=1)
    apart = placed & ~(landmarks.complete & (miss < 1e-6 * np.abs(landmarks.moving[placed]).max()))
    if apart.any():
        points[apart] = transform.inverse()(landmarks.moving[apart])
    points[~placed] = np.nan
    return points
