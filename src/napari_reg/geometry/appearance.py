"""What kind of pair this is, judged from its pixels and sizes alone."""

from __future__ import annotations

from typing import Literal

import numpy as np

from napari_reg.geometry import units
from napari_reg.geometry.image import Image
from napari_reg.geometry.pair import Pair
from napari_reg.geometry.preparation import Preparation

Kind = Literal["microscopy", "two stains", "ultrasound", "ct", "scans"]

# An intra-operative sweep is smaller than this, and any adult brain larger.
_MAX_FAN_MM3 = 800_000


def kind_of(pair: Pair) -> Kind:
    images = pair.fixed, pair.moving
    if pair.ndim == 2 and not all(image.grid.frame == "ras" for image in images):
        return "two stains" if all(image.is_bright_field for image in images) else "microscopy"
    if all(map(is_ct, images)):
        return "ct"
    return "ultrasound" if any(map(is_ultrasound, images)) else "scans"


def preparation_for(pair: Pair) -> Preparation:
    """Return the preparation under which the two images are most alike."""
    kind = kind_of(pair)
    if kind in ("microscopy", "two stains"):
        return Preparation("stains" if kind == "microscopy" else "density")
    return Preparation("echo", ignore_padding=True) if kind == "ultrasound" else Preparation()


def is_ct(image: Image) -> bool:
    """Whether the image has air, at -1000 Hounsfield units, and soft tissue, near 0."""
    values = image.preview
    return bool((values < -800).mean() > 0.02 and (np.abs(values) < 200).mean() > 0.05)


def is_ultrasound(image: Image) -> bool:
    """Whether the volume is a small fan of mostly dark echoes, with padding around it."""
    values = image.preview[..., 0]
    inside = values > values.min() if np.isfinite(values).all() else np.isfinite(values)
    millimetres = units.conversion(image.grid.unit, "mm")
    if image.ndim != 3 or millimetres is None or not 0.02 < inside.mean() < 0.9:
        return False
    volume = np.prod(image.grid.extent * millimetres) * inside.mean()
    low, middle, high = np.percentile(values[inside], (1, 50, 99))
    return bool(volume < _MAX_FAN_MM3 and middle < (low + high) / 2)
