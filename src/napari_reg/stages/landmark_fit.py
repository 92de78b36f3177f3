"""A transform from the landmarks alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

from napari_reg.geometry import Landmarks, Pair, matrices
from napari_reg.quality import target_registration_error
from napari_reg.stages.base import Progress, Stage, setting
from napari_reg.transforms import Model, Transform, fit_transform
from napari_reg.transforms.fitting import pose_model


class LandmarkFit(Stage):
    """Fits what the transform so far leaves between the fit pairs."""

    title: ClassVar[str] = "Landmark fit"
    method: Literal["landmarks"] = "landmarks"

    model: Literal[Model, "pose"] = setting(
        "thin-plate",
        "The kind of transform. 'pose' is a start for automatic stages: the most that the pairs "
        "allow, up to rigid between calibrated images and similarity otherwise.",
    )
    smoothing: float = setting(
        0.0, "At 0 a thin-plate spline passes through every pair; at 1 it is nearly affine.", ge=0
    )

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        landmarks = pair.landmarks or Landmarks.empty(pair.ndim)
        model = pose_model(landmarks, pair.is_calibrated) if self.model == "pose" else self.model
        # In fixed world, where a rigid fit is rigid whatever the units are.
        remaining = replace(
            landmarks, moving=start.inverse()(landmarks.moving), moving_unit=landmarks.fixed_unit
        )
        transform = start @ fit_transform(model, remaining, smoothing=self.smoothing)
        residual = target_registration_error(transform, landmarks).mean()
        yield Progress(1, 1, -float(residual / matrices.mean_scale(pair.header_matrix)), transform)
