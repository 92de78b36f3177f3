"""Point and landmark files."""

from napari_reg.io.landmarks.formats import LANDMARK_SUFFIXES, POINT_FORMATS
from napari_reg.io.landmarks.loading import (
    OneImageFile,
    PointFile,
    read_landmarks,
    read_point_file,
    read_points,
)
from napari_reg.io.landmarks.readings import AmbiguousFile
from napari_reg.io.landmarks.saving import write_landmarks, write_points

__all__ = [
    "LANDMARK_SUFFIXES",
    "POINT_FORMATS",
    "AmbiguousFile",
    "OneImageFile",
    "PointFile",
    "read_landmarks",
    "read_point_file",
    "read_points",
    "write_landmarks",
    "write_points",
]
