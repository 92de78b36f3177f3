"""A whole piece of work as a folder: `work.json`, and the arrays and transforms that it names.

Image files are referred to, by a relative and an absolute path. Pixels with no file are stored.
A fingerprint tells whether an image that is found again is still the same.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Image, Landmarks, Pair
from napari_reg.geometry.image import to_numpy
from napari_reg.inputs import header_transform
from napari_reg.io.files import MAX_BYTES, check_version, reading
from napari_reg.quality.verdict import Verdict
from napari_reg.stages import Stage, stage_from_settings
from napari_reg.transforms import Transform
from napari_reg.workspace.alignment import aligned
from napari_reg.workspace.history import History
from napari_reg.workspace.model import Workspace
from napari_reg.workspace.state import Outcome, Request, State

INDEX = "work.json"
_FORMAT, _VERSION = "napari-reg work", 1
AtHand = Callable[[str], Image | None]
_PART = re.compile(r"part-[0-9a-f]{32}\.np[yz]")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The work at one moment, which another thread may write while it goes on."""

    pair: Pair
    masks: tuple[Any, Any]
    states: tuple[State, ...]
    parents: tuple[int | None, ...]
    index: int

    @classmethod
    def of(cls, workspace: Workspace) -> Snapshot:
        history = workspace.history
        states, parents = tuple(history.states), tuple(history.parents)
        return cls(workspace.pair, workspace.masks, states, parents, history.index)


class Project:
    """Writes snapshots to one folder. Large parts are written once, so saving again is quick.

    An image with no file is stored if it has `max_bytes` at most, and else only named.
    """

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._parts: dict[int, tuple[object, str]] = {}
        self._used: set[str] = set()

    def save(self, work: Snapshot) -> None:
        """The index is replaced last and in one step, so a crash leaves the previous save whole."""
        index = self.folder / INDEX
        if index.exists():
            _read_index(self.folder)  # refuses a file of that name that is not ours to replace
        self._used = set()
        outcomes = list(dict.fromkeys(state.outcome for state in work.states if state.outcome))
        stored: dict[str, Any] = {
            "format": _FORMAT,
            "format_version": _VERSION,
            "fixed": self._image(work.pair.fixed),
            "moving": self._image(work.pair.moving),
            "masks": self._masks(work.masks),
            "outcomes": [self._outcome(outcome) for outcome in outcomes],
            "states": [_state_to_json(state, outcomes) for state in work.states],
            "parents": work.parents,
            "index": work.index,
        }
        with io.atomic(index) as draft:
            draft.write_text(json.dumps(stored), encoding="utf-8")
        for file in self.folder.iterdir():
            if _PART.fullmatch(file.name) and file.name not in self._used:
                file.unlink()

    def _image(self, image: Image) -> dict[str, Any]:
        stored = {name: getattr(image, name) for name in ("name", "is_rgb", "is_label")}
        stored["grid"] = io.grid_to_json(image.grid)
        stored["fingerprint"] = _fingerprint(image)
        if image.path:
            same_disk = image.path.anchor == self.folder.absolute().anchor
            relative = os.path.relpath(image.path, self.folder) if same_disk else image.path
            return stored | {"paths": [Path(relative).as_posix(), str(image.path)]}
        size = image.grid.size * image.channels * image.dtype.itemsize
        return stored | {"pixels": self._part(image.data) if size <= self.max_bytes else None}

    def _masks(self, masks: tuple[Any, Any]) -> list[str | None]:
        return [self._part(mask) for mask in masks]

    def _outcome(self, outcome: Outcome) -> dict[str, Any]:
        request = outcome.request
        return {
            "transform": self._part(outcome.transform),
            "steered_by": _pairs_to_json(outcome.steered_by),
            "verdict": outcome.verdict,
            "preset": outcome.preset,
            "stages": _recipe_to_json(outcome.stages),
            "device": outcome.device,
            "seconds": outcome.seconds,
            "choice": outcome.choice,
            "is_outdated": outcome.is_outdated,
            "source": outcome.source,
            "matches": _pairs_to_json(outcome.matches) if outcome.matches else None,
            "request": {
                "recipe": _recipe_to_json(request.recipe),
                "landmarks": _pairs_to_json(request.landmarks),
                "masks": self._masks(request.masks),
                "initial": self._part(request.initial),
                "device": request.device,
                "contrasts": [self._image(image) for image in request.contrasts],
            },
        }

    def _part(self, value: Any) -> str | None:
        if value is None:
            return None
        _, name = self._parts.get(id(value), (None, ""))
        if not (name and (self.folder / name).exists()):
            is_transform = isinstance(value, Transform)
            name = f"part-{uuid.uuid4().hex}.{'npz' if is_transform else 'npy'}"
            self._write(value, self.folder / name)
            self._parts[id(value)] = value, name
        self._used.add(name)
        return name

    def _write(self, value: Any, path: Path) -> None:
        try:
            if isinstance(value, Transform):
                io.write_transform(value, path)
            else:
                with io.atomic(path) as draft:
                    np.save(draft, to_numpy(value), allow_pickle=False)
        except InputError as error:  # the user chose the folder, and knows nothing of its parts
            raise InputError(str(error).replace(str(path), str(self.folder))) from error


