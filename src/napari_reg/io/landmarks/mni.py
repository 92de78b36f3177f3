"""MNI tag files: RAS mm in one volume or two, with nothing to say which is the fixed one."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from napari_reg.io.landmarks.stored import Column, Format, Stored
from napari_reg.io.spaces import padded

_TITLE = "MNI Tag Point File"
_OUR_NOTE = "% The first volume is the fixed one."
_TOKEN = re.compile(r'"[^"\n]*"|[%#].*|;|[^\s";]+')


def _read(path: Path, text: str) -> Stored | None:
    if not text.lstrip().lower().startswith(_TITLE.lower()):
        return None
    head, body = re.split(r"(?im)^\s*points\s*=", "\n".join(text.splitlines()), maxsplit=1)
    (volumes,) = map(int, re.findall(r"(?im)^\s*volumes\s*=\s*([12])\b", head))
    rows = [
        [own for own in _TOKEN.findall(line) if own[0] not in "%#"] for line in body.split("\n")
    ]
    rows = [row for row in rows if row]
    if rows[-1].pop() != ";":
        raise EOFError(path)
    points, names = [], []
    for row in filter(None, rows):
        numbers = [float(token) for token in row if token[0] != '"']
        if len(numbers) not in (3 * volumes, 3 * volumes + 3):  # a weight and two ids may follow
            raise ValueError(row)
        points.append(numbers[: 3 * volumes])
        names.append(row[-1].strip('"') or None if row[-1][0] == '"' else None)
    labels = ("fixed", "moving") if _OUR_NOTE in head else ("volume 1", "volume 2")
    parts = np.reshape(points, (-1, volumes, 3)).swapaxes(0, 1)
    return Stored([Column(part, ("ras",), label) for part, label in zip(parts, labels)], names)


def _text(stored: Stored) -> str:
    points = np.hstack([padded(column.points, 3) for column in stored.columns]).tolist()
    lines = [_TITLE, f"Volumes = {len(stored.columns)};", *[_OUR_NOTE] * len(stored.columns[1:])]
    lines += ["", "Points ="]
    for (name, _), values in zip(stored.rows, points):
        label = " ".join(name.replace('"', "'").splitlines())
        lines.append(f' {" ".join(map(repr, values))} "{label}"')
    return "\n".join(lines) + ";\n"


MNI = Format("MNI tag", ".tag", "ras", _read, _text, images=(1, 2))
