"""Distances between surfaces: those of point sets, and those of the labels in two label maps."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from napari_reg.geometry import Grid
from napari_reg.quality.accuracy import numbered_labels


class SurfaceDistance(NamedTuple):
    """In world units, and infinite if one surface is empty.

    hd95: the larger of the two one-way distances that 95 % of a surface's area lies within.
    assd: the mean distance over the area of both surfaces.
    """

    hd95: float
    assd: float
    hausdorff: float


_NO_SURFACE = SurfaceDistance(np.inf, np.inf, np.inf)


def surface_distance(
    first: np.ndarray,
    second: np.ndarray,
    weights: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
) -> SurfaceDistance:
    """Compare two sets of points (N, ndim), each point with an optional area."""
    if not len(first) or not len(second):
        return _NO_SURFACE
    gaps = _gaps(first, second), _gaps(second, first)
    areas = [np.ones(len(gap)) if area is None else area for gap, area in zip(gaps, weights)]
    return _summary(list(zip(gaps, areas)))


def label_distances(
    first: np.ndarray, second: np.ndarray, grid: Grid, labels: Sequence[int]
) -> dict[int, SurfaceDistance]:
    """Compare the surfaces of each of `labels` in two label maps on `grid`.

    A surface has one element at each pixel corner where the label meets another, with the area
    that marching cubes gives it (Nikolov et al., J. Med. Internet Res. 2021).
    """
    from scipy import ndimage

    values, *maps = numbered_labels(first, second)
    numbers = {int(value): number for number, value in enumerate(values)}
    boxes = [dict(enumerate(ndimage.find_objects(pixels), 1)) for pixels in maps]
    linear = grid.affine[:-1, :-1]
    areas = _element_areas(linear)

    def measure(label: int) -> SurfaceDistance:
        number = numbers.get(label, 0)
        one, other = (found.get(number) for found in boxes)
        if not (one and other):
            return _NO_SURFACE
        box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(one, other))
        return _between([_corner_codes(pixels[box] == number) for pixels in maps], linear, areas)

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as threads:
        return dict(zip(labels, threads.map(measure, labels)))


def _between(codes: list[np.ndarray], linear: np.ndarray, areas: np.ndarray) -> SurfaceDistance:
    on_surface = [np.pad((code != 0) & (code != len(areas) - 1), 1) for code in codes]
    places = [np.flatnonzero(on) for on in on_surface]
    sides = []
    for own, other in ((0, 1), (1, 0)):
        gaps = _gaps_on_lattice(places[own], places[other], on_surface[other], linear)
        sides.append((gaps, areas[np.pad(codes[own], 1).ravel()[places[own]]]))
    return _summary(sides)


def _gaps_on_lattice(
    places: np.ndarray, targets: np.ndarray, is_target: np.ndarray, linear: np.ndarray
) -> np.ndarray:
    """Most places have a target right beside them, and looking there is quicker than a search."""
    steps = np.array(list(np.ndindex((3,) * is_target.ndim))) - 1
    lengths, jumps = np.linalg.norm(steps @ linear.T, axis=1), steps @ is_target.strides
    beyond = 2 * np.linalg.norm(linear, -2)  # no further step is shorter than this
    gaps, left = np.zeros(len(places)), np.arange(len(places))
    for step in np.argsort(lengths)[: np.count_nonzero(lengths <= beyond)]:
        found = is_target.ravel()[places[left] + jumps[step]]
        gaps[left[found]] = lengths[step]
        left = left[~found]
    if len(left):
        ends = (np.unravel_index(flat, is_target.shape) for flat in (places[left], targets))
        gaps[left] = _gaps(*(np.transpose(index) @ linear.T for index in ends))
    return gaps


def _gaps(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    return KDTree(targets, 64, compact_nodes=False, balanced_tree=False).query(points)[0]


def _summary(sides: list[tuple[np.ndarray, np.ndarray]]) -> SurfaceDistance:
    gaps, areas = map(np.concatenate, zip(*sides))
    hd95 = max(np.quantile(gap, 0.95, weights=area, method="inverted_cdf") for gap, area in sides)
    return SurfaceDistance(float(hd95), float(np.average(gaps, weights=areas)), float(gaps.max()))


def _corner_codes(inside: np.ndarray) -> np.ndarray:
    """Return at each pixel corner one bit for each of the pixels that touch it."""
    codes = np.pad(np.ascontiguousarray(inside), 1).view(np.uint8)
    for axis in range(inside.ndim):
        before = (slice(None),) * axis
        codes = codes[(*before, slice(-1))] + codes[(*before, slice(1, None))] * (1 << 2**axis)
    return codes


def _element_areas(linear: np.ndarray) -> np.ndarray:
    """Return the area (in 2D, length) of surface for every corner code, on pixels of this shape."""
    ndim = len(linear)
    codes, edges = _pieces(ndim)
    world = edges @ linear.T
    sizes = np.sqrt(np.linalg.det(world @ world.swapaxes(1, 2))) / (ndim - 1)
    return np.bincount(codes, sizes, 2**2**ndim)


@cache
def _pieces(ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the code that each triangle or segment belongs to, and its edges in pixels."""
    from skimage import measure

    bits = np.arange(2**ndim).reshape((2,) * ndim).T
    codes, pieces = [], []
    for code in range(1, 2**bits.size - 1):
        cell = (code >> bits) & 1
        if 2 * cell.sum() > cell.size:  # so that a label and its background share one surface
            cell = 1 - cell
        if ndim == 2:
            found = measure.find_contours(cell, 0.5)
        else:
            corners, triangles, *_ = measure.marching_cubes(cell, 0.5, method="lorensen")
            found = list(corners[triangles])
        codes += [code] * len(found)
        pieces += found
    corners = np.array(pieces, float)
    return np.array(codes), corners[:, 1:] - corners[:, :1]
