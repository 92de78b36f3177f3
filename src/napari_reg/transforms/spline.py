"""The thin-plate spline (Bookstein, IEEE TPAMI 1989)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import LandmarkError
from napari_reg.geometry import Landmarks, matrices
from napari_reg.transforms.base import Transform

MAX_PAIRS = 5000


@dataclass(frozen=True, eq=False)
class ThinPlateSpline(Transform):
    """The least-bending map that takes each `fixed` point to its `moving` point.

    With `smoothing` above 0 it only passes near them; about 1 is already close to an affine.
    With `flat_kernel` a volume bends by the kernel of the plane, as it does in BigWarp.
    """

    fixed: np.ndarray
    moving: np.ndarray
    smoothing: float = 0.0
    flat_kernel: bool = False

    def __post_init__(self) -> None:
        pairs = Landmarks(self.fixed, self.moving)
        object.__setattr__(self, "fixed", pairs.fixed)
        object.__setattr__(self, "moving", pairs.moving)
        if len(pairs) > MAX_PAIRS:
            raise LandmarkError(
                f"A thin-plate spline takes at most {MAX_PAIRS} pairs, but got {len(pairs)}; "
                "use fewer, or fit an affine."
            )
        if not pairs.complete.all():
            raise LandmarkError("A landmark's position is missing; place it or remove the pair.")
        if not pairs or np.linalg.matrix_rank(self.fixed - self.fixed[0]) < self.ndim:
            where = "on one line" if self.ndim == 2 else "in one plane"
            raise LandmarkError(f"The spline's landmarks lie {where}; add a pair away from it.")
        if not self.smoothing and len(np.unique(self.fixed, axis=0)) < len(pairs):
            raise LandmarkError("Two landmarks are on the same fixed point; move or remove one.")

    @property
    def ndim(self) -> int:
        return self.fixed.shape[1]

    @property
    def detail(self) -> float:
        return self._radius / (8 * len(self.fixed) ** (1 / self.ndim))

    @cached_property
    def _radius(self) -> float:
        return float(np.sqrt(self.fixed.var(axis=0).sum()))

    @cached_property
    def _to_unit(self) -> np.ndarray:
        """Centres and scales the points, which keeps the system well conditioned."""
        offset = -self.fixed.mean(axis=0) / self._radius
        return matrices.homogeneous(np.eye(self.ndim) / self._radius, offset)

    @cached_property
    def _weights(self) -> np.ndarray:
        """One row per landmark's kernel, then the rows of the affine part."""
        knots = matrices.apply(self._to_unit, self.fixed)
        kernel = self._kernel(*[torch.from_numpy(knots)] * 2).numpy()
        plane = np.column_stack([knots, np.ones(len(knots))])
        corner = np.zeros((self.ndim + 1, self.ndim + 1))
        system = np.block(
            [[kernel + self.smoothing * np.eye(len(knots)), plane], [plane.T, corner]]
        )
        return np.linalg.solve(system, np.vstack([self.moving, corner[:, 1:]]))

    def _kernel(self, points: Tensor, knots: Tensor) -> Tensor:
        distance = torch.cdist(points, knots, compute_mode="donot_use_mm_for_euclid_dist")
        if self.ndim == 2 or self.flat_kernel:
            return distance.square() * distance.clamp(min=1e-12).log()
        return -distance

    def _map(self, points: Tensor) -> Tensor:
        count = len(self.fixed)
        knots = points.new_tensor(matrices.apply(self._to_unit, self.fixed))
        weights = points.new_tensor(self._weights)
        unit = matrices.apply(self._to_unit, points)
        chunks = unit.split(max(1, 500_000 // count))  # small enough to stay in cache
        bend = torch.cat([self._kernel(chunk, knots) @ weights[:count] for chunk in chunks])
        return bend + unit @ weights[count:-1] + weights[-1]

    def _inverse_detail(self) -> float:
        return self.detail * float(np.sqrt(self.moving.var(axis=0).sum())) / self._radius

    def _guess_inverse(self, points: Tensor) -> Tensor:
        return ThinPlateSpline(self.moving, self.fixed, self.smoothing + 1e-6)._map(points)
