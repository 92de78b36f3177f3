"""What a result folder has of shapes: their table, the aligned shape and a picture."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.io import meshes, tables
from napari_reg.io.overlay import before_and_after, two_colours, write_picture
from napari_reg.io.result_folder import OVERLAY
from napari_reg.pointsets.shape import Shape, warp_shape
from napari_reg.pointsets.structures import COLUMNS
from napari_reg.transforms import Transform

_SIDE = 400  # pixels of a panel


def attachments(
    fixed: Shape, moving: Shape, transform: Transform, structures: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return each file's name and writer. Where both shapes lie on images, those are shown."""

    def draw(path: Path) -> None:
        some = moving.points[:: 1 + len(moving.points) // 50_000]
        before, after = some * moving.scale_to(fixed), transform.inverse()(some)
        planes = [(0, 1)] if fixed.ndim == 2 else [(0, 1), (0, 2), (1, 2)]
        rows = [[_panel(fixed.points, own, plane) for plane in planes] for own in (before, after)]
        write_picture(before_and_after(rows[0], rows[1]), path)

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


def _panel(fixed: np.ndarray, moving: np.ndarray, plane: tuple[int, int]) -> np.ndarray:
    from scipy import ndimage

    both = np.vstack([fixed, moving])
    middle, half = (both.min(axis=0) + both.max(axis=0)) / 2, 0.53 * np.ptp(both, axis=0).max()
    layers = []
    for points in (fixed, moving):
        across, down = ((points - middle) / half)[:, plane].T
        down = down if fixed.shape[1] == 2 else -down  # as in an image, or with z upwards
        counts = np.histogram2d(down, across, _SIDE, [(-1, 1)] * 2)[0]
        dots = ndimage.gaussian_filter(counts, 0.7)
        layers.append(255 * np.sqrt(dots / np.percentile(dots[counts > 0], 80)).clip(max=1))
    return two_colours(*layers).astype(np.uint8)
