"""File > Open, keeping pixel size and orientation, and File > Open Sample."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from napari_reg import io
from napari_reg.plugin.layers.showing import LayerData, layer_data
from napari_reg.samples import SAMPLES


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    is_ours = not isinstance(path, list) and str(path).lower().endswith(io.IMAGE_SUFFIXES)
    return read if is_ours else None


def read(path: str | Path) -> list[LayerData]:
    return [layer_data(io.read_image(path))]


def sample_layers(key: str) -> list[LayerData]:
    sample = SAMPLES[key]()
    return [layer_data(sample.fixed, "fixed", sample), layer_data(sample.moving, "moving", sample)]


def shg_bf() -> list[LayerData]:
    return sample_layers("shg-bf")


def mri_us() -> list[LayerData]:
    return sample_layers("mri-us")
