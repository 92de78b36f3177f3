"""Making pairs of the points in two files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_reg.io.landmarks.readings import ambiguous
from napari_reg.io.landmarks.stored import SIDES, Stored

WAYS = {"by-name": "points of one name are a pair", "by-row": "points are paired in order"}


def paired(what: str, fixed: Stored, moving: Stored, words: Sequence[str]) -> Stored:
    """Pair points by name where the files share their names, and otherwise in order."""
    counts = [len(own.columns[0].points) for own in (fixed, moving)]
    first, second = (set(own.names) - {None} for own in (fixed, moving))
    has_names = bool(first & second) and [len(first), len(second)] == counts
    if given := [word for word in words if word in WAYS]:
        by_name = has_names and given[-1] == "by-name"
    elif has_names:
        by_name = first <= second or second <= first
        if not by_name:
            raise ambiguous(f"Only some of the points in {what} share a name", words, WAYS)
    elif counts[0] != counts[1]:
        question = f"{what} have {counts[0]} and {counts[1]} points, so some may be paired wrongly"
        raise ambiguous(question, words, {"by-row": f"pair the first {min(counts)} in order"})
    else:
        by_name = False
    keys = [own.names if by_name else range(count) for own, count in zip((fixed, moving), counts)]
    rows = {key: row for row, key in enumerate(dict.fromkeys([*keys[0], *keys[1]]))}
    columns = []
    for own, its_keys, side in zip((fixed, moving), keys, SIDES):
        points = np.full((len(rows), own.columns[0].points.shape[1]), np.nan)
        points[[rows[key] for key in its_keys]] = own.columns[0].points
        columns.append(replace(own.columns[0], points=points, label=side))
    names = list(map(str, rows)) if by_name else [*fixed.names, *[None] * len(rows)][: len(rows)]
    return Stored(columns, names)