def _fingerprint(image: Image) -> str:
    """Of evenly spread pixels only, so that a slide need not be read whole."""
    return hashlib.sha256(image.preview.tobytes()).hexdigest()


def image_names(folder: Path) -> tuple[str, str]:
    stored = _read_index(folder)
    return stored["fixed"]["name"], stored["moving"]["name"]


def open_project(folder: Path, at_hand: AtHand = lambda name: None) -> Workspace:
    """Read saved work. `at_hand` is asked, by name, for any image that cannot be found."""
    stored = _read_index(folder)
    replaced: list[str] = []

    @cache
    def part(name: str | None) -> Any:
        if name is None:
            return None
        if not _PART.fullmatch(name):
            raise ValueError("the parts lie in the folder")
        if name.endswith(".npz"):
            return io.read_transform(folder / name)
        return np.load(folder / name, allow_pickle=False)

    @cache
    def read(described: str) -> Image:
        own = json.loads(described)
        found = _read_image(own, folder, part, at_hand)
        if not own.get("pixels") and _fingerprint(found) != own["fingerprint"]:
            replaced.append(found.name)
        return found

    def image(described: dict[str, Any]) -> Image:
        return read(json.dumps(described))  # once, however many runs used it

    with reading(folder / INDEX, "a napari-reg work"):
        pair = Pair(image(stored["fixed"]), image(stored["moving"]))
        outcomes = [_outcome_from_json(own, pair, part, image) for own in stored["outcomes"]]
        if replaced:
            outcomes = [outcome.outdated(by_other_pixels=True) for outcome in outcomes]
        states = [_state_from_json(own, pair, outcomes) for own in stored["states"]]
        history = History(states[0])
        history.states, history.parents = states, stored["parents"]
        history.go_to(range(len(states))[stored["index"]])
        workspace = Workspace(pair.fixed, pair.moving, history)
        workspace.replaced = replaced
        workspace.masks = part(stored["masks"][0]), part(stored["masks"][1])
        workspace.contrasts = outcomes[-1].request.contrasts if outcomes else ()
    return workspace


def _read_index(folder: Path) -> dict[str, Any]:
    with reading(folder / INDEX, "a napari-reg work"):
        stored = json.loads((folder / INDEX).read_bytes())
        check_version(folder / INDEX, stored, _FORMAT, _VERSION)
    return stored


