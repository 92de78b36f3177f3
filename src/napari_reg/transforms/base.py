"""What every transform can do, and the two that are made of others: chains and inverses."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Unit, matrices, sampling
from napari_reg.geometry.matrices import Points

_FEW_PIXELS = 2**14
_NEAR = 0.005  # pixels


@dataclass(frozen=True, eq=False)
class Transform(ABC):
    """An immutable map from fixed world to moving world. A unit of None is unstated."""

    fixed_unit: Unit | None = field(default=None, kw_only=True)
    moving_unit: Unit | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def ndim(self) -> int: ...

    @property
    @abstractmethod
    def detail(self) -> float:
        """The shortest fixed-world length over which the map can bend; infinite if it cannot."""

    @abstractmethod
    def _map(self, points: Tensor) -> Tensor:
        """Map points of shape (N, ndim)."""

    def __call__(self, points: Points) -> Points:
        """Map fixed world points (..., ndim) to moving world. numpy in gives numpy out."""
        return self._on_rows(self._map, points)

    def jacobian(self, points: Points) -> Points:
        """Return d(moving) / d(fixed) at each point, shape (..., ndim, ndim)."""
        return self._on_rows(self._jacobian, points)

    def inverse(self) -> Transform:
        """Return the map from moving world to fixed world."""
        return Inverse(self).with_units(self.moving_unit, self.fixed_unit)

    def __matmul__(self, first: Transform) -> Transform:
        """Compose lazily: (a @ b)(x) is a(b(x))."""
        if self.ndim != first.ndim:
            raise InputError("A 2D and a 3D transform cannot be composed; use two of one kind.")
        if len({self.fixed_unit, first.moving_unit} - {None}) > 1:
            raise InputError(
                f"One transform gives {first.moving_unit} but the next takes {self.fixed_unit}; "
                "check their order, as a @ b applies b first."
            )
        *outer, last = self.parts
        head, *inner = first.parts
        parts = (*outer, *last._merged(head), *inner)
        whole = parts[0] if len(parts) == 1 else Chain(parts)
        return whole.with_units(first.fixed_unit, self.moving_unit)

    @property
    def parts(self) -> tuple[Transform, ...]:
        """The transforms that this one is composed of; the last applies first."""
        return (self,)

    def with_units(self, fixed_unit: Unit | None, moving_unit: Unit | None) -> Self:
        """Return the same map with its units named. Nothing is converted."""
        named = copy.copy(self)
        vars(named).update(fixed_unit=fixed_unit, moving_unit=moving_unit)
        return named

    def map_grid(self, grid: Grid, like: Tensor) -> Tensor:
        """Map every pixel of `grid`, as (ndim, *shape) with the type and device of `like`."""
        return self._map_planes(sampling.lattice(grid.affine, grid.shape, like))

    def _map_planes(self, world: Tensor) -> Tensor:
        """Map points of shape (ndim, ...)."""
        return self(world.movedim(0, -1)).movedim(-1, 0)

    def _moved_grid(self, grid: Grid) -> Grid | None:
        """Return where the pixels of `grid` land, if that is a grid again."""
        return None

    def _merged(self, first: Transform) -> tuple[Transform, ...]:
        return (self, first)

    def _jacobian(self, points: Tensor) -> Tensor:
        step = self.detail * (1e-3 if points.dtype == torch.float64 else 0.1)
        offsets = step * torch.eye(self.ndim, dtype=points.dtype, device=points.device)
        columns = [self._map(points + offset) - self._map(points - offset) for offset in offsets]
        return torch.stack(columns, dim=-1) / (2 * step)

    def _guess_inverse(self, points: Tensor) -> Tensor:
        """Return where the search for the inverse of `points` starts."""
        return 2 * points - self._map(points)

    def _inverse_detail(self) -> float:
        """Return `detail` as a length in the moving world."""
        return self.detail

    def _on_rows(self, function: Callable[[Tensor], Tensor], points: Points) -> Points:
        points = matrices.as_points(points, self.ndim)
        from_numpy = isinstance(points, np.ndarray)
        tensor = torch.from_numpy(points.copy()) if from_numpy else points
        rows = function(tensor.reshape(-1, self.ndim))
        found = rows.reshape(*points.shape[:-1], *rows.shape[1:])
        return found.numpy() if from_numpy else found


@dataclass(frozen=True, eq=False)
class Chain(Transform):
    """Transforms applied one after another, the last first. Build one with `a @ b`."""

    links: tuple[Transform, ...]

    @property
    def parts(self) -> tuple[Transform, ...]:
        return self.links

    @property
    def ndim(self) -> int:
        return self.links[0].ndim

    @property
    def detail(self) -> float:
        finest, scale = np.inf, 1.0
        for link in reversed(self.links):
            finest = min(finest, link.detail / scale)
            if link.detail == np.inf:
                scale *= np.linalg.norm(link.jacobian(np.zeros(self.ndim)), 2)
        return finest

    def inverse(self) -> Transform:
        links = tuple(link.inverse() for link in reversed(self.links))
        return Chain(links).with_units(self.moving_unit, self.fixed_unit)

    def map_grid(self, grid: Grid, like: Tensor) -> Tensor:
        first, *rest = reversed(self.links)
        while rest and (moved := first._moved_grid(grid)):
            grid, first = moved, rest.pop(0)
        mapped = first.map_grid(grid, like)
        for link in rest:
            mapped = link._map_planes(mapped)
        return mapped

    def _map(self, points: Tensor) -> Tensor:
        for link in reversed(self.links):
            points = link._map(points)
        return points

    def _jacobian(self, points: Tensor) -> Tensor:
        product = torch.eye(self.ndim, dtype=points.dtype, device=points.device)
        for link in reversed(self.links):
            product, points = link._jacobian(points) @ product, link._map(points)
        return product


@dataclass(frozen=True, eq=False)
class Inverse(Transform):
    """The inverse of a transform that has no formula for one, solved point by point.

    Where `forward` folds there is no single answer, and the closest one found is returned.
    """

    forward: Transform

    @property
    def ndim(self) -> int:
        return self.forward.ndim

    @property
    def detail(self) -> float:
        return self.forward._inverse_detail()

    def inverse(self) -> Transform:
        return self.forward.with_units(self.moving_unit, self.fixed_unit)

    def map_grid(self, grid: Grid, like: Tensor) -> Tensor:
        """Solve at every second pixel, and correct what is interpolated in between.

        Most pixels then need one or two cheap steps to come within `_NEAR`, and few the solver.
        """
        if grid.size < _FEW_PIXELS or min(grid.shape) < 4:
            return super().map_grid(grid, like)
        cells = np.array(grid.shape) // 2
        lattice = grid.sublattice((cells + 1).tolist(), 0, np.subtract(grid.shape, 1) / cells)
        knots = self.map_grid(lattice, like).contiguous()
        mode = "bilinear" if grid.ndim == 2 else "trilinear"
        found = F.interpolate(knots[None], grid.shape, mode=mode, align_corners=True)[0].flatten(1)
        slopes = [knots.diff(dim=axis).flatten(1).nanmean(1) for axis in range(1, grid.ndim + 1)]
        jacobian = torch.stack(slopes, 1) @ like.new_tensor(lattice.inverse_affine[:-1, :-1])
        goal = sampling.lattice(grid.affine, grid.shape, like).flatten(1)
        guess, rows = found, torch.arange(grid.size, device=like.device)
        for _ in range(8):
            miss = goal - self.forward._map_planes(guess)
            found[:, rows] = guess = guess.addmm(jacobian, miss)
            left = (miss.square_().sum(0) < (_NEAR * grid.spacing.min()) ** 2).logical_not_()
            left = left.nonzero()[:, 0]
            rows, goal, guess = (own.index_select(-1, left) for own in (rows, goal, guess))
            if not len(rows):
                break
        found[:, rows] = self._map_planes(goal)
        return found.view(grid.ndim, *grid.shape)

    def _jacobian(self, points: Tensor) -> Tensor:
        return torch.linalg.inv_ex(self.forward._jacobian(self._map(points))).inverse

    def _map(self, points: Tensor) -> Tensor:
        if not len(points):
            return points
        chunks = points.split(2**17) if points.is_cpu else (points,)  # to stay in cache
        return torch.cat([self._solved(chunk) for chunk in chunks])

    def _solved(self, points: Tensor) -> Tensor:
        """Damped Newton iteration, on the points that have not arrived yet."""
        guess = self.forward._guess_inverse(points).contiguous()
        miss = points - self.forward._map(guess)
        damping = torch.ones_like(points[:, :1])
        rounding = 4 * torch.finfo(points.dtype).eps * points.abs().amax(dim=1)
        tolerance = rounding + 1e-6 * self.detail
        for _ in range(50):
            rows = (miss.norm(dim=1) > tolerance).nonzero()[:, 0]
            if not len(rows):
                break
            here, before = guess[rows], miss[rows]
            step = torch.linalg.solve_ex(self.forward._jacobian(here), before).result
            trial = here + damping[rows] * step.nan_to_num(0, 0, 0)
            after = points[rows] - self.forward._map(trial)
            closer = (after.norm(dim=1) < before.norm(dim=1))[:, None]
            guess[rows], miss[rows] = trial.where(closer, here), after.where(closer, before)
            damping[rows] = (damping[rows] * torch.where(closer, 2.0, 0.4)).clamp(max=1)
        return guess
