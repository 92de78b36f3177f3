"""Deformations that other tools store as the coefficients of a spline."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Literal

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, sampling
from napari_reg.transforms.base import Transform
from napari_reg.transforms.field import DisplacementField

Kernel = Literal["cubic", "quadratic", "catmull-rom"]

# How many nodes at each end only support the spline, and are no part of what it covers.
_MARGINS = {"cubic": 1.5, "quadratic": 1.0, "catmull-rom": 0.0}
_CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class SplineField(DisplacementField):
    """A displacement whose `vectors` are the coefficients of a B-spline or a Catmull-Rom spline."""

    kernel: Kernel = "cubic"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel not in _MARGINS:
            raise InputError(f"The spline {self.kernel!r} is unknown; use {', '.join(_MARGINS)}.")

    @property
    def detail(self) -> float:
        return super().detail / 4

    @property
    def margin(self) -> float:
        return _MARGINS[self.kernel]

    def map_grid(self, grid: Grid, like: Tensor) -> Tensor:
        return Transform.map_grid(self, grid, like)

    def _interpolated(self, points: Tensor) -> Tensor:
        shift = torch.cat([self._summed(chunk) for chunk in points.split(_CHUNK)])
        if self.kernel == "catmull-rom":  # which the MINC tools take as linear in the outer cells
            rim = ~self.covers(points, margin=1.5)
            shift[rim] = super()._interpolated(points[rim])
        return shift

    def _summed(self, points: Tensor) -> Tensor:
        """Neighbours with weights of one sign share a linear look-up (Sigg and Hadwiger, 2005)."""
        vectors, total = self._vectors_for(points), points.new_zeros(points.shape[::-1])
        axes = [
            [(weight, (2 * at + 1) / size - 1) for weight, at in _taps(self.kernel, index)]
            for index, size in zip(self.grid.world_to_index(points).T.contiguous(), self.grid.shape)
        ]
        for taps in itertools.product(*axes):
            weights, cube = zip(*taps)
            total += math.prod(weights) * sampling.sample_cube(vectors, torch.stack(cube[::-1]))
        return total.T


def _taps(kernel: Kernel, index: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the weight and the position of each linear look-up along one axis."""
    node = (index + 0.5 * (kernel == "quadratic")).floor()
    t = index - node
    if kernel == "quadratic":
        before, after = (0.5 - t) ** 2 / 2, (0.5 + t) ** 2 / 2
        return [(1 - after, node - before / (1 - after)), (after, node + 1)]
    s = 1 - t
    if kernel == "cubic":
        first, last = s**3 / 6, t**3 / 6
        left = first + 2 / 3 - t * t + t**3 / 2
        return [(left, node - first / left), (1 - left, node + 1 + last / (1 - left))]
    first, last = -t * s * s / 2, -s * t * t / 2
    middle = 1 - first - last
    third = t * (1 + 4 * t - 3 * t * t) / 2
    return [(first, node - 1), (middle, node + third / middle), (last, node + 2)]
