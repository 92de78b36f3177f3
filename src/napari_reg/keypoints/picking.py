"""From many matches to a few landmarks that a person can check and move."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.geometry import Landmarks


def spread_landmarks(matches: Landmarks, count: int = 8) -> Landmarks:
    """Return up to `count` inliers of `matches`, far apart, as "fit" pairs numbered from 1.

    They come from the better half of the inliers, taken to be listed best first.
    """
    inliers = matches.having("fit")
    points = inliers.fixed[: max(len(inliers) // 2, 4 * count)]
    picked: list[int] = []
    gaps = np.full(len(points), np.inf)
    while len(picked) < count and gaps.any():
        picked.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[picked[-1]], axis=1))
    return replace(inliers.subset(picked), ids=())
