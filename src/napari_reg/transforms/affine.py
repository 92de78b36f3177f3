"""Translation, rigid, similarity and affine maps: one matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.deferred import Tensor
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, matrices, sampling
from napari_reg.geometry.matrices import Points
from napari_reg.transforms.base import Transform


@dataclass(frozen=True, eq=False)
class Affine(Transform):
    """A homogeneous `matrix`, 3x3 or 4x4, on world x, y[, z]."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        matrix = matrices.read_only(self.matrix)
        object.__setattr__(self, "matrix", matrix)
        if (
            matrix.shape not in ((3, 3), (4, 4))
            or not np.isfinite(matrix).all()
            or not np.allclose(matrix[-1], np.eye(len(matrix))[-1])
            or np.linalg.det(matrix) == 0
        ):
            raise InputError(
                "The matrix is not an affine transform; give an invertible 3x3 or 4x4 one "
                "whose last row is 0 ... 0 1."
            )

    @classmethod
    def identity(cls, ndim: int) -> Affine:
        return cls(np.eye(ndim + 1))

    @classmethod
    def translation(cls, shift: ArrayLike) -> Affine:
        return cls(matrices.homogeneous(np.eye(np.size(shift)), shift))

    @classmethod
    def similarity(
        cls,
        degrees: ArrayLike,
        scale: float = 1.0,
        shift: ArrayLike = 0.0,
        centre: ArrayLike = 0.0,
    ) -> Affine:
        """Turn and scale about `centre`, then shift; rigid at a scale of 1.

        `degrees` is one angle from x towards y in 2D, and a rotation vector in 3D.
        """
        from scipy.spatial.transform import Rotation

        ndim = 3 if np.size(degrees) == 3 else 2
        vector = degrees if ndim == 3 else np.append([0, 0], degrees)
        turn = Rotation.from_rotvec(vector, degrees=True).as_matrix()[:ndim, :ndim]
        return cls(matrices.about(np.ones(ndim) * np.asarray(centre), scale * turn, shift))

    @property
    def ndim(self) -> int:
        return len(self.matrix) - 1

    @property
    def detail(self) -> float:
        return np.inf

    def __call__(self, points: Points) -> Points:
        return matrices.apply(self.matrix, points)  # numpy points need no torch

    def inverse(self) -> Affine:
        return Affine(np.linalg.inv(self.matrix)).with_units(self.moving_unit, self.fixed_unit)

    def map_grid(self, grid: Grid, like: Tensor) -> Tensor:
        return sampling.lattice(self.matrix @ grid.affine, grid.shape, like)

    def _map_planes(self, world: Tensor) -> Tensor:
        rows = world.new_tensor(self.matrix[:-1])
        return rows[:, -1:].addmm(rows[:, :-1], world.flatten(1)).view(world.shape)

    def _moved_grid(self, grid: Grid) -> Grid:
        return replace(grid, affine=self.matrix @ grid.affine)

    def _map(self, points: Tensor) -> Tensor:
        return self(points)

    def _jacobian(self, points: Tensor) -> Tensor:
        return points.new_tensor(self.matrix[:-1, :-1]).repeat(len(points), 1, 1)

    def _merged(self, first: Transform) -> tuple[Transform, ...]:
        return (Affine(self.matrix @ first.matrix),) if isinstance(first, Affine) else (self, first)
