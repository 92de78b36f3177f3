"""From pulls on points to a map of all space that does not fold."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Grid, filters, sampling
from napari_reg.geometry.cells import corner_determinants
from napari_reg.optimisation.warp import Warp
from napari_reg.pointsets.cloud import lengths
from napari_reg.pointsets.matching import Pulls
from napari_reg.pointsets.shape import box_round
from napari_reg.transforms import DisplacementField

_MARGIN = 0.3
# A field is finished before any cell shrinks below this share of its size, and the next begins.
# The last is smoothed wherever it would fold.
_MIN_JACOBIAN = 0.1
_MAX_FIELDS = 3
_STEEPEST_STEP = 0.6
# In a plane, parts cannot pass each other and squeeze the space between them instead.
_ROOM = {2: 1.25, 3: 1.0}


class Flow:
    """Composes small smooth steps into `fields`, the first of which applies first."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.fields: list[DisplacementField] = []

    def moved(self, points: np.ndarray) -> np.ndarray:
        for field in self.fields:
            points = field(points)
        return points

    def begin_field(self, nodes: float, least_cell: float, most: int = _MAX_FIELDS) -> None:
        """Take further steps in up to `most` new fields, of at most about `nodes` each."""
        extent = np.ptp(self.points, axis=0) + 2 * _MARGIN
        self.cell = max(least_cell, (extent.prod() / nodes) ** (1 / len(extent)))
        self._next = (nodes, least_cell, most - 1) if most > 1 else None
        grid = box_round(self.points, self.cell, max(_MARGIN, 2 * self.cell))
        self._warp = Warp.zero(grid, torch.empty(0))
        self._entered, self._earlier = torch.from_numpy(self.points).float(), list(self.fields)

    def step(self, pulls: Pulls, sigma: float) -> None:
        """Move towards `pulls` by a step that is smooth over `sigma`."""
        grid, step = _smooth_step(self.points[pulls.rows], pulls, sigma)
        warp = self._stepped(grid, step)
        if not self._next:
            warp = _unfolded(warp)
        elif _least_jacobian(warp) < _MIN_JACOBIAN:
            self.begin_field(*self._next)
            warp = _unfolded(self._stepped(grid, step))
        self._warp = warp
        self.fields = [*self._earlier, self._warp.transform()]
        self.points = self.fields[-1](self._entered).double().numpy()

    def _stepped(self, grid: Grid, step: Tensor) -> Warp:
        # A box's array axes are the world's, reversed.
        shift = sampling.sample_cube(step.flip(0), self._warp.cube(grid), "zeros") / self.cell
        return Warp(self._warp.grid, self._warp.shift + shift)


def _smooth_step(points: np.ndarray, pulls: Pulls, sigma: float) -> tuple[Grid, Tensor]:
    """Return the Gaussian-weighted mean of the pulls near each place; it fades away from them."""
    shifts = pulls.targets - points
    shifts *= np.minimum(1, sigma / (lengths(shifts) + 1e-30))[:, None]
    grid = box_round(points, sigma, 4 * sigma)
    values = np.column_stack([shifts, np.ones(len(shifts))]) * pulls.weights[:, None]
    spread = _splat(grid, points, values)
    smooth = filters.gaussian(spread, [0.9] * grid.ndim)
    usual = (smooth[-1] * spread[-1]).sum() / (spread[-1].sum() + 1e-30)
    step = smooth[:-1] / (smooth[-1] + 0.05 * usual + 1e-30)
    slopes = (step.diff(dim=axis + 1).square().sum(dim=0).max() for axis in range(grid.ndim))
    return grid, step / max(1.0, float(max(slopes)) ** 0.5 / sigma / _STEEPEST_STEP)


def _splat(grid: Grid, points: np.ndarray, values: np.ndarray) -> Tensor:
    """Share each row of `values` among the corners of its point's cell."""
    low, share = np.divmod(grid.world_to_index(points), 1)
    first = np.ravel_multi_index(low.T.astype(int), grid.shape)
    sums = np.zeros((values.shape[1], grid.size), np.float32)
    shares, columns = (1 - share.T, share.T.copy()), values.T.copy()
    for corner in itertools.product((0, 1), repeat=grid.ndim):
        weight = np.prod([shares[side][axis] for axis, side in enumerate(corner)], axis=0)
        nodes = first + np.ravel_multi_index(corner, grid.shape)
        for total, column in zip(sums, columns):
            total += np.bincount(nodes, column * weight, grid.size)
    return torch.from_numpy(sums.reshape(-1, *grid.shape))


def _unfolded(warp: Warp) -> Warp:
    """Unfold a stronger warp than this one, so that no cell is left nearly flat."""
    room = _ROOM[warp.grid.ndim]
    return Warp(warp.grid, Warp(warp.grid, warp.shift * room).unfolded().shift / room)


def _least_jacobian(warp: Warp) -> float:
    reached = sampling.add_lattice(warp.shift.clone(), np.eye(warp.grid.ndim + 1))
    return float(functools.reduce(torch.minimum, corner_determinants(reached)).min())
