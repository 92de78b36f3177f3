"""The shapes in a label map: its structures' surfaces, or its cells' centres."""

from __future__ import annotations

from typing import Literal

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Image
from napari_reg.geometry.image import to_numpy
from napari_reg.pointsets.cloud import sums_by
from napari_reg.pointsets.shape import MAX_POINTS, MIN_POINTS, Shape

Use = Literal["auto", "surfaces", "centres"]

_MAX_PIXELS = 300_000_000
_MANY, _ALIKE = 30, 6
_CUTS = slice(None, -1), slice(1, None)


def shape_of_labels(image: Image, use: Use = "auto") -> Shape:
    """Return labelled surfaces, or else centres, which have no labels as cells are numbered freely.

    "auto" takes many objects of like size for cells. A plain mask's objects are its pieces.
    """
    labels = label_array(image)
    if use == "surfaces" or (index := _centres(labels, must_be_cells=use == "auto")) is None:
        index, values = _boundaries(labels)
    else:
        values = None
    if len(index) < MIN_POINTS:
        kind = "too few objects to match by their centres" if values is None else "no outline"
        raise InputError(f"{_title(image)} has {kind}; check its labels and the setting 'use'.")
    points = image.grid.index_to_world(index)
    return Shape(points, labels=values, image=image, name=image.name, path=image.path)


def label_array(image: Image) -> np.ndarray:
    what = _title(image)
    if image.grid.size > _MAX_PIXELS:
        raise InputError(f"{what} has over {_MAX_PIXELS:,} pixels; downsample or crop it.")
    labels = to_numpy(image.data)
    if image.channels > 1 or (labels.dtype.kind == "f" and (labels != labels.round()).any()):
        raise InputError(f"{what} is not a label map; give one channel of whole numbers.")
    if not labels.any():
        raise InputError(f"{what} has no labels; paint or segment some first.")
    labels = labels.reshape(image.grid.shape)
    return labels if labels.dtype.kind in "iu" else labels.astype(np.int32)


def _title(image: Image) -> str:
    return f"'{image.name}'" if image.name else "The image"


def _centres(labels: np.ndarray, must_be_cells: bool) -> np.ndarray | None:
    from scipy import ndimage

    inside = labels != 0
    if np.ptp(labels[inside]) == 0:
        labels = ndimage.label(inside)[0]
    _, objects, sizes = np.unique(labels[inside], return_inverse=True, return_counts=True)
    are_cells = len(sizes) >= _MANY and sizes.max() < _ALIKE * np.percentile(sizes, 90)
    # The sizes of a brain's structures, unlike those of cells, span orders of magnitude.
    are_cells &= sizes.mean() < 2 * np.median(sizes)
    if must_be_cells and not are_cells:
        return None
    return sums_by(objects, np.argwhere(inside), len(sizes)) / sizes[:, None]


def _boundaries(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the middle of each pixel side that bounds a label, once for each label that it does.

    Where a structure runs out of the image it is cut off, not bounded.
    """
    places: list[np.ndarray] = []
    values: list[np.ndarray] = []
    for axis, half in enumerate(np.eye(labels.ndim) / 2):
        before, after = (np.moveaxis(np.moveaxis(labels, axis, 0)[cut], 0, axis) for cut in _CUTS)
        differs = before != after
        for side in (before, after):
            bounds = differs & (side != 0)
            if sum(map(len, values)) + np.count_nonzero(bounds) > MAX_POINTS:
                raise InputError(
                    f"The labels have over {MAX_POINTS:,} surface points; downsample them, "
                    "or check that the image is a label map."
                )
            places.append(np.argwhere(bounds) + half)
            values.append(side[bounds])
    return np.vstack(places), np.concatenate(values)
