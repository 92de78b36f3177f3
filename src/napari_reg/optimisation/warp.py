"""A deformation while it is being optimised."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Grid, filters, sampling
from napari_reg.geometry.cells import corner_determinants
from napari_reg.transforms import DisplacementField

# No cell may shrink below this share of its size at any corner.
_MIN_JACOBIAN = 0.03


@dataclass(frozen=True, eq=False)
class Warp:
    """A `shift` (ndim, *grid.shape) along the array axes, in pixels of `grid`."""

    grid: Grid
    shift: Tensor

    @classmethod
    def zero(cls, grid: Grid, like: Tensor) -> Warp:
        return cls(grid, like.new_zeros(grid.ndim, *grid.shape))

    @classmethod
    def of(cls, field: DisplacementField, like: Tensor) -> Warp:
        return cls(field.grid, _mixed(field.grid.inverse_affine[:-1, :-1], field.vectors.to(like)))

    def transform(self) -> DisplacementField:
        return DisplacementField(self.grid, _mixed(self.grid.affine[:-1, :-1], self.shift))

    def on(self, grid: Grid) -> Warp:
        """Return the same deformation on another lattice."""
        if grid.matches(self.grid):
            return self
        identity = np.eye(grid.ndim + 1)[None]
        shift = sampling.sample_posed(self.shift, self.grid, identity, grid)[0]
        return Warp(grid, _mixed((grid.inverse_affine @ self.grid.affine)[:-1, :-1], shift))

    def cube(self, target: Grid, shape: Sequence[int] | None = None) -> Tensor:
        """Return where the pixels go, in `target`'s sampling coordinates, resized to `shape`."""
        to_cube = sampling.world_to_cube(target)
        onto = self.grid.resized(shape or self.grid.shape)
        shift = _mixed((to_cube @ self.grid.affine)[:-1, :-1], self.shift)
        return sampling.add_lattice(filters.resize(shift, onto.shape), to_cube @ onto.affine)

    def after(self, step: Tensor) -> Warp:
        """Return the deformation that takes a small `step` first."""
        moved = sampling.sample_working(self.shift, replace(self, shift=step).cube(self.grid))
        return replace(self, shift=moved + step)

    def reconciled(self, backward: Warp) -> Warp:
        """Return the deformation halfway to the inverse of `backward`, on the same lattice."""
        returned = sampling.sample_working(backward.shift, self.cube(self.grid))
        return replace(self, shift=(self.shift - returned) / 2)

    def unfolded(self) -> Warp:
        """Smooth the places that fold, or nearly, ever more widely until none does."""
        shift, ndim = self.shift, self.grid.ndim
        for attempt in range(200):
            folds = _folding_cells(shift)
            if not len(folds):
                return replace(self, shift=shift)
            sigma = 0.8 + 0.1 * attempt
            reach = int(4 * sigma) + 2
            low = np.maximum(folds.min(axis=0) - reach, 0)
            box = (slice(None), *map(slice, low, folds.max(axis=0) + reach + 2))
            part = shift[box]
            near = torch.zeros_like(part[0])
            for corner in np.ndindex(*[2] * ndim):
                near[tuple((folds - low + corner).T)] = 1
            near = filters.gaussian(near, [sigma] * ndim).mul_(2 * sigma**ndim + 1).clamp_(max=1)
            shift = shift.clone()
            shift[box] = part.lerp(filters.gaussian(part, [sigma] * ndim), near)
        return replace(self, shift=shift / 2).unfolded()


def _mixed(linear: np.ndarray, vectors: Tensor) -> Tensor:
    """Return `linear` times each vector, skipping its zeros: most grids only scale and swap."""
    mixed = torch.empty_like(vectors)
    for row, out in zip(linear, mixed):
        first, *others = np.flatnonzero(np.abs(row) > 1e-9 * np.abs(row).max())
        torch.mul(vectors[first], row[first], out=out)
        for other in others:
            out.add_(vectors[other], alpha=row[other])
    return mixed


def _folding_cells(shift: Tensor) -> np.ndarray:
    corners = corner_determinants(sampling.add_lattice(shift.clone(), np.eye(len(shift) + 1)))
    least = next(corners)
    for corner in corners:
        torch.minimum(least, corner, out=least)
    return (least < _MIN_JACOBIAN).nonzero().numpy(force=True)
