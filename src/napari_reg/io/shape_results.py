"""What a result folder has of shapes: their table, the aligned shape and a picture."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from napari_reg.io import meshes, tables
from napari_reg.io.result_folder import OVERLAY
from napari_reg.io.shape_overlay import write_shape_overlay
from napari_reg.pointsets.shape import Shape, warp_shape
from napari_reg.pointsets.structures import COLUMNS
from napari_reg.transforms import Transform


def attachments(
    fixed: Shape, moving: Shape, transform: Transform, structures: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return each file's name and writer. Where both shapes lie on images, those are shown."""

    def draw(path: Path) -> None:
        some = moving.points[:: 1 + len(moving.points) // 50_000]
        before = some * moving.scale_to(fixed)
        write_shape_overlay(fixed.points, before, transform.inverse()(some), path)

    def write(path: Path) -> None:
        meshes.write_shape(warp_shape(moving, transform), path)

    files: dict[str, Any] = {
        "structures": ("structures.csv", partial(_write_structures, structures))
    }
    if not (fixed.image and moving.image):
        files |= {"warped": ("warped" + _suffix(fixed, moving), write), "overlay": (OVERLAY, draw)}
    return files


def _write_structures(rows: list[dict[str, Any]], path: Path) -> None:
    tables.write_table(path, COLUMNS, [list(row.values()) for row in rows])


def _suffix(fixed: Shape, moving: Shape) -> str:
    """Return the moving file's suffix, if that format can hold its shape among the fixed points."""
    own = moving.path.suffix.lower() if moving.path else ""
    if moving.ndim == 2 or moving.faces is None:
        usable, safe = own == ".ply" and moving.ndim == 3, ".csv"
    else:
        own, usable, safe = own if own in meshes.MESH_SUFFIXES else ".ply", True, ".obj"
    return own if usable and meshes.keeps_detail(own, fixed.points) else safe
