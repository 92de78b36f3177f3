"""Points, with the triangles and labels that they may have."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Unit, matrices, units
from napari_reg.transforms import Transform

MIN_POINTS, MAX_POINTS = 4, 5_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    """World `points` x, y[, z] of shape (N, ndim). A `unit` of None is unstated.

    faces: triangles (M, 3), as row numbers of `points`.
    labels: a whole number for each point. Points match only points of their own label.
    image: the image that the points lie in. A result's grids are then the images' own.
    table: the point file as it was read, whose names and other columns are written back.
    """

    points: np.ndarray
    faces: np.ndarray | None = None
    labels: np.ndarray | None = None
    unit: Unit | None = None
    image: Image | None = None
    name: str = ""
    path: Path | None = None
    table: Any = None

    def __post_init__(self) -> None:
        what = f"'{self.name}'" if self.name else "A shape"
        try:
            points = matrices.read_only(self.points)
        except (TypeError, ValueError):
            raise InputError(
                f"{what} is not a table of numbers; give one row per point, or read_shape(path)."
            ) from None
        if points.ndim != 2 or points.shape[1] not in (2, 3):
            raise InputError(
                f"{what} has the size {points.shape}; "
                "give (N, 2) or (N, 3) points, or a label map as an Image."
            )
        if not MIN_POINTS <= len(points) <= MAX_POINTS:
            raise InputError(
                f"{what} has {len(points):,} points; give from {MIN_POINTS} to {MAX_POINTS:,}."
            )
        if not np.isfinite(points).all():
            raise InputError(f"{what} has coordinates that are not numbers; remove those points.")
        if not np.ptp(points, axis=0).any():
            raise InputError(f"{what} has all its points on one spot; check its coordinates.")
        faces = None if self.faces is None or not len(self.faces) else np.asarray(self.faces)
        if faces is not None and not (
            faces.shape[1:] == (3,)
            and faces.dtype.kind in "iu"
            and 0 <= faces.min() <= faces.max() < len(points)
        ):
            raise InputError(f"{what} has faces that are not triangles of its points; mend them.")
        labels = None if self.labels is None else np.asarray(self.labels)
        if labels is not None and (labels.shape != (len(points),) or labels.dtype.kind not in "iu"):
            raise InputError(f"{what} has unusable labels; give one whole number per point.")
        unit = self.unit or (self.image.grid.unit if self.image else None)
        vars(self).update(points=points, faces=faces, labels=labels, unit=unit)

    def __repr__(self) -> str:
        return f"Shape({self.name!r}, {len(self.points)} points, {self.ndim}D)"

    @property
    def ndim(self) -> int:
        return self.points.shape[1]

    def scale_to(self, other: Shape) -> float:
        """Return how many of `other`'s units make one of ours; 1 unless both are lengths."""
        return units.conversion(self.unit or "px", other.unit or "px") or 1.0

    @property
    def grid(self) -> Grid:
        """The image's grid, or else a box round the points."""
        if self.image:
            return self.image.grid
        spacing = np.ptp(self.points, axis=0).max() / (512 if self.ndim == 2 else 128)
        return box_round(self.points, spacing, 4 * spacing, self.unit or "px")


def warp_shape(moving: Shape, transform: Transform) -> Shape:
    """Return a shape of the moving world where it lies in the fixed one."""
    points = transform.inverse()(moving.points)
    return replace(moving, points=points, unit=transform.fixed_unit, image=None, path=None)


def box_round(points: np.ndarray, spacing: float, margin: float, unit: Unit = "px") -> Grid:
    shape = np.ceil((np.ptp(points, axis=0) + 2 * margin) / spacing).astype(int) + 1
    return Grid.upright(shape[::-1].tolist(), spacing, points.min(axis=0) - margin, unit)
