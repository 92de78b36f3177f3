"""Simulated pairs with a known answer. They need no network, no files and no torch."""

from collections.abc import Callable

from napari_reg.samples.base import Sample
from napari_reg.samples.mri_us import mri_us
from napari_reg.samples.shg_bf import shg_bf

__all__ = ["SAMPLES", "Sample", "mri_us", "shg_bf"]

SAMPLES: dict[str, Callable[..., Sample]] = {"shg-bf": shg_bf, "mri-us": mri_us}
