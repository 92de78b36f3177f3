"""File > Open, keeping pixel size and orientation, and File > Open Sample."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.geometry import Image
from napari_reg.io.images import is_image
from napari_reg.plugin.layers.showing import LayerData, layer_data
from napari_reg.samples import SAMPLES


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read if not isinstance(path, list) and is_image(path) else None


def read(path: str | Path) -> list[LayerData]:
    image = io.read_image(path)
    if not image.is_label and _looks_like_labels(image):
        pixels = image.data if image.dtype.kind in "bui" else image.data.astype(np.int32)
        image = image.replace(data=pixels, is_label=True)
    return [layer_data(image)]


def _looks_like_labels(image: Image) -> bool:
    """Whole numbers in flat patches. As an image, they would gain new values when carried over."""
    if image.channels > 1 or not isinstance(image.data, np.ndarray):
        return False
    rows = image.data[:: 1 + image.grid.size // 2**22]
    marked = rows[..., 1:] != 0
    values = rows[..., 1:][marked]
    if not values.size or (values == rows[..., :-1][marked]).mean() < 0.5:
        return False
    is_named_so = re.search("label|seg|mask", image.name, re.IGNORECASE)
    is_whole = values.min() > 0 and (values % 1 == 0).all()
    return bool(is_whole and (is_named_so or len(np.unique(values)) <= 64))


def sample_layers(key: str) -> list[LayerData]:
    sample = SAMPLES[key]()
    return [layer_data(sample.fixed, "fixed", sample), layer_data(sample.moving, "moving", sample)]


def shg_bf() -> list[LayerData]:
    return sample_layers("shg-bf")


def mri_us() -> list[LayerData]:
    return sample_layers("mri-us")
