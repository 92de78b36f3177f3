"""What the transform does at each place of a plane: a grid, arrows, and coloured maps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_reg.geometry import Pair, matrices, units
from napari_reg.quality import Support
from napari_reg.transforms import Affine, Transform
from napari_reg.transforms.approximation import nearest_affine
from napari_reg.workspace.measures import has_data
from napari_reg.workspace.views.plane import Plane

FOLD = (255, 255, 0)  # folds lie amid blue, which magenta would pass for without red cones
_BLUE_TO_ORANGE = [(33, 102, 172), (146, 197, 222), (247, 247, 247), (253, 184, 99), (179, 88, 6)]
_VIRIDIS = [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)]


@dataclass(frozen=True)
class Legend:
    """Colours for rising `values`, and words for the two ends. Folds are at or below zero."""

    title: str
    values: tuple[float, ...]
    colours: tuple[tuple[int, int, int], ...]
    low: str
    high: str
    marks_folds: bool = False

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return RGB bytes for `values`."""
        channels = [np.interp(values, self.values, column) for column in zip(*self.colours)]
        colours = np.stack(channels, axis=-1).astype(np.uint8)
        if self.marks_folds:
            colours[values <= 0] = FOLD
        return colours


@dataclass(frozen=True, eq=False)
class Map:
    """`values` on `plane`. Where `measured` is False, an image has no data to support them."""

    plane: Plane
    values: np.ndarray
    measured: np.ndarray
    legend: Legend


def support_map(support: Support, pair: Pair, plane: Plane) -> Map:
    knots = _knots(plane)
    points = knots.points()
    legend = Legend(
        "Do the images confirm the alignment? Pale: they cannot tell",
        tuple(np.linspace(-1, 1, 5)),
        tuple(_BLUE_TO_ORANGE[::-1]),
        "match elsewhere",
        "match here",
    )
    return Map(knots, support.at(points).astype(np.float32), has_data(pair.fixed, points), legend)


def _knots(plane: Plane) -> Plane:
    return plane.knots(max(1, np.sqrt(np.prod(plane.shape) / 12_000)))


