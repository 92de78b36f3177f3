"""QuPath's GeoJSON. Only coordinates are touched, so all that describes an object survives."""

from __future__ import annotations

import itertools
import json
import re
from array import array
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.io.annotations.objects import (
    DECIMALS,
    DEPTHS,
    Annotations,
    Json,
    geometries,
    with_geometries,
    with_paths,
    without_collection,
)
from napari_reg.io.files import atomic, check_length, check_not_input, reading

_PACKED = (".geojson.gz", ".geojson.zip")
_STALE = ("isEllipse", "bbox")  # QuPath would draw an ellipse afresh within its bounds


def is_annotation_file(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return path.name.lower().endswith((".geojson", *_PACKED))
    with reading(path, "a JSON"), path.open("rb") as file:
        return bool(re.search(rb'"type"\s*:\s*"(Feature|(Multi)?Polygon)', file.read(4096)))


def read_annotations(path: str | Path) -> Annotations:
    """Read a FeatureCollection, a list of features, or one feature or geometry."""
    path = Path(path)
    packer = _Packer(path)
    with reading(path, "a GeoJSON"), without_collection():
        if path.name.lower().endswith(_PACKED):
            raise InputError(f"'{path}' is compressed; unpack it, or export with no compression.")
        check_length(path, 500, "export it in parts, or without measurements")
        try:
            whole = json.loads(path.read_text("utf-8-sig"), object_hook=packer.pack)
        except json.JSONDecodeError as error:
            raise InputError(
                f"'{path}' is cut short or not JSON, at line {error.lineno}; export it again."
            ) from error
        collection = None
        if isinstance(whole, dict) and "features" in whole:
            collection, whole = whole, whole.pop("features")
        elif isinstance(whole, dict) and whole["type"] == "Feature":
            collection = {"type": "FeatureCollection"}  # as a list of features is no GeoJSON
        features = whole if isinstance(whole, list) else [whole]
        owners = np.full(len(packer.ends), -1)
        for number, feature in enumerate(features):
            if feature["type"] not in ("Feature", "GeometryCollection", *DEPTHS):
                raise ValueError("not a feature")
            for geometry in geometries(feature):
                with_paths(geometry, partial(np.put, owners, v=number))
        if (owners < 0).any():
            raise InputError(f"'{path}' has a shape outside any object; export it from QuPath.")
    vertices = np.frombuffer(packer.values).reshape(-1, 2) - 0.5
    if not (np.abs(vertices) < 1e12).all():
        raise InputError(f"'{path}' has a position that is no number; export it again.")
    ends = np.array(packer.ends, int)
    return Annotations(features, vertices, ends, owners, collection, path.absolute())


class _Packer:
    """Takes in coordinates as they are parsed, as lists of them take ten times the room."""

    def __init__(self, path: Path) -> None:
        self.path, self.values, self.ends = path, array("d"), list[int]()

    def pack(self, node: Json) -> Json:
        kind = node.get("type")
        if not isinstance(kind, str):
            return node
        for key in _STALE:
            node.pop(key, None)
        if kind not in DEPTHS and "coordinates" not in node:
            return node
        try:
            return with_paths(node, partial(self._take, kind))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"Outline {len(self.ends) + 1} of '{self.path}' is no point, line or polygon of "
                "x, y positions; export the objects from QuPath again."
            ) from error

    def _take(self, kind: str, positions: list[Any]) -> int:
        positions, is_ring = [positions] if "Point" in kind else positions, "Polygon" in kind
        if is_ring and positions[0] != positions[-1]:
            positions.append(positions[0])
        if set(map(len, positions)) != {2} or len(positions) < 4 * is_ring:
            raise ValueError("not a path")
        self.values.extend(itertools.chain.from_iterable(positions))
        self.ends.append(len(self.values) // 2)
        return len(self.ends) - 1


def write_annotations(annotations: Annotations, path: str | Path) -> Path:
    """Write GeoJSON that QuPath imports: a collection, or a list if one was read."""
    from pydantic_core import to_json

    path = Path(path)
    if path.suffix.lower() not in (".geojson", ".json"):
        raise InputError(f"Outlines are not written as '{path.name}'; use .geojson.")
    check_not_input(path, annotations.path)
    stored = replace(annotations, vertices=(annotations.vertices + 0.5).round(DECIMALS))

    def fill(geometry: Json) -> Json:
        rows = 0 if geometry["type"].endswith("Point") else ...
        return with_paths(geometry, lambda number: stored.outline(number)[rows].tolist())

    before, after = b"[", b"]\n"
    if annotations.collection is not None:
        before, after = to_json(annotations.collection | {"features": []})[:-2], b"]}\n"
    with atomic(path) as draft, draft.open("wb") as file, without_collection():
        file.write(before)
        for number, feature in enumerate(annotations.features):
            file.write(b",\n" * bool(number) + to_json(with_geometries(feature, fill)))
        file.write(after)
    return path
