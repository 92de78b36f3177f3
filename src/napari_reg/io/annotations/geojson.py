"""QuPath's GeoJSON. Only coordinates are touched, so all that describes an object survives."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.io.annotations.objects import (
    DECIMALS,
    DEPTHS,
    Annotations,
    Json,
    fresh,
    with_geometries,
    with_paths,
    without_collection,
)
from napari_reg.io.files import atomic, reading

MAX_ANNOTATION_BYTES = 500_000_000


def is_annotation_file(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return path.suffix.lower() == ".geojson"
    with reading(path, "a JSON"), path.open("rb") as file:
        return bool(re.search(rb'"type"\s*:\s*"Feature', file.read(4096)))


def read_annotations(path: str | Path) -> Annotations:
    """Read a FeatureCollection, a list of features, or one feature or geometry."""
    from pydantic_core import from_json

    path, paths, owners = Path(path), list[list[Any]](), list[int]()
    with reading(path, "a GeoJSON"), without_collection():
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise InputError(
                f"'{path}' is over the limit of {MAX_ANNOTATION_BYTES // 10**6} MB for "
                "annotations; export it in parts, or without measurements."
            )
        whole = from_json(path.read_text("utf-8-sig"), cache_strings="keys")
        collection = None
        if isinstance(whole, dict) and "features" in whole:
            collection, whole = fresh(whole), whole["features"]
            del collection["features"]

        def number(geometry: Json) -> Json:
            kind = geometry["type"]

            def take(own: list[Any]) -> int:
                own = [own] if kind.endswith("Point") else own
                if kind.endswith("Polygon") and own[0] != own[-1]:
                    own = [*own, own[0]]
                if len(own) < (4 if kind.endswith("Polygon") else 1):
                    raise ValueError("too few vertices")
                paths.append(own)
                return len(paths) - 1

            return with_paths(geometry, take)

        features = []
        for feature in whole if isinstance(whole, list) else [whole]:
            if feature["type"] not in ("Feature", "GeometryCollection", *DEPTHS):
                raise ValueError("not a feature")
            features.append(with_geometries(feature, number))
            owners += [len(features) - 1] * (len(paths) - len(owners))
        if set(map(len, itertools.chain.from_iterable(paths))) - {2}:
            raise InputError(f"'{path}' has positions that are not x, y; export it from QuPath.")
        flat = itertools.chain.from_iterable(itertools.chain.from_iterable(paths))
        vertices = np.fromiter(flat, float).reshape(-1, 2) - 0.5
        if not (np.abs(vertices) < 1e12).all():
            raise ValueError("not a position")
        ends = np.cumsum(list(map(len, paths)), dtype=int)
        del whole, paths[:]  # before the collector wakes
    return Annotations(features, vertices, ends, np.array(owners, int), collection, path.absolute())


def write_annotations(annotations: Annotations, path: str | Path) -> Path:
    """Write GeoJSON that QuPath imports: a collection, or a list if one was read."""
    from pydantic_core import to_json

    path, source = Path(path), annotations.path
    if source and path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"'{path}' is the file that these objects came from; choose another name.")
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
