"""Annotated objects: GeoJSON features, with all their vertices in one array."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]
# How many lists lie round each path. A point is a path of one vertex.
DEPTHS = {"Point": 0, "LineString": 0, "MultiPoint": 1, "MultiLineString": 1}
DEPTHS |= {"Polygon": 1, "MultiPolygon": 2}
_NESTED = ("geometry", "nucleusGeometry", "geometries", "properties", "childObjects")
DECIMALS = 2  # QuPath rounds to these on import, which must not make an outline cross itself


@dataclass(frozen=True, eq=False)
class Annotations:
    """GeoJSON `features` whose coordinates are the numbers of paths.

    `vertices` (N, 2) lists all paths in turn, as x, y in pixels from the first pixel's centre.
    `ends` says where each path stops, and `owners` which feature it belongs to. `collection` holds
    what lay round the features. `outside` and `partly_outside` number the features that do not lie
    on the image that they were carried to, `unreliable` those on tissue that does not match, and
    `mended` those that had come to cross themselves.
    """

    features: list[Json]
    vertices: np.ndarray
    ends: np.ndarray
    owners: np.ndarray
    collection: Json | None = None
    path: Path | None = None
    outside: tuple[int, ...] = ()
    partly_outside: tuple[int, ...] = ()
    unreliable: tuple[int, ...] = ()
    mended: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.features)

    def outline(self, number: int) -> np.ndarray:
        return self.vertices[self.ends[number - 1] if number else 0 : self.ends[number]]

    def name_of(self, number: int) -> str:
        match self.features[number].get("properties"):
            case {"name": name} if name:
                return str(name)
            case {"classification": {"name": kind}}:
                return f"{kind} no. {number + 1}"
        return f"no. {number + 1}"

    def colour_of(self, number: int) -> tuple[int, ...]:
        """Return an object's own colour, else its class's, else QuPath's red."""
        properties = self.features[number].get("properties") or {}
        for holder in (properties, properties.get("classification")):
            match holder:
                case {"color": [int(red), int(green), int(blue), *_]}:
                    return red % 256, green % 256, blue % 256
                case {"colorRGB": int(packed)}:
                    return tuple((packed % 2**24).to_bytes(3))
        return 255, 0, 0

    @property
    def summary(self) -> str:
        """What became of the objects, in words."""
        text = f"{len(self):,} object{'s' * (len(self) != 1)}"
        for numbers, what in (
            (self.outside, "outside the image"),
            (self.partly_outside, "partly outside"),
            (self.unreliable, "on unreliable tissue"),
            (self.mended, "mended where the outline crossed itself"),
        ):
            if numbers:
                names = ", ".join(self.name_of(number)[:40] for number in numbers[:5])
                text += f"; {len(numbers):,} {what} ({names}{', …' * (len(numbers) > 5)})"
        return text + ("" if self.outside or self.partly_outside else "; none outside the image")


def geometries(node: Any) -> Iterator[Json]:
    """Yield an object's own geometry, its nucleus's and its children's."""
    if isinstance(node, list):
        for each in node:
            yield from geometries(each)
    elif isinstance(node, dict) and "coordinates" in node and node.get("type") in DEPTHS:
        yield node
    elif isinstance(node, dict):
        for key in _NESTED:
            if key in node:
                yield from geometries(node[key])


def with_geometries(node: Any, change: Callable[[Json], Json]) -> Any:
    """Return a copy in which each of `geometries(node)` is changed."""
    if isinstance(node, list):
        return [with_geometries(each, change) for each in node]
    if not isinstance(node, dict):
        return node
    if "coordinates" in node and node.get("type") in DEPTHS:
        return change(node)
    return node | {k: with_geometries(node[k], change) for k in _NESTED if k in node}


def with_paths(geometry: Json, change: Callable[[Any], Any]) -> Json:
    def changed(own: Any, depth: int) -> Any:
        if depth or own == []:
            return [changed(each, depth - 1) for each in own]
        return change(own)

    coordinates = changed(geometry["coordinates"], DEPTHS[geometry["type"]])
    return geometry | {"coordinates": coordinates}


@contextmanager
def without_collection() -> Iterator[None]:
    """Millions of small lists, and no cycles: Python's collector would triple the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
