"""Changes to the landmarks. Each takes a state and returns a new one, labelled for the history."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Landmarks, Role
from napari_reg.workspace.state import Side, State

Edit = Callable[[State, list[str]], State]  # of the pairs with these ids
ROLE_PHRASES: dict[Role, str] = {
    "fit": "Fit {}",
    "check": "Check with {}",
    "off": "Switch off {}",
}


def free_id(landmarks: Landmarks) -> str:
    return str(1 + max((int(name) for name in landmarks.ids if name.isdecimal()), default=0))


def joined(first: Landmarks, second: Landmarks) -> Landmarks:
    """Return both sets as one; an id of `second` that is taken gains a number."""
    ids, taken = list(first.ids), set(first.ids)
    for name in second.ids:
        free, copy = name, 1
        while free in taken:
            copy += 1
            free = f"{name} ({copy})"
        ids.append(free)
        taken.add(free)
    return replace(
        first,
        fixed=np.vstack([first.fixed, second.fixed]),
        moving=np.vstack([first.moving, second.moving]),
        ids=ids,
        roles=[*first.roles, *second.roles],
    )


def already_among(pairs: Landmarks, known: Landmarks) -> np.ndarray:
    """Return which of `pairs` have the points of a known pair, but for a file's rounding."""
    own, others = (np.hstack([each.fixed, each.moving]) for each in (pairs, known))
    found = np.zeros(len(own), bool)
    for row in others:
        found |= np.isclose(own, row, rtol=1e-6, atol=1e-4, equal_nan=True).all(axis=1)
    return found


def place(state: State, pair_id: str, side: Side, point: np.ndarray, role: Role = "fit") -> State:
    """Put one side of a pair at `point`. An unknown id starts a pair with `role`."""
    _check_unlocked(state, [pair_id])
    landmarks = state.landmarks
    if pair_id not in landmarks.ids:
        unplaced = np.full((1, landmarks.ndim), np.nan)
        landmarks = joined(landmarks, Landmarks(unplaced, unplaced, [pair_id], [role]))
    points, row = getattr(landmarks, side).copy(), landmarks.ids.index(pair_id)
    verb = "Place" if np.isnan(points[row]).any() else "Move"
    points[row] = point
    landmarks = replace(landmarks, **{side: points})
    return replace(state, landmarks=landmarks, label=f"{verb} the {side} point of pair {pair_id}")


def delete(state: State, ids: Collection[str]) -> State:
    _check_unlocked(state, ids)
    kept = state.landmarks.subset([name not in ids for name in state.landmarks.ids])
    return replace(state, landmarks=kept, label=f"Delete {_named(ids)}")


def rename(state: State, pair_id: str, name: str) -> State:
    name = " ".join(name.split())
    if not name or name in state.landmarks.ids:
        raise LandmarkError(f"The name '{name}' is empty or taken; give the pair one of its own.")
    ids = [name if own == pair_id else own for own in state.landmarks.ids]
    return replace(
        state,
        landmarks=replace(state.landmarks, ids=ids),
        locked=frozenset(name if own == pair_id else own for own in state.locked),
        label=f"Rename pair {pair_id} to {name}",
    )


def set_role(state: State, ids: Collection[str], role: Role) -> State:
    landmarks = state.landmarks
    roles = [role if name in ids else own for name, own in zip(landmarks.ids, landmarks.roles)]
    label = ROLE_PHRASES[role].format(_named(ids))
    return replace(state, landmarks=replace(landmarks, roles=roles), label=label)


def toggle_lock(state: State, ids: Collection[str]) -> State:
    if state.locked.issuperset(ids):
        return replace(state, locked=state.locked.difference(ids), label=f"Unlock {_named(ids)}")
    return replace(state, locked=state.locked.union(ids), label=f"Lock {_named(ids)}")


def _named(ids: Collection[str]) -> str:
    return f"pair {next(iter(ids))}" if len(ids) == 1 else f"{len(ids)} pairs"


def _check_unlocked(state: State, ids: Collection[str]) -> None:
    if locked := state.locked.intersection(ids):
        raise LandmarkError(f"Pair {min(locked)} is locked; unlock it to move or delete it.")
