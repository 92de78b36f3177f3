"""From what users give to two shapes of one kind."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Image, matrices
from napari_reg.geometry.image import to_numpy
from napari_reg.pointsets.labels import Use, shape_of_labels
from napari_reg.pointsets.shape import Shape


def as_shapes(fixed: Any, moving: Any, use: Use) -> tuple[Shape, Shape]:
    """Two label maps give the same kind of shape, whichever the fixed one suggests."""
    shapes = []
    for side, given in ("fixed", fixed), ("moving", moving):
        if isinstance(given, Image):
            shape = shape_of_labels(given.replace(is_label=True), use)
            use = "centres" if shape.labels is None else "surfaces"
        elif isinstance(given, Shape):
            shape = given
        else:
            try:
                shape = Shape(to_numpy(given) if matrices.is_tensor(given) else given)
            except InputError as error:
                raise InputError(str(error).replace("A shape", f"The {side} shape", 1)) from None
        shapes.append(shape)
    own, other = shapes
    return (own, other) if own.ndim == other.ndim else _flattened(own, other)


def _flattened(fixed: Shape, moving: Shape) -> tuple[Shape, Shape]:
    """Programs for 3D, such as CellProfiler, give the points of a flat image one z."""
    solid = fixed if fixed.ndim == 3 else moving
    if solid.image or np.ptp(solid.points[:, 2]):
        raise InputError(
            f"The fixed shape is {fixed.ndim}D but the moving one {moving.ndim}D; "
            "choose two of one kind."
        )
    flat = replace(solid, points=solid.points[:, :2])
    return (flat, moving) if solid is fixed else (fixed, flat)
