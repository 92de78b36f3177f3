"""An image as a napari layer."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Image, matrices
from napari_reg.geometry.facing import facing_index
from napari_reg.geometry.image import is_tensor, to_numpy
from napari_reg.geometry.lazy import LazyArray
from napari_reg.io.images import count_time_points
from napari_reg.io.images.pyramid_blocks import TILE
from napari_reg.samples import Sample
from napari_reg.workspace import Side
from napari_reg.workspace.views.picture import contrast_limits

ORIGIN = "napari_reg"
UPWARD = "I to S"
LayerData = tuple[Any, dict[str, Any], str]


@dataclass(frozen=True, eq=False, repr=False)
class Origin:
    """Kept in a layer's metadata: the image that `data` shows, and how it was turned to face us.

    `reindex` takes the image's array index to the layer's, and `to_world` napari's world to the
    image's. A sample's layers know their `side`.
    """

    image: Image
    data: Any
    reindex: np.ndarray
    to_world: np.ndarray
    side: Side | None = None
    sample: Sample | None = None

    @cached_property
    def is_series(self) -> bool:
        """Whether the image's file has further time points."""
        try:
            return bool(self.image.path and count_time_points(self.image.path) > 1)
        except InputError:
            return False


def named_apart(data: LayerData, layers: Container[str]) -> LayerData:
    """Add the file's folder to a name that is taken."""
    pixels, settings, kind = data
    origin, name = settings.get("metadata", {}).get(ORIGIN), settings.get("name")
    if name and name in layers and origin and origin.image.path:
        settings = settings | {"name": f"{name} ({origin.image.path.parent.name})"}
    return pixels, settings, kind


def reorderable(data: Any) -> Any:
    """Return an array whose axes numpy can move and stack, without reading a lazy one."""
    if not isinstance(data, LazyArray):
        return to_numpy(data) if is_tensor(data) else data
    import dask.array

    chunks = (*TILE[data.space], 1)[: data.ndim]
    meta = np.empty((0,) * data.ndim, data.dtype)
    return dask.array.from_array(data, chunks, name=False, fancy=False, meta=meta)


def turned(data: Any, reindex: np.ndarray) -> Any:
    """Return a view of `data` with its first axes swapped and flipped as the matrix says."""
    order, signs = np.abs(reindex[:-1, :-1]).argmax(axis=1), reindex[:-1, :-1].sum(1).astype(int)
    if (order == range(len(order))).all() and (signs > 0).all():
        return data
    data = reorderable(data).transpose(*order, *range(len(order), data.ndim))
    return data[tuple(slice(None, None, sign) for sign in signs)]


def layer_data(image: Image, side: Side | None = None, sample: Sample | None = None) -> LayerData:
    """Return `image` as layer data, with its pixel size, and with no pixel copied or resampled.

    napari cuts an oblique volume in the wrong place, so it is shown along its own axes, about its
    true centre.
    """
    grid, ndim = image.grid, image.ndim
    reindex = facing_index(grid)
    order = np.abs(reindex[:-1, :-1]).argmax(axis=1)
    shape, scale = np.array(grid.shape)[order], grid.spacing[order]
    is_medical = grid.frame == "ras"
    centre = grid.centre[::-1] * ((1, -1, -1)[-ndim:] if is_medical else 1)
    translate = centre - scale * (shape - 1) / 2
    to_napari = matrices.homogeneous(np.diag(scale), translate) @ reindex

    has_channels = len(image.data.shape) > ndim and not image.is_rgb
    levels = [turned(data, reindex) for data in (image.data, *image.levels)]
    if has_channels:
        levels = [np.moveaxis(reorderable(data), -1, 0) for data in levels]
    origin = Origin(image, levels[0], reindex, grid.affine @ np.linalg.inv(to_napari), side, sample)
    axes = [UPWARD, "A to P", "R to L"] if is_medical and ndim == 3 else ["z", "y", "x"][-ndim:]
    unit = "pixel" if grid.unit == "px" else grid.unit
    settings: dict[str, Any] = {
        "name": image.name or None,
        "scale": [1.0] * has_channels + scale.tolist(),
        "translate": [0.0] * has_channels + translate.round(9).tolist(),
        "units": ["pixel"] * has_channels + [unit] * ndim,
        "axis_labels": ["channel"] * has_channels + axes,
        "multiscale": len(levels) > 1,
        "metadata": {ORIGIN: origin},
    }
    if not image.is_label:
        settings |= {"rgb": image.is_rgb, "contrast_limits": contrast_limits(image)}
    return levels if image.levels else levels[0], settings, "labels" if image.is_label else "image"
