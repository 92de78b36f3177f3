"""An image at one working resolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters, sampling
from napari_reg.geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class Level:
    """float32 `values` (C, *grid.shape), and a `weight` (1, *grid.shape) from 0 to 1 if masked."""

    values: Tensor
    grid: Grid
    weight: Tensor | None = None

    @property
    def valid(self) -> Tensor:
        return torch.ones_like(self.values[:1]) if self.weight is None else self.weight

    def with_values(self, values: Tensor) -> Level:
        return replace(self, values=values)

    def placed(self, matrix: np.ndarray) -> Level:
        """Return the same pixels in another world, which `matrix` maps to."""
        return replace(self, grid=replace(self.grid, affine=matrix @ self.grid.affine))

    def cropped(self, start: Sequence[int], stop: Sequence[int]) -> Level:
        box = (slice(None), *map(slice, start, stop))
        weight = None if self.weight is None else self.weight[box].contiguous()
        grid = self.grid.sublattice(np.subtract(stop, start).tolist(), start)
        return Level(self.values[box].contiguous(), grid, weight)

    def trimmed(self, keep: int = 4) -> Level:
        """Crop away the empty or masked-out margins, but for `keep` pixels."""
        content = (self.values.amax(dim=0) if self.weight is None else self.weight[0]) > 0
        start, stop = [], []
        for axis, size in enumerate(self.grid.shape):
            others = [other for other in range(content.ndim) if other != axis]
            used = content.amax(dim=others).nonzero()[:, 0].tolist() or [0, size]
            start.append(max(used[0] - keep, 0))
            stop.append(min(used[-1] + keep + 1, size))
        return self.cropped(start, stop)

    def near(self, other: Grid, margin: float) -> Level:
        """Crop to within `margin` (world) of another grid in the same world."""
        corners, reach = self.grid.world_to_index(other.corners), margin / self.grid.spacing
        start = np.floor(corners.min(axis=0) - reach).clip(0, np.subtract(self.grid.shape, 2))
        stop = np.ceil(corners.max(axis=0) + reach + 1).clip(start + 2, self.grid.shape)
        return self.cropped(start.astype(int).tolist(), stop.astype(int).tolist())

    def coarsened(self, spacing: float) -> Level:
        """Return the level at about `spacing`. Masked-out pixels do not leak into the rest."""
        grid = self.grid.coarsened(spacing)
        if grid.shape == self.grid.shape:
            return self
        if self.weight is None:
            return Level(filters.resize(self.values, grid.shape), grid)
        weight = filters.resize(self.weight, grid.shape)
        return Level(
            _unweigh(filters.resize(self.values * self.weight, grid.shape), weight), grid, weight
        )

    def smooth(self, values: Tensor, sigma: float) -> Tensor:
        """Return the local mean of `values` over the valid pixels; `sigma` is in world units."""
        sigmas = (sigma / self.grid.spacing).tolist()
        if self.weight is None:
            return filters.gaussian(values, sigmas)
        sums = filters.gaussian(torch.cat([values * self.weight, self.weight]), sigmas)
        return _unweigh(sums[:-1], sums[-1:])

    def inside(self, cube: Tensor) -> Tensor:
        """Return 1 where `cube` (ndim, ...) is on the image, fading to 0 across its edge."""
        depths = (
            along.abs().mul_(-size / 2).add_(size / 2 + 0.5)
            for along, size in zip(cube, self.grid.shape[::-1])
        )
        return reduce(torch.Tensor.clamp_max_, depths).clamp_(0, 1)[None]

    def sample(self, cube: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values (C, ...) and weight (1, ...) at `cube` (ndim, ...); see `sampling`."""
        inside = self.inside(cube)
        if self.weight is None:
            return sampling.sample_working(self.values, cube), inside
        found = sampling.sample_working(torch.cat([self.values, self.weight]), cube)
        return found[:-1], inside.mul_(found[-1:])

    def posed(self, poses: np.ndarray, onto: Grid) -> tuple[Tensor, Tensor]:
        """Return values (K, C, *shape) and weights on `onto`, under K matrices into this world."""
        to_cube = sampling.world_to_cube(self.grid) @ poses @ onto.affine
        cube = sampling.lattice(to_cube, onto.shape, self.values).transpose(0, 1).contiguous()
        values, weight = self.sample(cube)
        return values.transpose(0, 1), weight.transpose(0, 1)

    def resampled(self, onto: Grid) -> Level:
        values, weight = self.posed(np.eye(onto.ndim + 1)[None], onto)
        return Level(values[0], onto, weight[0])


def _unweigh(sums: Tensor, weight: Tensor) -> Tensor:
    """Divide out the weight; where there is none, give the mean, which makes the weakest edge."""
    axes = tuple(range(1, sums.ndim))
    mean = sums.sum(axes, keepdim=True) / weight.sum().clamp(min=1e-6)
    return (sums + 1e-4 * mean) / (weight + 1e-4)