def _read_image(
    stored: dict[str, Any], folder: Path, part: Callable[[str], Any], at_hand: AtHand
) -> Image:
    name, grid = stored["name"], io.grid_from_json(stored["grid"])
    found = [path for own in stored.get("paths", ()) if (path := folder / own).exists()]
    if found:
        image = io.read_image(found[0].resolve(), is_label=stored["is_label"])
    elif stored.get("pixels"):
        image = Image(part(stored["pixels"]), grid, is_label=stored["is_label"])
    elif opened := at_hand(name):
        image = opened
    else:
        raise InputError(
            f"The image '{name}' is no longer where it was; "
            "open it in napari under that name, then open the work again."
        )
    if image.grid.shape != grid.shape:
        raise InputError(f"The image '{name}' has changed size since; put the original back.")
    return image.replace(grid=grid, name=name, is_rgb=stored["is_rgb"])


def _state_to_json(state: State, outcomes: list[Outcome]) -> dict[str, Any]:
    return {
        "label": state.label,
        "landmarks": _pairs_to_json(state.landmarks),
        "second": _pairs_to_json(state.second) if state.second else None,
        "locked": sorted(state.locked),
        "outcome": outcomes.index(state.outcome) if state.outcome else None,
        "as_registered": bool(state.outcome and state.outcome.transform is state.transform),
        **{name: getattr(state, name) for name in ("model", "reach", "fitted", "hint")},
    }


def _state_from_json(stored: dict[str, Any], pair: Pair, outcomes: list[Outcome]) -> State:
    outcome = None if stored["outcome"] is None else outcomes[stored["outcome"]]
    state = State(
        landmarks=_pairs_from_json(stored["landmarks"], pair),
        second=stored["second"] and _pairs_from_json(stored["second"], pair),
        locked=frozenset(stored["locked"]),
        outcome=outcome,
        transform=outcome.transform if outcome else header_transform(pair),
        **{name: stored[name] for name in ("label", "model", "reach", "fitted", "hint")},
    )
    return (
        aligned(state, pair, state.fitted)
        if state.fitted and not stored["as_registered"]
        else state
    )


def _outcome_from_json(
    stored: dict[str, Any],
    pair: Pair,
    part: Callable[[str], Any],
    image: Callable[[dict[str, Any]], Image],
) -> Outcome:
    asked = stored["request"]
    request = Request(
        asked["recipe"] if isinstance(asked["recipe"], str) else _stages(asked["recipe"]),
        _pairs_from_json(asked["landmarks"], pair),
        (part(asked["masks"][0]), part(asked["masks"][1])),
        part(asked["initial"]),
        asked["device"],
        tuple(map(image, asked["contrasts"])),
    )
    return Outcome(
        part(stored["transform"]),
        request,
        _pairs_from_json(stored["steered_by"], pair),
        stored["verdict"] and Verdict(*stored["verdict"]),
        stages=_stages(stored["stages"]),
        source=stored.get("source", ""),
        matches=stored["matches"] and _pairs_from_json(stored["matches"], pair),
        **{name: stored[name] for name in ("preset", "device", "seconds", "choice", "is_outdated")},
    )


def _recipe_to_json(recipe: str | tuple[Stage, ...]) -> Any:
    return recipe if isinstance(recipe, str) else [stage.model_dump() for stage in recipe]


def _stages(stored: list[dict[str, Any]]) -> tuple[Stage, ...]:
    return tuple(map(stage_from_settings, stored))


def _pairs_to_json(pairs: Landmarks) -> dict[str, Any]:
    points = np.hstack([pairs.fixed, pairs.moving])
    listed = np.where(np.isnan(points), None, points.astype(object)).tolist()  # type: ignore[call-overload]
    return {"ids": pairs.ids, "roles": pairs.roles, "points": listed}


def _pairs_from_json(stored: dict[str, Any], pair: Pair) -> Landmarks:
    fixed, moving = np.array(stored["points"], float).reshape(-1, 2, pair.ndim).swapaxes(0, 1)
    pairs = Landmarks(fixed, moving, stored["ids"], stored["roles"])
    return replace(pairs, fixed_unit=pair.fixed.grid.unit, moving_unit=pair.moving.grid.unit)
