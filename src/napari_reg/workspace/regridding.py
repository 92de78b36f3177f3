"""Keeping the work when an image's pixel size, placement, channel or time point changes."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cache

import numpy as np

from napari_reg.geometry import Image, Landmarks, Pair, matrices
from napari_reg.transforms import Affine, Transform
from napari_reg.workspace.alignment import aligned
from napari_reg.workspace.model import Workspace
from napari_reg.workspace.state import Outcome, point_keys

SWAPPED = "Swap the sides"


def regridded(
    workspace: Workspace, fixed: Image, moving: Image, *, has_other_pixels: bool = False
) -> Workspace:
    """Return the work for images of the same shapes, with everything still on the same pixels.

    Runs stay finished, but must be judged afresh.
    """
    old, new = workspace.pair, Pair(fixed, moving)
    to_fixed = fixed.grid.affine @ old.fixed.grid.inverse_affine
    to_moving = moving.grid.affine @ old.moving.grid.inverse_affine
    units = fixed.grid.unit, moving.grid.unit

    def pairs(before: Landmarks) -> Landmarks:
        points = matrices.apply(to_fixed, before.fixed), matrices.apply(to_moving, before.moving)
        return Landmarks(*points, before.ids, before.roles, *units)

    def transform(before: Transform) -> Transform:
        after = Affine(to_moving) @ before @ Affine(np.linalg.inv(to_fixed))
        return after.with_units(*units)

    @cache
    def outcome(before: Outcome) -> Outcome:
        request = replace(
            before.request,
            landmarks=pairs(before.request.landmarks),
            initial=before.request.initial and transform(before.request.initial),
        )
        return replace(
            before.outdated(by_other_pixels=has_other_pixels),
            transform=transform(before.transform),
            request=request,
            steered_by=pairs(before.steered_by),
            matches=before.matches and pairs(before.matches),
        )

    history = copy.copy(workspace.history)
    history.parents = list(history.parents)
    history.states = [
        aligned(
            replace(
                state,
                landmarks=pairs(state.landmarks),
                second=state.second and pairs(state.second),
                outcome=state.outcome and outcome(state.outcome),
            ),
            new,
        )
        for state in history.states
    ]
    carried = Workspace(fixed, moving, history)
    carried.masks = workspace.masks
    return carried


def swap_landmarks(source: Workspace, turned: Workspace) -> None:
    """Give `turned`, which has the same images the other way round, the landmarks of `source`."""
    old, own = source.state.landmarks, turned.state.landmarks
    pairs = Landmarks(old.moving, old.fixed, old.ids, old.roles, own.fixed_unit, own.moving_unit)
    if (point_keys(pairs), pairs.ids, pairs.roles) != (point_keys(own), own.ids, own.roles):
        locked, label = source.state.locked, SWAPPED
        turned.commit(replace(turned.state, landmarks=pairs, locked=locked, label=label))
