"""The points in QuPath's GeoJSON, in pixels from the corner of the first one."""

from __future__ import annotations

import json
import re
from pathlib import Path

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.io.annotations import read_annotations
from napari_reg.io.landmarks.stored import Column, Format, Stored


def _read(path: Path, text: str) -> Stored | None:
    if not re.match(r"\s*(\[\s*)?\{", text):
        return None
    objects, points, names = read_annotations(path), list[np.ndarray](), []
    for feature in objects.features:
        geometry = feature.get("geometry") or {}
        if geometry.get("type") in ("Point", "MultiPoint"):
            name = (feature.get("properties") or {}).get("name")
            paths = np.ravel(geometry["coordinates"]).tolist()
            points += map(objects.outline, paths)
            names += [str(name) if name and len(paths) == 1 else None] * len(paths)
    if not points:
        raise LandmarkError(
            f"'{path}' has no points; place some with QuPath's points tool, "
            "or carry its outlines with 'napari-reg apply' or read_annotations."
        )
    return Stored([Column(np.vstack(points), ("pixels",))], names)


def _text(stored: Stored) -> str:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [value + 0.5 for value in values]},
            "properties": {"objectType": "annotation", "name": name},
        }
        for name, values in stored.rows
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


QUPATH = Format("QuPath points", ".geojson", "pixels", _read, _text, ndims=(2,))
