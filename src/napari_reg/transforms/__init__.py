"""Maps from fixed world to moving world, how to fit them, and how to pull images through them."""

from napari_reg.transforms.affine import Affine
from napari_reg.transforms.base import Chain, Inverse, Transform
from napari_reg.transforms.correction import local_correction
from napari_reg.transforms.field import DisplacementField, VelocityField
from napari_reg.transforms.fitting import LinearModel, Model, fit_transform
from napari_reg.transforms.resampling import resample
from napari_reg.transforms.spline import ThinPlateSpline
from napari_reg.transforms.spline_field import SplineField

__all__ = [
    "Affine",
    "Chain",
    "DisplacementField",
    "Inverse",
    "LinearModel",
    "Model",
    "SplineField",
    "ThinPlateSpline",
    "Transform",
    "VelocityField",
    "fit_transform",
    "local_correction",
    "resample",
]
