"""Align images from different instruments. Start with `read_image` and `register`."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `--help` and napari's plugin discovery stay instant.
_PUBLIC = {
    "batch": "Batch export_curvealign export_series register_batch register_series",
    "errors": "InputError LandmarkError RegistrationError",
    "evaluation": "evaluate evaluate_learn2reg evaluate_pairs rank save_report write_submission",
    "geometry": "Grid Image Landmarks Pair",
    "geometry.tiling": "tiles_on",
    "io": "carry_annotations read_annotations read_image read_landmarks read_points read_transform "
    "transform_readings write_annotations write_image write_landmarks write_points write_transform",
    "io.meshes": "read_shape write_shape",
    "io.pair_list": "ListedPair",
    "pointsets.shape": "Shape warp_shape",
    "presets": "PRESETS",
    "recipes": "read_recipe",
    "registration": "register register_steps",
    "result": "Result load_result",
    "shapes": "register_points register_points_steps",
    "stages": "Progress Stage",
    "synthesis": "synthesise",
    "transforms": "Affine Chain DisplacementField ThinPlateSpline Transform VelocityField resample",
    "tuning": "Example tune",
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
