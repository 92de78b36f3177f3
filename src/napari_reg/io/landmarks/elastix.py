"""elastix's point sets: `index` (the default) or `point`, a count, and a row for each point."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.io.landmarks.stored import Column, Format, Stored

_HEADER = re.compile(r"\s*(?:(index|point)\s+)?(\d+)[ \t]*(?:[\r\n]|$)", re.IGNORECASE)


def _read(path: Path, text: str) -> Stored | None:
    if not (header := _HEADER.match(text)):
        return None
    rows = [line.split() for line in text[header.end() :].splitlines() if line.strip()]
    if len(rows) != int(header[2]):
        raise LandmarkError(
            f"'{path}' announces {header[2]} points but has {len(rows)}; correct its count."
        )
    points = np.array(rows, float) if rows else np.empty((0, 3))
    return Stored([Column(points, ("lps" if (header[1] or "").lower() == "point" else "pixels",))])


def _text(stored: Stored) -> str:
    rows = [" ".join(map(repr, values)) for _, values in stored.rows]
    return "\n".join(["point", str(len(rows)), *rows, ""])


ELASTIX = Format("elastix", ".txt", "lps", _read, _text)
