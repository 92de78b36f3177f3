"""A simulated head with a tumour, defined at any point in RAS mm."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.samples.base import soft_step

BRAIN_CENTRE = np.array([0, -15, 10], np.float32)
BRAIN_RADII = np.array([67, 84, 62], np.float32)
TUMOUR_CENTRE = np.array([29, 6, 31], np.float32)

_SCALP = 13  # mm above the brain


class Head:
    """Scalp, skull, folded cortex, white matter, deep nuclei, ventricles and a tumour."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._folds = _Waves(rng, wavelength=26, count=20)
        self._lumps = _Waves(rng, wavelength=21, count=10)

    def paint(self, points: np.ndarray, values: Mapping[str, float], blur: float) -> np.ndarray:
        """Return the value of the tissue at each of `points` (N, 3), mixed over `blur` mm."""
        painted = np.zeros(len(points), np.float32)
        for start in range(0, len(points), 30_000):  # small enough to stay in cache
            chunk = points[start : start + 30_000].T.astype(np.float32, order="C")
            rows = np.flatnonzero(_brain_depth(chunk) > -_SCALP - blur)
            value = np.zeros(len(rows), np.float32)
            for tissue, depth in self._layers(chunk.take(rows, axis=1)):
                value += soft_step(depth, blur) * (values[tissue] - value)
            painted[start + rows] = value
        return painted

    def _layers(self, points: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each tissue, and how deep in it the points lie. Later ones cover earlier ones."""
        depth, lumps = _brain_depth(points), self._lumps.height(points)
        yield "skin", depth + _SCALP
        yield "fat", depth + 11.3
        yield "bone", depth + 8 + 0.2 * lumps
        yield "marrow", 0.7 + 0.4 * lumps - abs(depth + 5)
        yield "sulcus", depth + 2

        # The folds change slowly with depth, so that sulci run inwards from the surface.
        outwards = points + (points - BRAIN_CENTRE[:, None]) * (depth.clip(0, 30) / 170)
        outwards += 1.1 * lumps
        below_floor = (depth - 23 - 3 * lumps).clip(min=0)
        to_sulcus = np.sqrt(self._folds.distance_to_zero(outwards) ** 2 + below_floor**2)
        x, y, z = points
        callosum = _ellipsoid_depth((0 * x, y, z), (0, -12, 2), (30, 42, 30)).clip(min=0)
        to_fissure = np.sqrt((x + 0.3 * lumps) ** 2 + callosum**2) - 0.4
        gaps = np.stack([depth, to_sulcus - 0.45, to_fissure - 0.6])
        in_cortex = -np.log(np.exp(-gaps).sum(axis=0))  # a soft minimum rounds the gyri
        yield "grey", in_cortex
        yield "white", in_cortex - 2.7

        side = abs(x)
        yield "nucleus", _ellipsoid_depth((side, y, z), (11, -20, 4), (10, 15, 10))
        yield "nucleus", _ellipsoid_depth((side + 0.25 * y, y, z), (26, 0, 2), (6, 17, 11))
        bow = ((y + 6) / 36) ** 2
        height = z + 13 * bow - 21
        arched = (side - 11 * bow + 0.1 * y - 0.5 * height, y, height)
        ventricle = _ellipsoid_depth(arched, (7, -12, 0), (6.5, 41, 6.5)) + 0.3 * lumps
        yield "lining", ventricle + 0.6
        yield "ventricle", ventricle - 0.4

        tumour = _ellipsoid_depth(points, TUMOUR_CENTRE, (12, 14, 11)) + 1.7 * lumps
        yield "oedema", np.minimum(tumour + 2.5 + lumps, in_cortex - 2.7)
        yield "tumour", tumour
        yield "necrosis", tumour - 5 - 0.7 * to_sulcus.clip(max=5)


class _Waves:
    """A smooth random field of unit variance: a sum of plane waves."""

    def __init__(self, rng: np.random.Generator, wavelength: float, count: int) -> None:
        directions = rng.standard_normal((count, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        self._wavenumber = 2 * np.pi / wavelength
        lengths = self._wavenumber * rng.uniform(0.8, 1.25, (count, 1))
        self._vectors = (directions * lengths).astype(np.float32)
        self._phases = rng.uniform(0, 2 * np.pi, (count, 1)).astype(np.float32)
        self._amplitude = (2 / count) ** 0.5

    def height(self, points: np.ndarray) -> np.ndarray:
        return self._amplitude * np.sin(self._vectors @ points + self._phases).sum(axis=0)

    def distance_to_zero(self, points: np.ndarray) -> np.ndarray:
        """Estimate how far each point is from the winding sheets where the field is zero."""
        slope = self._amplitude * self._vectors.T @ np.cos(self._vectors @ points + self._phases)
        steepness = np.sqrt((slope**2).sum(axis=0) + (0.3 * self._wavenumber) ** 2)
        return abs(self.height(points)) / steepness


def _brain_depth(points: np.ndarray) -> np.ndarray:
    x, y, z = points
    narrowed = x * (1 + 0.0016 * (y + 15))  # the forehead is narrower than the back
    return _ellipsoid_depth((narrowed, y, z), BRAIN_CENTRE, BRAIN_RADII)


def _ellipsoid_depth(points: ArrayLike, centre: ArrayLike, radii: ArrayLike) -> np.ndarray:
    """Estimate how far inside an ellipsoid `points` (3, N) lie; close to exact near its surface."""
    centre, radii = (np.array(triple, np.float32)[:, None] for triple in (centre, radii))
    squares = ((np.asarray(points) - centre) / radii) ** 2 + 1e-12
    reach = np.sqrt(squares.sum(axis=0))
    return (1 - reach) * reach / np.sqrt((squares / radii**2).sum(axis=0))
