"""A whole piece of work as a folder: `work.json`, and the arrays and transforms that it names.

Image files are referred to, by a relative and an absolute path. Pixels with no file are stored.
A fingerprint tells whether an image that is found again is still the same.
"""

from __future__ import annotations

import hashlib
import json
import operator
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Image, Pair
from napari_reg.geometry.image import to_numpy
from napari_reg.io.files import MAX_BYTES, check_version, reading
from napari_reg.transforms import Transform
from napari_reg.workspace import records
from napari_reg.workspace.history import History
from napari_reg.workspace.model import Workspace
from napari_reg.workspace.records import Record
from napari_reg.workspace.state import State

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

    def is_same(self, other: Snapshot) -> bool:
        is_alike = self.pair is other.pair and all(map(operator.is_, self.masks, other.masks))
        return is_alike and (self.states, self.index) == (other.states, other.index)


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
        stored: Record = {
            "format": _FORMAT,
            "format_version": _VERSION,
            "fixed": self.image(work.pair.fixed),
            "moving": self.image(work.pair.moving),
            "masks": list(map(self.part, work.masks)),
            "outcomes": [records.outcome_to_json(outcome, self) for outcome in outcomes],
            "states": [records.state_to_json(state, outcomes) for state in work.states],
            "parents": work.parents,
            "index": work.index,
        }
        with io.atomic(index) as draft:
            draft.write_text(json.dumps(stored), encoding="utf-8")
        self._parts = {key: own for key, own in self._parts.items() if own[1] in self._used}
        for file in self.folder.iterdir():
            if _PART.fullmatch(file.name) and file.name not in self._used:
                file.unlink()

    def forget_parts(self) -> None:
        """Let go of what was written, so that its memory is freed. A later save writes it again."""
        self._parts = {}

    def image(self, image: Image) -> Record:
        stored = {name: getattr(image, name) for name in ("name", "is_rgb", "is_label")}
        stored["grid"] = io.grid_to_json(image.grid)
        stored["fingerprint"] = _fingerprint(image)
        if image.path:
            same_disk = image.path.anchor == self.folder.absolute().anchor
            relative = os.path.relpath(image.path, self.folder) if same_disk else image.path
            return stored | {"paths": [Path(relative).as_posix(), str(image.path)]}
        size = image.grid.size * image.channels * image.dtype.itemsize
        return stored | {"pixels": self.part(image.data) if size <= self.max_bytes else None}

    def part(self, value: Any) -> str | None:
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


class _Reader:
    """Reads each part and image once, however many runs used it."""

    def __init__(self, folder: Path, at_hand: AtHand) -> None:
        self.folder, self.at_hand = folder, at_hand
        self.replaced: list[str] = []
        self._read: dict[str | None, Any] = {None: None}

    def part(self, name: str) -> Any:
        if name not in self._read:
            if not _PART.fullmatch(name):
                raise ValueError("the parts lie in the folder")
            read: Any = io.read_transform if name.endswith(".npz") else np.load
            self._read[name] = read(self.folder / name)
        return self._read[name]

    def image(self, stored: Record) -> Image:
        if (key := json.dumps(stored)) not in self._read:
            image, grid = self._find(stored), io.grid_from_json(stored["grid"])
            name = stored["name"]
            if image.grid.shape != grid.shape:
                raise InputError(f"The image '{name}' has changed size; put the original back.")
            self._read[key] = image = image.replace(grid=grid, name=name, is_rgb=stored["is_rgb"])
            if not stored.get("pixels") and _fingerprint(image) != stored["fingerprint"]:
                self.replaced.append(name)
        return self._read[key]

    def _find(self, stored: Record) -> Image:
        for own in stored.get("paths", ()):
            if (path := self.folder / own).exists():
                return io.read_image(path.resolve(), is_label=stored["is_label"])
        if stored.get("pixels"):
            grid = io.grid_from_json(stored["grid"])
            return Image(self.part(stored["pixels"]), grid, is_label=stored["is_label"])
        if image := self.at_hand(stored["name"]):
            return image
        raise InputError(
            f"The image '{stored['name']}' is no longer where it was; "
            "open it in napari under that name, then open the work again."
        )


def open_project(folder: Path, at_hand: AtHand = lambda name: None) -> Workspace:
    """Read saved work. `at_hand` is asked, by name, for any image that cannot be found."""
    stored, reader = _read_index(folder), _Reader(folder, at_hand)
    with reading(folder / INDEX, "a napari-reg work"):
        pair = Pair(reader.image(stored["fixed"]), reader.image(stored["moving"]))
        outcomes = [records.outcome_from_json(own, pair, reader) for own in stored["outcomes"]]
        if reader.replaced:
            outcomes = [outcome.outdated(by_other_pixels=True) for outcome in outcomes]
        states = [records.state_from_json(own, pair, outcomes) for own in stored["states"]]
        history = History(states[0])
        history.states, history.parents = states, stored["parents"]
        history.index = range(len(states))[stored["index"]]
        workspace = Workspace(pair.fixed, pair.moving, history)
        workspace.replaced = reader.replaced
        workspace.masks = tuple(map(reader.part, stored["masks"]))
        workspace.contrasts = outcomes[-1].request.contrasts if outcomes else ()
    return workspace


def image_names(folder: Path) -> tuple[str, str]:
    stored = _read_index(folder)
    return stored["fixed"]["name"], stored["moving"]["name"]


def _read_index(folder: Path) -> Record:
    with reading(folder / INDEX, "a napari-reg work"):
        stored = json.loads((folder / INDEX).read_bytes())
        check_version(folder / INDEX, stored, _FORMAT, _VERSION)
    return stored


def _fingerprint(image: Image) -> str:
    """Of evenly spread pixels only, so that a slide need not be read whole."""
    return hashlib.sha256(image.preview.tobytes()).hexdigest()
