"""Files in and out. Other tools' conventions stop here, and libraries load when first used."""

from napari_reg.io.annotations import carry_annotations, read_annotations, write_annotations
from napari_reg.io.files import atomic, check_writable
from napari_reg.io.images import IMAGE_SUFFIXES, read_image, write_image
from napari_reg.io.landmarks import read_landmarks, read_points, write_landmarks, write_points
from napari_reg.io.native import grid_from_json, grid_to_json, transform_file
from napari_reg.io.transforms import (
    TRANSFORM_SUFFIXES,
    is_transform_file,
    read_transform,
    transform_readings,
    write_transform,
)
from napari_reg.io.transforms.itk_writing import write_itk_transform

__all__ = [
    "IMAGE_SUFFIXES",
    "TRANSFORM_SUFFIXES",
    "atomic",
    "carry_annotations",
    "check_writable",
    "grid_from_json",
    "grid_to_json",
    "is_transform_file",
    "read_annotations",
    "read_image",
    "read_landmarks",
    "read_points",
    "read_transform",
    "transform_file",
    "transform_readings",
    "write_annotations",
    "write_image",
    "write_itk_transform",
    "write_landmarks",
    "write_points",
    "write_transform",
]
