"""What a pair's result was made from, so that a rerun knows whether it still holds."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from napari_reg import io
from napari_reg.batch.fingerprint import Fingerprint
from napari_reg.batch.method import Method, method_to_json, weights_of
from napari_reg.io.files import check_version, reading
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.result_folder import TRANSFORM, digest

RECORD = "pair.json"
Decision = Literal["", "accepted", "rejected"]

_FORMAT, _VERSION = "napari-reg batch pair", 1
_IMAGES = ("fixed", "moving")
_INPUTS = (
    *_IMAGES,
    *("landmarks", "fixed_landmarks", "moving_landmarks", "fixed_mask", "moving_mask", "transform"),
)
_TIMES = ("fixed_time", "moving_time")
_OPTIONS = (*_TIMES, "fixed_pixel_size", "moving_pixel_size", "landmark_format")


class Record(BaseModel, frozen=True):
    """`method` is the preset or recipe. `problem` says why the latest attempt gave no result.

    `earlier` has the decisions on replaced results of these images, by their transform's digest.
    """

    method: Any = None
    inputs: dict[str, Fingerprint] = {}
    options: dict[str, Any] = {}
    by_hand: bool = False
    decision: Decision = ""
    earlier: dict[str, Decision] = {}
    problem: str = ""

    @classmethod
    def of(cls, pair: ListedPair, method: Method, home: Path) -> Self:
        """`home` is the batch's folder."""
        inputs = {role: Fingerprint.of(path, home) for role, path in _inputs(pair, method).items()}
        return cls(method=method_to_json(method, home), inputs=inputs, options=_options(pair))

    @classmethod
    def of_fix(cls, pair: ListedPair, home: Path) -> Self:
        inputs = {role: Fingerprint.of(path, home) for role, path in pair.files(_IMAGES).items()}
        return cls(inputs=inputs, options=_options(pair), by_hand=True, decision="accepted")

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the record in `folder`, or an empty one."""
        if not (path := folder / RECORD).exists():
            return cls()
        with reading(path, "a napari-reg pair record"):
            stored = json.loads(path.read_bytes())
            check_version(path, stored, _FORMAT, _VERSION)
            return cls(**stored)

    def write(self, folder: Path, **changes: Any) -> None:
        stored = {"format": _FORMAT, "format_version": _VERSION, **self.model_dump(), **changes}
        with io.atomic(folder / RECORD) as draft:
            draft.write_text(json.dumps(stored, indent=2) + "\n")

    def holds_for(self, pair: ListedPair, method: Method, home: Path) -> bool:
        """A fix by hand outlasts every change but one of the images themselves."""
        options = _options(pair)
        if self.by_hand:
            files = pair.files(_IMAGES)
            is_alike = all(self.options.get(name) == options.get(name) for name in _TIMES)
        else:
            files = _inputs(pair, method)
            wanted = method_to_json(method, home), options, files.keys()
            is_alike = (self.method, self.options, self.inputs.keys()) == wanted
        return is_alike and all(self.inputs[role].fits(path, home) for role, path in files.items())


def carry_review(old: Path, new: Path) -> None:
    """Pass on what was decided in the folder `old`. It holds again for the very same transform."""
    before, record = Record.read(old), Record.read(new)
    if before.inputs and all(before.inputs[s].content == record.inputs[s].content for s in _IMAGES):
        earlier = before.earlier | {digest(old / TRANSFORM) or "": before.decision}
        decision = earlier.pop(digest(new / TRANSFORM) or "", "")
        earlier = {key: own for key, own in earlier.items() if own}
        record.write(new, earlier=earlier, decision=record.decision or decision)


def _inputs(pair: ListedPair, method: Method) -> dict[str, Path]:
    return pair.files(_INPUTS) | weights_of(method)


def _options(pair: ListedPair) -> dict[str, Any]:
    given = {name: value for name in _OPTIONS if (value := getattr(pair, name))}
    return json.loads(json.dumps(given))
