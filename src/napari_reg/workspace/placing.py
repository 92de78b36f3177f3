"""What clicks and drags do to the landmarks. Positions are world points."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Role
from napari_reg.quality.local_match import best_local_match
from napari_reg.workspace import edits
from napari_reg.workspace.model import Workspace
from napari_reg.workspace.state import Side, State, other

# The overlay shows both images in the fixed world.
Surface = Literal["fixed", "moving", "overlay"]


def unfinished(state: State, pair_id: str | None) -> Side | None:
    """Return the side that a half-placed pair still lacks."""
    row = state.row(pair_id)
    if row is None or state.landmarks.complete[row]:
        return None
    return "fixed" if np.isnan(state.landmarks.fixed[row]).any() else "moving"


def predicted(state: State, pair_id: str | None) -> np.ndarray | None:
    """Return where the transform expects the missing point of a half-placed pair."""
    side = unfinished(state, pair_id)
    if side is None:
        return None
    known = getattr(state.landmarks, other(side))[state.row(pair_id)]
    if np.isnan(known).any():
        return None
    return (state.transform if side == "moving" else state.transform.inverse())(known)


class Placer:
    """Places new pairs with `role`, and drags old ones."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.role: Role = "fit"
        self._held: tuple[State, str, Side, bool] | None = None

    def click(self, surface: Surface, point: np.ndarray) -> None:
        """Start a pair, or finish the open one. The overlay takes the fixed point first."""
        workspace, state = self.workspace, self.workspace.state
        missing = unfinished(state, workspace.selected)
        side = (missing or "fixed") if surface == "overlay" else surface
        if surface == "overlay" and side == "moving":
            point = state.transform(point)
        if not getattr(workspace.pair, side).grid.contains(point):
            raise LandmarkError(f"That point is outside the {side} image; click inside it.")
        pair_id = workspace.selected if missing else None
        pair_id = pair_id or edits.free_id(state.landmarks)
        workspace.commit(edits.place(state, pair_id, side, point, self.role))
        workspace.select(pair_id)

    def accept_prediction(self) -> None:
        workspace, state = self.workspace, self.workspace.state
        pair_id = workspace.selected
        side, point = unfinished(state, pair_id), predicted(state, pair_id)
        if pair_id is None or side is None or point is None:
            raise LandmarkError("No point is predicted; click one side of a new pair first.")
        # A point that the transform chose cannot also check it.
        placed = edits.place(edits.set_role(state, [pair_id], "fit"), pair_id, side, point)
        workspace.commit(placed)

    def snap(self, step: float = 0.0) -> None:
        """Put the selected pair's missing or moving point on the best match nearby.

        `step` is the fixed-world size of the detail to match, such as a screen pixel.
        """
        workspace, state, pair = self.workspace, self.workspace.state, self.workspace.pair
        pair_id, row = workspace.selected, state.row(workspace.selected)
        if pair_id is None or row is None:
            raise LandmarkError("No pair is selected; click a point to snap its partner.")
        side = unfinished(state, pair_id) or "moving"
        guess = predicted(state, pair_id)
        points = {name: getattr(state.landmarks, name)[row] for name in ("fixed", "moving")}
        points[side] = points[side] if guess is None else guess
        fixed, moving = points["fixed"], points["moving"]
        found = best_local_match(pair.fixed, pair.moving, state.transform, fixed, moving, step)
        if found is None:
            raise LandmarkError("Nothing nearby matches clearly; place the point by hand.")
        if side == "fixed":
            found = fixed + np.linalg.solve(state.transform.jacobian(fixed), moving - found)
        workspace.commit(edits.place(state, pair_id, side, found))

    def grab(self, surface: Surface, pair_id: str, side: Side) -> None:
        """Take hold of a point. On the overlay, a fit pair pulls the moving image along."""
        state = self.workspace.state
        row = state.landmarks.ids.index(pair_id)
        if surface == "overlay" and state.landmarks.roles[row] == "fit":
            side = "fixed" if state.landmarks.complete[row] else side
        self._held = state, pair_id, side, surface == "overlay" and side == "moving"

    def grab_image(self, point: np.ndarray) -> None:
        """Take hold of the moving image at a fixed `point`, by a new fit pair."""
        state = self.workspace.state
        pair_id = edits.free_id(state.landmarks)
        pinned = edits.place(state, pair_id, "moving", state.transform(point))
        self._held = pinned, pair_id, "fixed", False

    def drag(self, point: np.ndarray) -> None:
        if self._held:
            state, pair_id, side, warped = self._held
            point = state.transform(point) if warped else point
            moved = edits.place(state, pair_id, side, point)
            is_new = self.workspace.history.current.row(pair_id) is None
            label = f"Pull the overlay by pair {pair_id}" if is_new else moved.label
            self.workspace.preview(replace(moved, label=label))

    def release(self) -> None:
        held, self._held = self._held, None
        if held and not self.workspace.is_settled:
            self.workspace.commit(self.workspace.state)
            self.workspace.select(held[1])

    def abandon(self) -> None:
        """Undo the drag under way, or else drop a half-placed pair."""
        workspace, held, self._held = self.workspace, self._held, None
        if held:
            workspace.preview(None)
        elif workspace.selected and unfinished(workspace.state, workspace.selected):
            workspace.commit(edits.delete(workspace.state, [workspace.selected]))
        else:
            workspace.select(None)
