"""Pairs of matching points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.errors import LandmarkError
from napari_reg.geometry import matrices, units
from napari_reg.geometry.grid import Grid
from napari_reg.geometry.units import Unit

Role = Literal["fit", "check", "off"]


@dataclass(frozen=True, eq=False)
class Landmarks:
    """World points x, y[, z] on each side, shape (N, ndim); a side not yet placed is NaN.

    "fit" pairs steer a registration, "check" pairs (the default) only measure it, and "off" pairs
    do neither. A unit of None means the world unit of that side's image.
    """

    fixed: np.ndarray
    moving: np.ndarray
    ids: Sequence[str] = ()
    roles: Sequence[Role] = ()
    fixed_unit: Unit | None = None
    moving_unit: Unit | None = None

    def __post_init__(self) -> None:
        fixed, moving = matrices.read_only(self.fixed), matrices.read_only(self.moving)
        if fixed.shape != moving.shape or fixed.ndim != 2 or fixed.shape[1] not in (2, 3):
            raise LandmarkError(
                f"The fixed points have the shape {fixed.shape} and the moving ones "
                f"{moving.shape}; give both as (N, 2) or (N, 3)."
            )
        count = len(fixed)
        ids = tuple(map(str, self.ids if len(self.ids) else range(1, count + 1)))
        roles = (self.roles,) * count if isinstance(self.roles, str) else tuple(self.roles)
        roles = roles or ("check",) * count
        if len(ids) != count or len(set(ids)) != count:
            raise LandmarkError("The landmark ids repeat or are missing; give each pair its own.")
        if len(roles) != count or not set(roles) <= set(get_args(Role)):
            raise LandmarkError("A landmark's role is unknown; give each 'fit', 'check' or 'off'.")
        for name, value in (("fixed", fixed), ("moving", moving), ("ids", ids), ("roles", roles)):
            object.__setattr__(self, name, value)

    @classmethod
    def empty(cls, ndim: int) -> Landmarks:
        return cls(np.empty((0, ndim)), np.empty((0, ndim)))

    def __len__(self) -> int:
        return len(self.fixed)

    @property
    def ndim(self) -> int:
        return self.fixed.shape[1]

    @property
    def complete(self) -> np.ndarray:
        """Which pairs have both sides."""
        return np.isfinite(np.hstack([self.fixed, self.moving])).all(axis=1)

    def subset(self, rows: ArrayLike) -> Landmarks:
        """Return the pairs picked by row numbers or a boolean mask."""
        picked = np.arange(len(self))[np.asarray(rows)] if np.size(rows) else np.empty(0, int)
        return replace(
            self,
            fixed=self.fixed[picked],
            moving=self.moving[picked],
            ids=[self.ids[row] for row in picked],
            roles=[self.roles[row] for row in picked],
        )

    def having(self, *roles: Role) -> Landmarks:
        """Return the complete pairs that have one of `roles`."""
        return self.subset(self.complete & np.isin(self.roles, roles))

    def as_role(self, role: Role) -> Landmarks:
        """Return the same pairs, all with `role` except those switched off."""
        return replace(self, roles=["off" if own == "off" else role for own in self.roles])

    def on_grids(self, fixed: Grid, moving: Grid) -> Landmarks:
        """Return the pairs in the world units of these grids."""
        if self.ndim != fixed.ndim:
            raise LandmarkError(
                f"The landmarks are {self.ndim}D but the images {fixed.ndim}D; "
                "load the landmarks that belong to this pair."
            )
        return replace(
            self,
            fixed=_in_world(self.fixed, self.fixed_unit, fixed),
            moving=_in_world(self.moving, self.moving_unit, moving),
            fixed_unit=fixed.unit,
            moving_unit=moving.unit,
        )


def _in_world(points: np.ndarray, unit: Unit | None, grid: Grid) -> np.ndarray:
    if unit is None or unit == grid.unit:
        return points
    if unit == "px":
        # Rasters are stored [z,] y, x, and medical volumes x, y, z.
        return grid.index_to_world(points[:, ::-1] if grid.frame == "raster" else points)
    factor = units.conversion(unit, grid.unit)
    if factor is None:
        raise LandmarkError(
            f"The landmarks are in {units.symbol(unit)} but their image has no pixel size; "
            "give the pixel size, or landmarks in pixels."
        )
    return points * factor
