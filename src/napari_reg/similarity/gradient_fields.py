"""Normalised gradient fields (Haber and Modersitzki, MICCAI 2006)."""

from __future__ import annotations

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry.filters import box_mean, differences
from napari_reg.geometry.level import Level
from napari_reg.similarity.base import Similarity, weighted_mean


class GradientFields(Similarity):
    """The mean squared cosine between the two images' edges, whatever their contrast."""

    def __init__(self, fixed: Level, moving: Level) -> None:
        super().__init__(fixed, moving)
        self._fixed_normals = self._normals(fixed.values[None], self._noise(fixed))
        self._moving_noise = self._noise(moving)

    def score(self, warped: Tensor, weight: Tensor | None) -> Tensor:
        normals = self._normals(warped, self._moving_noise)
        cosines = (self._fixed_normals[:, :, :, None] * normals[:, :, None]).sum(dim=0)
        if weight is not None:  # the rim of a mask is no edge
            weight = weight * (box_mean(weight, 1, self.ndim) * 3**self.ndim - 3**self.ndim + 1)
            weight = weight.clamp(min=0)
        return weighted_mean(cosines.square().flatten(1, 2), weight)

    def _slopes(self, values: Tensor) -> Tensor:
        return torch.stack([differences(values, axis) for axis in range(-self.ndim, 0)])

    def _noise(self, level: Level) -> Tensor:
        """Edges weaker than the image's mean slope count for little."""
        slope = self._slopes(level.values[None]).norm(dim=0)
        inner = (box_mean(level.valid, 1, self.ndim) > 0.999).float()
        return weighted_mean(slope, inner[None]) + 1e-6

    def _normals(self, values: Tensor, noise: Tensor) -> Tensor:
        slopes = self._slopes(values)
        return slopes * (slopes.square().sum(dim=0) + noise**2).rsqrt()
