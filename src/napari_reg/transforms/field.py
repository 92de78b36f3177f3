"""Dense deformations."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, sampling
from napari_reg.geometry.matrices import Points
from napari_reg.transforms.base import Transform


@dataclass(frozen=True, eq=False)
class _Field(Transform):
    """World vectors (ndim, *grid.shape): linear between pixels, and constant beyond the edge."""

    grid: Grid
    vectors: Tensor

    def __post_init__(self) -> None:
        object.__setattr__(self, "vectors", torch.as_tensor(self.vectors, dtype=torch.float32))
        if self.vectors.shape != (self.ndim, *self.grid.shape):
            raise InputError(
                f"Vectors of shape {tuple(self.vectors.shape)} do not fit their grid; "
                f"give the shape {(self.ndim, *self.grid.shape)}."
            )

    @property
    def ndim(self) -> int:
        return self.grid.ndim

    @property
    def detail(self) -> float:
        return float(self.grid.spacing.min())


@dataclass(frozen=True, eq=False)
class DisplacementField(_Field):
    """Moves each point by the vector at its position.

    One that `is_bounded` leaves the points that it does not cover where they are, as ITK's do.
    """

    is_bounded: bool = False

    @property
    def margin(self) -> float:
        """How many pixels at each end of the grid are not covered."""
        return 0.0

    def covers(self, points: Points, margin: float = 0.0) -> Points:
        """Say which points lie where the field was measured, and `margin` pixels from its edge."""
        index, margin = self.grid.world_to_index(points), max(margin, self.margin)
        inside = True
        for axis, size in enumerate(self.grid.shape):
            inside &= abs(index[..., axis] - (size - 1) / 2) <= size / 2 - margin + 1e-4
        return inside

    def map_grid(self, grid: Grid, like: Tensor) -> Tensor:
        # Other tools' fields mostly have a vector for each pixel, and need no interpolation.
        start = np.rint(self.grid.world_to_index(grid.affine[:-1, -1])).astype(int)
        stop = start + grid.shape
        own = self.grid.sublattice(grid.shape, start)
        is_part = (start >= 0).all() and (stop <= self.grid.shape).all()
        if not (is_part and np.abs(own.corners - grid.corners).max() < 1e-4 * self.detail):
            return super().map_grid(grid, like)
        vectors = self.vectors[(slice(None), *map(slice, start, stop))]
        return sampling.lattice(grid.affine, grid.shape, like).add_(vectors.to(like.device))

    @cached_property
    def _on_cpu(self) -> dict[torch.dtype, Tensor]:
        return {}

    def _vectors_for(self, points: Tensor) -> Tensor:
        if not points.is_cpu:
            return self.vectors.to(points)
        if points.dtype not in self._on_cpu:
            self._on_cpu[points.dtype] = self.vectors.to(points)
        return self._on_cpu[points.dtype]

    def _interpolated(self, points: Tensor) -> Tensor:
        return sampling.sample(self._vectors_for(points), self.grid, points).T

    def _map(self, points: Tensor) -> Tensor:
        shift = self._interpolated(points)
        return points + (shift * self.covers(points)[:, None] if self.is_bounded else shift)

    def _guess_inverse(self, points: Tensor) -> Tensor:
        """Fixed-point steps, which cost a fraction of Newton's but settle only where it is mild."""
        first = guess = points - self._interpolated(points)
        settled = 3e-7 * self.detail + 2 * torch.finfo(points.dtype).eps * points.abs().max()
        for _ in range(10):
            before, guess = guess, points - self._interpolated(guess)
            step = before.sub(guess).abs_()
            if step.max() <= settled:
                return guess
        return guess.where(step.amax(dim=1, keepdim=True) < 0.1 * self.detail, first)


class VelocityField(_Field):
    """A diffeomorphism: where a steady flow takes each point in unit time.

    Integrated by scaling and squaring (Arsigny et al., MICCAI 2006). The inverse flows backwards.
    """

    @cached_property
    def displacement(self) -> DisplacementField:
        fastest = float(self.vectors.norm(dim=0).max()) / self.detail
        squarings = max(4, math.ceil(math.log2(1 + 16 * fastest)))
        world = sampling.lattice(self.grid.affine, self.grid.shape, self.vectors)
        shift = self.vectors / 2**squarings
        for _ in range(squarings):
            shift = shift + sampling.sample(shift, self.grid, (world + shift).movedim(0, -1))
        return DisplacementField(self.grid, shift)

    def inverse(self) -> VelocityField:
        return replace(self, vectors=-self.vectors).with_units(self.moving_unit, self.fixed_unit)

    def _map(self, points: Tensor) -> Tensor:
        return self.displacement._map(points)
