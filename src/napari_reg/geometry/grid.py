"""A lattice of pixels placed in the world."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.errors import InputError
from napari_reg.geometry import matrices
from napari_reg.geometry.matrices import Points
from napari_reg.geometry.units import Unit

Frame = Literal["raster", "ras"]


@dataclass(frozen=True, eq=False)
class Grid:
    """A shape, and an affine from array index (in the array's own order) to world x, y[, z].

    Whole indices are pixel centres. In the "raster" frame x runs right and y down; "ras" is the
    frame of medical headers. A single slice of a volume is a 2D grid whose `placement` (4x4) takes
    in-plane (x, y, 0) to the 3D world.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    unit: Unit = "px"
    frame: Frame = "raster"
    placement: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        object.__setattr__(self, "affine", matrices.read_only(self.affine))
        if self.placement is not None:
            object.__setattr__(self, "placement", matrices.read_only(self.placement))
        if self.ndim not in (2, 3) or min(self.shape) < 1:
            raise InputError(
                f"The shape {self.shape} is not that of an image; give a 2D or 3D one."
            )
        if self.unit not in get_args(Unit):
            raise InputError(f"The unit {self.unit!r} is unknown; use 'px', 'um' or 'mm'.")
        size = self.ndim + 1
        if self.affine.shape != (size, size):
            raise InputError(
                f"The affine does not suit a {self.ndim}D grid; give a {size}x{size} one."
            )
        if not np.isfinite(self.affine).all() or np.linalg.det(self.affine) == 0:
            raise InputError(
                "The pixel size is zero or not a number; correct the image's geometry."
            )

    @classmethod
    def upright(
        cls,
        shape: Sequence[int],
        spacing: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        unit: Unit = "px",
    ) -> Grid:
        """Return the grid of a [z,] y, x array. `spacing` and `origin` are in x, y[, z] order."""
        if np.size(spacing) not in (1, len(shape)):
            raise InputError(f"The spacing does not suit {len(shape)}D; give one value per axis.")
        linear = np.diag(np.ones(len(shape)) * np.asarray(spacing))[:, ::-1]
        return cls(tuple(shape), matrices.homogeneous(linear, origin), unit)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def spacing(self) -> np.ndarray:
        """The world length of a step along each array axis."""
        return matrices.read_only(np.linalg.norm(self.affine[:-1, :-1], axis=0))

    @property
    def extent(self) -> np.ndarray:
        """The world length of each array axis."""
        return self.spacing * self.shape

    @property
    def centre(self) -> np.ndarray:
        return self.index_to_world((np.array(self.shape) - 1) / 2)

    @property
    def corners(self) -> np.ndarray:
        """The world positions of the outer corners."""
        ends = [(-0.5, size - 0.5) for size in self.shape]
        return self.index_to_world(list(itertools.product(*ends)))

    @cached_property
    def inverse_affine(self) -> np.ndarray:
        return matrices.read_only(np.linalg.inv(self.affine))

    def index_to_world(self, index: Points) -> Points:
        return matrices.apply(self.affine, index)

    def world_to_index(self, world: Points) -> Points:
        return matrices.apply(self.inverse_affine, world)

    def contains(self, world: ArrayLike) -> np.ndarray:
        index = self.world_to_index(world)
        return ((index >= -0.5) & (index <= np.array(self.shape) - 0.5)).all(axis=-1)

    def points(self) -> np.ndarray:
        """Return the world position of every pixel, shape (*shape, ndim)."""
        return self.index_to_world(np.moveaxis(np.indices(self.shape), 0, -1))

    def matches(self, other: Grid) -> bool:
        """Say whether both grids have the same pixels, to a hundredth of one."""
        return self.shape == other.shape and np.allclose(
            self.world_to_index(other.corners), self.world_to_index(self.corners), rtol=0, atol=0.01
        )

    def sublattice(self, shape: Sequence[int], start: ArrayLike, step: ArrayLike = 1.0) -> Grid:
        """Return the grid whose index i lies at this one's `start + step * i`, inside it or not."""
        reindex = matrices.homogeneous(np.diag(np.ones(self.ndim) * np.asarray(step)), start)
        return replace(self, shape=tuple(shape), affine=self.affine @ reindex)

    def resized(self, shape: Sequence[int]) -> Grid:
        """Return a grid of another shape over the same extent."""
        if tuple(shape) == self.shape:
            return self
        step = np.divide(self.shape, shape)
        return self.sublattice(shape, (step - 1) / 2, step)

    def coarsened(self, spacing: float) -> Grid:
        """Return the same extent at about `spacing`; axes that are already coarser stay so."""
        shape = np.minimum(self.shape, np.maximum(np.round(self.extent / spacing), 2))
        return self.resized(shape.astype(int).tolist())

    def spacing_for(self, pixels: float) -> float:
        """Return the finest spacing at which `coarsened` has about `pixels` pixels at most."""
        own, extent = np.sort(self.spacing), self.extent[np.argsort(self.spacing)]
        for free in range(self.ndim, 0, -1):
            kept = np.prod(extent[free:] / own[free:])
            spacing = (np.prod(extent[:free]) * kept / pixels) ** (1 / free)
            if spacing >= own[free - 1]:
                return float(spacing)
        return float(own[0])

    def padded(self, margin: ArrayLike) -> Grid:
        """Return the grid with `margin` more pixels at both ends of each axis."""
        margin = np.asarray(margin)
        return self.sublattice((self.shape + 2 * margin).tolist(), -margin)
