"""States and their outcomes as JSON. Arrays, transforms and images are only named in it."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from napari_reg.geometry import Landmarks, Pair
from napari_reg.inputs import header_transform
from napari_reg.quality.verdict import Verdict
from napari_reg.stages import Stage, stage_from_settings
from napari_reg.workspace.alignment import aligned
from napari_reg.workspace.state import Outcome, Request, State

Record = dict[str, Any]
# The fields that JSON holds as they are.
_OF_STATE = ("label", "model", "reach", "fitted", "hint")
_OF_OUTCOME = ("preset", "device", "seconds", "choice", "is_outdated", "source")


class Store(Protocol):
    """Turns what is too large for JSON into a reference to it or, when reading, back."""

    def part(self, value: Any, /) -> Any: ...

    def image(self, image: Any, /) -> Any: ...


def state_to_json(state: State, outcomes: list[Outcome]) -> Record:
    return {name: getattr(state, name) for name in _OF_STATE} | {
        "landmarks": _pairs_to_json(state.landmarks),
        "second": _pairs_to_json(state.second) if state.second else None,
        "locked": sorted(state.locked),
        "outcome": outcomes.index(state.outcome) if state.outcome else None,
        "as_registered": bool(state.outcome and state.outcome.transform is state.transform),
    }


def state_from_json(stored: Record, pair: Pair, outcomes: list[Outcome]) -> State:
    outcome = None if stored["outcome"] is None else outcomes[stored["outcome"]]
    state = State(
        landmarks=_pairs_from_json(stored["landmarks"], pair),
        second=stored["second"] and _pairs_from_json(stored["second"], pair),
        locked=frozenset(stored["locked"]),
        outcome=outcome,
        transform=outcome.transform if outcome else header_transform(pair),
        **{name: stored[name] for name in _OF_STATE},
    )
    is_by_hand = state.fitted and not stored["as_registered"]
    return aligned(state, pair, state.fitted) if is_by_hand else state


def outcome_to_json(outcome: Outcome, store: Store) -> Record:
    request = outcome.request
    return {name: getattr(outcome, name) for name in _OF_OUTCOME} | {
        "transform": store.part(outcome.transform),
        "steered_by": _pairs_to_json(outcome.steered_by),
        "verdict": outcome.verdict,
        "stages": _recipe_to_json(outcome.stages),
        "matches": _pairs_to_json(outcome.matches) if outcome.matches else None,
        "request": {
            "recipe": _recipe_to_json(request.recipe),
            "landmarks": _pairs_to_json(request.landmarks),
            "masks": list(map(store.part, request.masks)),
            "initial": store.part(request.initial),
            "device": request.device,
            "contrasts": list(map(store.image, request.contrasts)),
        },
    }


def outcome_from_json(stored: Record, pair: Pair, store: Store) -> Outcome:
    asked = stored["request"]
    request = Request(
        _recipe_from_json(asked["recipe"]),
        _pairs_from_json(asked["landmarks"], pair),
        tuple(map(store.part, asked["masks"])),
        store.part(asked["initial"]),
        asked["device"],
        tuple(map(store.image, asked["contrasts"])),
    )
    return Outcome(
        store.part(stored["transform"]),
        request,
        _pairs_from_json(stored["steered_by"], pair),
        stored["verdict"] and Verdict(*stored["verdict"]),
        stages=_recipe_from_json(stored["stages"]),
        matches=stored["matches"] and _pairs_from_json(stored["matches"], pair),
        **{name: stored[name] for name in _OF_OUTCOME if name in stored},
    )


def _recipe_to_json(recipe: str | tuple[Stage, ...]) -> Any:
    return recipe if isinstance(recipe, str) else [stage.model_dump() for stage in recipe]


def _recipe_from_json(stored: str | list[Record]) -> Any:
    return stored if isinstance(stored, str) else tuple(map(stage_from_settings, stored))


def _pairs_to_json(pairs: Landmarks) -> Record:
    points = np.hstack([pairs.fixed, pairs.moving])
    listed = np.where(np.isnan(points), None, points.astype(object)).tolist()  # type: ignore[call-overload]
    return {"ids": pairs.ids, "roles": pairs.roles, "points": listed}


def _pairs_from_json(stored: Record, pair: Pair) -> Landmarks:
    fixed, moving = np.array(stored["points"], float).reshape(-1, 2, pair.ndim).swapaxes(0, 1)
    units = pair.fixed.grid.unit, pair.moving.grid.unit
    return Landmarks(fixed, moving, stored["ids"], stored["roles"], *units)
