"""Where the side-by-side and orthogonal views look."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from psygnal import Signal

from napari_reg.geometry import Grid, matrices
from napari_reg.geometry.facing import upright_axes
from napari_reg.workspace.model import Workspace
from napari_reg.workspace.state import Side
from napari_reg.workspace.views.maps import overall_pose
from napari_reg.workspace.views.plane import Plane

# For each cut, the rows of `Viewpoint.axes` that run down and to the right.
_CUTS = {2: [(0, 1)], 3: [(1, 2), (0, 2), (0, 1)]}
_PATIENT_SIDES = ("left", "right"), ("posterior", "anterior"), ("inferior", "superior")


def side_towards(direction: np.ndarray) -> str:
    """Return the patient's side that a direction in a RAS world points most nearly to."""
    axis = int(np.abs(direction).argmax())
    return _PATIENT_SIDES[axis][int(direction[axis] > 0)]


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Every cut passes through `focus`, is centred over `centre`, and is `width` across."""

    axes: np.ndarray
    centre: np.ndarray
    focus: np.ndarray
    width: float

    @classmethod
    def of_whole(cls, grid: Grid) -> Viewpoint:
        axes = upright_axes(grid)
        if grid.ndim == 3 and grid.frame == "ras":
            axes[0] *= -1  # the head is at the top
        return cls(axes, grid.centre, grid.centre, 1.04 * float(grid.extent.max()))

    @property
    def anchor(self) -> np.ndarray:
        """The place being looked at: where the cuts of a volume meet, or a picture's centre."""
        return self.focus if len(self.axes) == 3 else self.centre

    def normal(self, cut: int) -> np.ndarray:
        return self.axes[cut] if len(self.axes) == 3 else np.zeros(2)

    def plane(self, cut: int, shape: tuple[int, int]) -> Plane:
        steps = self.axes[list(_CUTS[len(self.axes)][cut])] * self.width / min(shape)
        normal = self.normal(cut)
        middle = self.centre + normal * ((self.focus - self.centre) @ normal)
        return Plane(shape, middle - (np.array(shape) - 1) / 2 @ steps, steps)


class Navigator:
    """One viewpoint per side. While linked, the moving one follows the fixed one's match."""

    moved = Signal()

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.wants_link = True
        self.viewpoints: dict[Side, Viewpoint] = {}
        self.show_all()

    @property
    def cuts(self) -> range:
        return range(len(_CUTS[self.workspace.pair.ndim]))

    @property
    def can_link(self) -> bool:
        """Until something aligns them, only medical headers say which places correspond."""
        return self.workspace.state.is_aligned or self.workspace.pair.fixed.grid.frame == "ras"

    def show_all(self) -> None:
        pair = self.workspace.pair
        self.viewpoints["moving"] = Viewpoint.of_whole(pair.moving.grid)
        self._set("fixed", Viewpoint.of_whole(pair.fixed.grid))

    def look_at(self, point: np.ndarray, width: float) -> None:
        """Cut through a fixed `point`, and zoom in on it unless `width` holds the whole image."""
        grid = self.workspace.pair.fixed.grid
        view = replace(Viewpoint.of_whole(grid), focus=point)
        is_close = width < grid.extent.max()
        self._set("fixed", replace(view, centre=point, width=width) if is_close else view)

    def relink(self) -> None:
        self._set("fixed", self.viewpoints["fixed"])

    def pan(self, side: Side, shift: np.ndarray) -> None:
        view = self.viewpoints[side]
        self._set(side, replace(view, centre=view.centre + shift))

    def zoom(self, side: Side, factor: float, about: np.ndarray) -> None:
        view, grid = self.viewpoints[side], getattr(self.workspace.pair, side).grid
        width = float(np.clip(view.width / factor, 8 * grid.spacing.min(), 8 * grid.extent.max()))
        centre = about + (view.centre - about) * width / view.width
        self._set(side, replace(view, centre=centre, width=width))

    def page(self, side: Side, cut: int, slices: float) -> None:
        view, grid = self.viewpoints[side], getattr(self.workspace.pair, side).grid
        normal = view.normal(cut)
        if normal.any():
            voxels = np.linalg.norm(grid.inverse_affine[:-1, :-1] @ normal)
            self.focus_on(side, view.focus + normal * slices / voxels)

    def focus_on(self, side: Side, point: np.ndarray) -> None:
        self._set(side, replace(self.viewpoints[side], focus=point))

    def go_to(self, pair_id: str) -> None:
        """Centre on a pair, and cut each volume through its own point of it."""
        state = self.workspace.state
        row = state.row(pair_id)
        points = {side: getattr(state.landmarks, side)[row] for side in self.viewpoints}
        for side in ("moving", "fixed"):
            if np.isfinite(point := points[side]).all():
                self._set(side, replace(self.viewpoints[side], centre=point, focus=point))
        if np.isfinite(points["moving"]).all():
            self.viewpoints["moving"] = replace(self.viewpoints["moving"], focus=points["moving"])
            self.moved.emit()

    def _set(self, side: Side, view: Viewpoint) -> None:
        self.viewpoints[side] = view
        if self.wants_link and self.can_link:
            transform = self.workspace.state.transform
            pose = overall_pose(self.workspace.pair, transform).matrix
            if side == "moving":
                transform, pose = transform.inverse(), np.linalg.inv(pose)
            link = matrices.about(view.anchor, pose[:-1, :-1], transform(view.anchor) - view.anchor)
            scale = matrices.mean_scale(pose)
            follower = self.viewpoints["fixed"]
            self.viewpoints["moving" if side == "fixed" else "fixed"] = Viewpoint(
                view.axes @ pose[:-1, :-1].T / scale if side == "fixed" else follower.axes,
                matrices.apply(link, view.centre),
                matrices.apply(link, view.focus),
                view.width * scale,
            )
        self.moved.emit()
