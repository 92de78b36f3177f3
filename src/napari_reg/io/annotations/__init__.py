"""QuPath's annotations, cells and other objects."""

from napari_reg.io.annotations.carrying import carry_annotations, pixels_to_world
from napari_reg.io.annotations.geojson import (
    is_annotation_file,
    read_annotations,
    write_annotations,
)
from napari_reg.io.annotations.objects import Annotations

__all__ = [
    "Annotations",
    "carry_annotations",
    "is_annotation_file",
    "pixels_to_world",
    "read_annotations",
    "write_annotations",
]
