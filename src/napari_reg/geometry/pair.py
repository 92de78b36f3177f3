"""What a stage works on."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import matrices, units
from napari_reg.geometry.image import Image
from napari_reg.geometry.landmarks import Landmarks
from napari_reg.geometry.preparation import Preparation
from napari_reg.geometry.pyramid import Pyramid


@dataclass(frozen=True, eq=False)
class Pair:
    """Two images, the landmarks to fit (in their world units), and the device to work on.

    Several moving contrasts are the channels of `moving`. `hinted` says that the user chose the
    starting transform, so a search may question it but not replace it.
    """

    fixed: Image
    moving: Image
    landmarks: Landmarks | None = None
    device: str = "cpu"
    hinted: bool = False
    _pyramids: dict[Preparation, tuple[Pyramid, Pyramid]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.fixed.ndim != self.moving.ndim:
            raise InputError(
                f"The fixed image is {self.fixed.ndim}D but the moving one {self.moving.ndim}D; "
                "choose two 2D images or two volumes."
            )

    @property
    def ndim(self) -> int:
        return self.fixed.ndim

    @property
    def is_calibrated(self) -> bool:
        """Whether the headers give the scale between the two images."""
        return "px" not in (self.fixed.grid.unit, self.moving.grid.unit)

    @property
    def header_matrix(self) -> np.ndarray:
        """The fixed-to-moving map that the headers imply: pixel for pixel if they give no scale."""
        fixed, moving = self.fixed.grid, self.moving.grid
        if fixed.unit == moving.unit:
            return np.eye(self.ndim + 1)
        scale = units.conversion(fixed.unit, moving.unit)
        if scale is not None:
            return matrices.homogeneous(scale * np.eye(self.ndim))
        linear = moving.spacing.min() / fixed.spacing.min() * np.eye(self.ndim)
        return matrices.about(fixed.centre, linear, moving.centre - fixed.centre)

    def pyramids(self, preparation: Preparation) -> tuple[Pyramid, Pyramid]:
        """Return the fixed and moving working copies, which stages share."""
        if preparation not in self._pyramids:
            self._pyramids[preparation] = (
                Pyramid.of(self.fixed, preparation, self.device, "fixed"),
                Pyramid.of(self.moving, preparation, self.device, "moving"),
            )
        return self._pyramids[preparation]
