"""Dense deformations."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, sampling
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


class DisplacementField(_Field):
    """Moves each point by the vector at its position."""

    @cached_property
    def _on_cpu(self) -> Tensor:
        return self.vectors.cpu()

    def _map(self, points: Tensor) -> Tensor:
        vectors = self._on_cpu if points.is_cpu else self.vectors.to(points.device)
        return points + sampling.sample(vectors.to(points.dtype), self.grid, points).T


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
