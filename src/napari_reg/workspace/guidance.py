"""Landmarks that the images suggest: from a run's matches, and where support is lacking."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Landmarks, Pair
from napari_reg.keypoints import spread_landmarks
from napari_reg.slides.support import support_of
from napari_reg.workspace import edits
from napari_reg.workspace.model import Workspace
from napari_reg.workspace.state import State


def matches_of(state: State) -> Landmarks | None:
    return state.outcome.matches if state.outcome else None


def adopt_matches(workspace: Workspace) -> None:
    """Add a well-spread few of the last run's inliers as pairs to fit."""
    state = workspace.state
    matches, outcome = matches_of(state), state.outcome
    if not (outcome and matches and matches.having("fit")):
        raise LandmarkError("No matches agree with each other; place a few pairs by hand.")
    few, first = spread_landmarks(matches), int(edits.free_id(state.landmarks))
    few = replace(few, ids=[str(first + row) for row in range(len(few))])
    # The run rests on them, so until they are moved they neither change nor measure it.
    outcome = replace(outcome, steered_by=edits.joined(outcome.steered_by, few))
    landmarks, label = edits.joined(state.landmarks, few), f"Take {len(few)} matches as pairs"
    workspace.commit(replace(state, landmarks=landmarks, outcome=outcome, label=label))


def next_place(state: State, pair: Pair) -> np.ndarray:
    """Return the fixed point where a pair would help most. It takes a moment."""
    point = support_of(pair, state.transform).next_landmark(state.landmarks)
    if point is None:
        raise LandmarkError("The images single out no place; choose a feature that you recognise.")
    return point


def start_pair_at(workspace: Workspace, point: np.ndarray) -> str:
    """Place the fixed side of a new pair to fit, and return its id."""
    pair_id = edits.free_id(workspace.state.landmarks)
    workspace.commit(edits.place(workspace.state, pair_id, "fixed", point))
    return pair_id