class Deformation:
    """A transform, taken apart into an overall pose and the displacement that remains.

    Medical volumes share a world, so their displacement is from where the headers put them.
    """

    def __init__(self, pair: Pair, transform: Transform, reference: Transform | None) -> None:
        self.pair, self.transform = pair, transform
        self.pose = overall_pose(pair, transform)
        self.origin = "the alignment compared" if reference else "the overall turn, scale and shift"
        if reference is None and pair.fixed.grid.frame == pair.moving.grid.frame == "ras":
            reference, self.origin = Affine(pair.header_matrix), "where the headers put it"
        self.reference = reference or self.pose
        probes = pair.fixed.grid.resized([16 if pair.ndim == 2 else 8] * pair.ndim).points()
        measured = has_data(pair.fixed, probes)
        self._probes = probes[measured] if measured.any() else probes.reshape(-1, pair.ndim)

    def displacement(self, points: np.ndarray) -> np.ndarray:
        """Return vectors in the fixed world, from each point to where its match was."""
        moved = self.transform(points) - self.reference(points)
        turn = self.reference if isinstance(self.reference, Affine) else self.pose
        return moved @ turn.inverse().matrix[:-1, :-1].T

    def size_ratio(self, points: np.ndarray) -> np.ndarray:
        fixed, moving = self.pair.fixed.grid, self.pair.moving.grid
        overall = np.linalg.det(self.pose.matrix)
        scale = units.conversion(fixed.unit, moving.unit)
        unchanged = overall if scale is None else np.sign(overall) * scale**fixed.ndim
        return np.linalg.det(self.transform.jacobian(points)) / unchanged

    def jacobian(self, plane: Plane) -> Map:
        knots = _knots(plane)
        ratios = self.size_ratio(knots.points())
        seen = np.append(
            ratios[has_data(self.pair.fixed, knots.points())], self.size_ratio(self._probes)
        )
        spread = np.percentile(np.abs(np.log(seen.clip(1e-3))), 99)
        top = next((top for top in (1.1, 1.25, 1.5, 2.0) if np.log(top) >= spread), 4.0)
        size = "Area" if self.pair.ndim == 2 else "Volume"
        relative = "" if self.pair.is_calibrated else ", overall scale removed"
        legend = Legend(
            f"{size} in moving ÷ fixed (not a logarithm){relative}",
            tuple(top ** np.linspace(-1, 1, 5)),
            tuple(_BLUE_TO_ORANGE),
            f"{1 / top:.2g}: fixed larger",
            f"{top:g}: moving larger",
            marks_folds=True,
        )
        return self._map(knots, ratios, legend)

    def magnitude(self, plane: Plane) -> Map:
        top = float(f"{self._largest():.2g}")
        unit = units.symbol(self.pair.fixed.grid.unit)
        values = tuple(np.linspace(0, top, 5))
        title = f"Distance from {self.origin}"
        legend = Legend(title, values, tuple(_VIRIDIS), "0", f"{top:g} {unit}")
        knots = _knots(plane)
        return self._map(knots, np.linalg.norm(self.displacement(knots.points()), axis=-1), legend)

    def grid(self, plane: Plane) -> np.ndarray:
        """Return the segments (N, 2, ndim) of a square grid after it was displaced."""
        pieces, points = 4, self._square(plane, 22 * 4).points()
        inside, moved = self.pair.fixed.grid.contains(points), points + self.displacement(points)
        segments = []
        for ends, kept in ((moved, inside), (moved.swapaxes(0, 1), inside.T)):
            ends, kept = ends[::pieces], kept[::pieces]
            segments.append(np.stack([ends[:, :-1], ends[:, 1:]], 2)[kept[:, :-1] & kept[:, 1:]])
        return np.concatenate(segments)

    def arrows(self, plane: Plane) -> np.ndarray:
        """Return the segments of arrows, true to scale, from where tissue was to where it is."""
        tips = self._square(plane, 14).points()
        tips = tips[has_data(self.pair.fixed, tips)]
        if not len(tips):
            return np.empty((0, 2, self.pair.ndim))
        tip, tail = plane.to_pixels(tips), plane.to_pixels(tips + self.displacement(tips))
        back = (tail - tip) * plane.spacing * 0.3
        barbs = [(back + side * back[:, ::-1] * (0.5, -0.5)) / plane.spacing for side in (1, -1)]
        starts = [tail, tip + barbs[0], tip + barbs[1]]
        return plane.to_world(np.concatenate([np.stack([start, tip], 1) for start in starts]))

    def _largest(self) -> float:
        largest = np.linalg.norm(self.displacement(self._probes), axis=-1).max()
        return max(float(largest), 0.5 * float(self.pair.fixed.grid.spacing.min()))

    def _square(self, plane: Plane, count: int) -> Plane:
        extent = plane.spacing * plane.shape
        gap = extent.max() / count
        rows, columns = (extent // gap + 1).astype(int).tolist()
        return Plane((rows, columns), plane.origin, plane.steps / plane.spacing[:, None] * gap)

    def _map(self, knots: Plane, values: np.ndarray, legend: Legend) -> Map:
        points = knots.points()
        reached = self.pair.moving.grid.contains(self.transform(points))
        values = np.where(self.pair.fixed.grid.contains(points), values, np.nan)
        measured = has_data(self.pair.fixed, points) & reached
        return Map(knots, values.astype(np.float32), measured, legend)


def overall_pose(pair: Pair, transform: Transform) -> Affine:
    """Return the turn, mirror, scale and shift that come closest to `transform`."""
    affine, centre = nearest_affine(transform, pair.fixed.grid), pair.fixed.grid.centre
    left, scales, right = np.linalg.svd(affine.matrix[:-1, :-1])
    return Affine(matrices.about(centre, scales.mean() * left @ right, affine(centre) - centre))
