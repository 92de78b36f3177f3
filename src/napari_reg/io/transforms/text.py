"""What the formats that are text share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import numpy as np

from napari_reg.errors import InputError
from napari_reg.io.files import check_length
from napari_reg.io.transforms.building import finite


def read_text(path: Path) -> str:
    check_length(path, 200, "export the transform as a displacement field")
    return path.read_text("utf-8-sig", errors="replace")


def numbers(words: str | Iterable[object]) -> np.ndarray:
    return finite(np.array(words.split() if isinstance(words, str) else words, float))


def companion(path: Path, stated: str, *, is_beside: bool = False) -> Path:
    """Find the file that `path` names. The stated folder goes stale when files are moved."""
    stated = stated.replace("\\", "/")
    beside = path.with_name(PureWindowsPath(stated).name)
    places = [beside] * is_beside + [path.parent / stated, path.parent / ".." / stated, beside]
    for place in places:
        if place.is_file() and not place.samefile(path):
            return place
    raise InputError(f"'{path.name}' needs '{beside.name}', which is missing; put it beside it.")
