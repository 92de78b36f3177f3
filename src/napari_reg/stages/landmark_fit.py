"""A transform from the landmarks alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from napari_reg.geometry import Landmarks, Pair, matrices
from napari_reg.stages.base import Progress, Stage, setting
from napari_reg.transforms import Model, Transform, fit_transform
from napari_reg.transforms.fitting import pairs_needed, spanned_dimensions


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
        model = _pose_model(pair, landmarks) if self.model == "pose" else self.model
        # In fixed world, where a rigid fit is rigid whatever the units are.
        remaining = replace(
            landmarks, moving=start.inverse()(landmarks.moving), moving_unit=landmarks.fixed_unit
        )
        transform = start @ fit_transform(model, remaining, smoothing=self.smoothing)
        residual = np.linalg.norm(transform(landmarks.fixed) - landmarks.moving, axis=1).mean()
        yield Progress(1, 1, -float(residual / matrices.mean_scale(pair.header_matrix)), transform)


def _pose_model(pair: Pair, landmarks: Landmarks) -> Model:
    model: Model = "rigid" if pair.is_calibrated else "similarity"
    spanned = len(landmarks) and min(map(spanned_dimensions, (landmarks.fixed, landmarks.moving)))
    return model if spanned >= pairs_needed(model, pair.ndim) - 1 else "translation"
