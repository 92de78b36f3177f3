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
_CHUNK = 2**18  # kernel values: few enough to stay in cache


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

    def system(self) -> np.ndarray:
        """The matrix to solve: a row for each landmark's kernel, then those of the affine part."""
        knots = matrices.apply(self._to_unit, self.fixed)
        kernel = self._kernel(*[torch.from_numpy(knots)] * 2).numpy()
        plane = np.column_stack([knots, np.ones(len(knots))])
        corner = np.zeros((self.ndim + 1, self.ndim + 1))
        return np.block([[kernel + self.smoothing * np.eye(len(knots)), plane], [plane.T, corner]])

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.linalg.solve(self.system(), np.pad(self.moving, ((0, self.ndim + 1), (0, 0))))

    def _kernel(self, points: Tensor, knots: Tensor) -> Tensor:
        """Return (knots, points). Axis by axis is several times as fast as an exact cdist."""
        first, *others = map(torch.sub, points.T.contiguous(), knots.T[:, :, None])
        squared = torch.addcmul(first.new_full((), 1e-30), first, first)
        for gap in others:
            squared.addcmul_(gap, gap)
        if self.ndim == 2 or self.flat_kernel:
            return squared.log().mul_(squared).mul_(0.5)
        return -squared.sqrt()

    def _map(self, points: Tensor) -> Tensor:
        count = len(self.fixed)
        knots = points.new_tensor(matrices.apply(self._to_unit, self.fixed))
        weights = points.new_tensor(self._weights)
        unit = matrices.apply(self._to_unit, points)
        mapped, size = unit @ weights[count:-1] + weights[-1], max(64, _CHUNK // count)
        for start in range(0, len(unit), size):  # in place: kept pieces would pin freed memory
            rows = slice(start, start + size)
            mapped[rows] += (weights[:count].T @ self._kernel(unit[rows], knots)).T
        return mapped

    def _inverse_detail(self) -> float:
        return self.detail * float(np.sqrt(self.moving.var(axis=0).sum())) / self._radius

    def _guess_inverse(self, points: Tensor) -> Tensor:
        return ThinPlateSpline(self.moving, self.fixed, self.smoothing + 1e-6)._map(points)
