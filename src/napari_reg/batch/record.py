"""What a pair's result was made from, so that a rerun knows whether it still holds."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.io.files import check_version, reading
from napari_reg.io.pair_list import ListedPair
from napari_reg.io.result_folder import digest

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


class Fingerprint(BaseModel, frozen=True):
    """`stamp` is of sizes and dates. It spares reading a file that nobody has touched."""

    stamp: str
    content: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(stamp=_stamp(path), content=_content(path))

    def fits(self, path: Path) -> bool:
        """A file that is out of reach, as on an unplugged disk, has not changed."""
        return not _parts(path) or self.stamp == _stamp(path) or self.content == _content(path)


class Record(BaseModel, frozen=True):
    """`method` is the preset or recipe. `problem` says why the latest attempt gave no result."""

    method: Any = None
    inputs: dict[str, Fingerprint] = {}
    options: dict[str, Any] = {}
    by_hand: bool = False
    decision: Decision = ""
    problem: str = ""

    @classmethod
    def of(cls, pair: ListedPair, **fields: Any) -> Self:
        inputs = {role: Fingerprint.of(path) for role, path in pair.files(_INPUTS).items()}
        return cls(inputs=inputs, options=_options(pair), **fields)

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

    def holds_for(self, pair: ListedPair, method: Any) -> bool:
        """A fix by hand outlasts every change but one of the images themselves."""
        files, options = pair.files(_IMAGES if self.by_hand else _INPUTS), _options(pair)
        if self.by_hand:
            is_alike = all(self.options.get(name, 0) == options.get(name, 0) for name in _TIMES)
        else:
            is_alike = (self.method, self.options, self.inputs.keys()) == (
                method,
                options,
                files.keys(),
            )
        return is_alike and all(self.inputs[role].fits(path) for role, path in files.items())


def _options(pair: ListedPair) -> dict[str, Any]:
    given = {name: value for name in _OPTIONS if (value := getattr(pair, name))}
    return json.loads(json.dumps(given))


def _parts(path: Path) -> list[Path]:
    """Return the files that an input consists of."""
    try:
        if path.is_dir():
            return sorted(part for part in path.rglob("*") if part.is_file())
        is_header = path.suffix.lower() in (".mhd", ".nhdr")
        data = [path.with_suffix(suffix) for suffix in (".raw", ".zraw", ".raw.gz") if is_header]
        return [part for part in (path, *data) if part.is_file()]
    except OSError as error:
        raise InputError(f"'{path}' cannot be read ({error.strerror}); check it.") from None


def _stamp(path: Path) -> str:
    facts = ((own.st_size, own.st_mtime_ns, own.st_ino) for own in map(Path.stat, _parts(path)))
    return _short(list(facts))


def _content(path: Path) -> str:
    return _short(list(map(digest, _parts(path))))


def _short(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
