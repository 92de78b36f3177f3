"""Meshes and point clouds. Their coordinates are taken as they are stored, with no unit."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.io.files import atomic, captured_log, reading
from napari_reg.io.landmarks import LANDMARK_SUFFIXES, read_points, write_points
from napari_reg.pointsets.shape import Shape

MESH_SUFFIXES = (".ply", ".obj", ".off", ".stl")
SHAPE_SUFFIXES = (*MESH_SUFFIXES, *LANDMARK_SUFFIXES)
_MAX_BYTES = 500_000_000


def is_shape_file(path: str | Path) -> bool:
    return Path(path).name.lower().endswith(SHAPE_SUFFIXES)


def read_shape(path: str | Path, *, format: str | None = None) -> Shape:
    """Read a PLY, OBJ, OFF or STL file, or a table of points as `read_points` does."""
    path = Path(path)
    if not is_shape_file(path):
        raise InputError(f"'{path}' is not a shape; choose a PLY, OBJ, OFF, STL or CSV file.")
    if path.suffix.lower() not in MESH_SUFFIXES:
        return Shape(read_points(path, format=format), name=path.stem, path=path)
    import trimesh

    kind = path.suffix.lower()[1:]
    with reading(path, f"a whole {kind.upper()}"), captured_log("trimesh"):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(
                f"'{path}' is over the limit of {_MAX_BYTES // 10**6} MB; thin it out."
            )
        # From a stream and with no materials, so that no other file is opened.
        with path.open("rb") as file:
            options: dict[str, Any] = {
                "process": False,
                "maintain_order": True,
                "skip_materials": True,
            }
            parts = trimesh.load_scene(file, kind, resolver={}, **options).geometry.values()
        points, faces = list[np.ndarray](), []
        for part in parts:
            own = np.reshape(getattr(part, "faces", ()), (-1, 3)).astype(np.int64)
            # The groups of an OBJ file each list all of its vertices.
            if not (points and np.array_equal(points[-1], part.vertices)):
                points.append(np.asarray(part.vertices))
            faces.append(own + sum(map(len, points[:-1])))
        if sum(map(len, faces)) < _promised_faces(path):
            raise ValueError("faces are missing")
        return Shape(np.vstack(points), np.vstack(faces), name=path.stem, path=path)


def _promised_faces(path: Path) -> int:
    """Return the count in an OFF or PLY header, as trimesh reads a cut text file without a word."""
    with path.open("rb") as file:
        header = re.sub(rb"#.*", b"", file.read(10_000))
    found = re.search(rb"\A\W*\w*OFF\s+\d+\s+(\d+)|^element face (\d+)", header, re.MULTILINE)
    return int(found[1] or found[2]) if found else 0


def write_shape(shape: Shape, path: str | Path) -> Path:
    """Write a shape in the format that the suffix names. A table of points keeps no faces."""
    path = Path(path)
    kind = path.suffix.lower()
    if kind not in MESH_SUFFIXES:
        return write_points(shape.points, path)
    if shape.ndim == 2 or (shape.faces is None and kind != ".ply"):
        raise InputError(f"A {kind} file cannot hold these points; write them as .csv.")
    import trimesh

    made: Any
    if shape.faces is None:
        made = trimesh.PointCloud(shape.points)
    else:
        made = trimesh.Trimesh(shape.points, shape.faces, process=False)
    with atomic(path) as draft:
        made.export(draft, kind[1:])
    return path
