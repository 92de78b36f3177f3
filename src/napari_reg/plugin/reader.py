"""File > Open, keeping pixel size and orientation, and File > Open Sample."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.io.images import is_image, looks_like_labels
from napari_reg.plugin.layers.showing import LayerData, layer_data
from napari_reg.samples import SAMPLES


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read if not isinstance(path, list) and is_image(path) else None


def read(path: str | Path) -> list[LayerData]:
    image = io.read_image(path)
    if image.channels == 1 and not image.is_label and looks_like_labels(image):
        if not image.is_large:
            pixels = image.data if image.dtype.kind in "bui" else image.data.astype(np.int32)
            image = image.replace(data=pixels, is_label=True)
        elif image.dtype.kind in "bui":
            image = io.read_image(path, is_label=True)  # so that its pyramid is not averaged
    return [layer_data(image)]


def sample_layers(key: str) -> list[LayerData]:
    sample = SAMPLES[key]()
    return [layer_data(sample.fixed, "fixed", sample), layer_data(sample.moving, "moving", sample)]


def shg_bf() -> list[LayerData]:
    return sample_layers("shg-bf")


def mri_us() -> list[LayerData]:
    return sample_layers("mri-us")
