"""The outcome of a registration."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_reg.geometry import Grid, Image, Landmarks
from napari_reg.quality import Evidence, Status, jacobian_map
from napari_reg.stages import Stage
from napari_reg.transforms import Transform, resample


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A transform from fixed world to moving world, whether to trust it, and how it was found.

    `figures` is ready for JSON. `fixed` and `moving` are None in a result that was loaded.
    """

    transform: Transform
    status: Status
    reason: str
    fixed_grid: Grid
    moving_grid: Grid
    figures: dict[str, Any] = field(default_factory=dict)
    preset: str = "custom"
    recipe: tuple[Stage, ...] = ()
    device: str = "cpu"
    seconds: float = 0.0
    landmarks: Landmarks | None = field(default=None, repr=False)
    evidence: Evidence = field(default_factory=Evidence, repr=False)
    fixed: Image | None = None
    moving: Image | None = None

    def warp(self, image: Image, *, fill: float | None = None) -> Image:
        """Return `image`, which lies in the moving world, on the fixed grid."""
        return resample(image, self.transform, onto=self.fixed_grid, fill=fill)

    def jacobian(self) -> Image:
        """Return the moving size over the fixed size at each place; at or below 0 is a fold."""
        return jacobian_map(self.transform, self.fixed_grid)

    def save(self, folder: str | Path) -> Path:
        raise NotImplementedError
