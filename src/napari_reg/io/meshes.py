"""Meshes and point clouds. Coordinates are taken as stored; only a table can state a unit."""

from __future__ import annotations

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.io.files import atomic, captured_log, check_length, reading
from napari_reg.io.landmarks import LANDMARK_SUFFIXES, coordinates, read_point_file, write_points
from napari_reg.pointsets.shape import Shape

MESH_SUFFIXES = (".ply", ".obj", ".off", ".stl")
SHAPE_SUFFIXES = (*MESH_SUFFIXES, *LANDMARK_SUFFIXES)
_SINGLE_PRECISION = (".ply", ".stl")


def is_shape_file(path: str | Path) -> bool:
    return Path(path).name.lower().endswith(SHAPE_SUFFIXES)


def read_shape(path: str | Path, *, format: str | None = None) -> Shape:
    """Read a PLY, OBJ, OFF or STL file, or a table of points as `read_points` does."""
    path = Path(path)
    if not is_shape_file(path):
        raise InputError(f"'{path}' is not a shape; choose a PLY, OBJ, OFF, STL or CSV file.")
    if path.suffix.lower() not in MESH_SUFFIXES:
        table = read_point_file(path, format=format)
        shape = Shape(table.points, name=path.stem, path=path, table=table)
        unit = coordinates.unit_of(table.system, shape.ndim)
        return shape if unit == "px" else replace(shape, unit=unit)
    import trimesh

    kind = path.suffix.lower()[1:]
    with reading(path, f"a whole {kind.upper()}"), captured_log("trimesh"):
        check_length(path, 500, "thin it out")
        # From a stream and with no materials, so that no other file is opened.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of textures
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
        shape = Shape(np.vstack(points), np.vstack(faces), name=path.stem, path=path)
        if sum(map(len, faces)) < _promised_faces(path) or (kind == "obj" and _is_cut(shape, path)):
            raise ValueError("faces are missing")
        return shape


def _is_cut(shape: Shape, path: Path) -> bool:
    """An OBJ file states no counts, but a cut one ends within a line and leaves vertices bare."""
    with path.open("rb") as file:
        file.seek(-1, 2)
        is_ended = file.read() in b"\r\n"
    faces = shape.faces
    return not is_ended and faces is not None and len(np.unique(faces)) < len(shape.points)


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
        grid = shape.grid if shape.unit in ("um", "mm") and not shape.image else None
        is_kept = shape.table and len(shape.table.points) == len(shape.points)
        # In the shape's own unit, whichever the table had.
        like = shape.table._replace(system="world") if is_kept else None
        return write_points(shape.points, path, grid, like=like)
    if shape.ndim == 2 or (shape.faces is None and kind != ".ply"):
        raise InputError(f"A {kind} file cannot hold these points; write them as .csv.")
    if not keeps_detail(kind, shape.points):
        raise InputError(
            f"A {kind} file would round points this far from the origin; write .obj or .csv."
        )
    import trimesh

    # Text formats have a fixed number of decimals, which must suit even a cell in metres.
    digits = max(8, 8 - int(np.log10(np.ptp(shape.points, axis=0).max())))
    made: Any
    if shape.faces is None:
        made = trimesh.PointCloud(shape.points)
    else:
        made = trimesh.Trimesh(shape.points, shape.faces, process=False)
    with atomic(path) as draft:
        made.export(draft, kind[1:], **({} if kind in _SINGLE_PRECISION else {"digits": digits}))
    return path


def keeps_detail(suffix: str, points: np.ndarray) -> bool:
    rounding = np.abs(points).max() * np.finfo(np.float32).eps
    return suffix not in _SINGLE_PRECISION or bool(rounding < 1e-3 * np.ptp(points, axis=0).max())
