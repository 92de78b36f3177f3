"""Deformable alignment of point clouds, surfaces and label maps."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any, ClassVar, Literal

import numpy as np

from napari_reg.geometry import Landmarks, Pair
from napari_reg.pointsets import refining
from napari_reg.pointsets.blend import Blend, Regulariser
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.labels import Use
from napari_reg.pointsets.pairing import as_shapes
from napari_reg.pointsets.search import search
from napari_reg.pointsets.shape import Shape
from napari_reg.pointsets.verdict import measured
from napari_reg.pointsets.working import Working
from napari_reg.stages.base import Progress, Stage, setting
from napari_reg.transforms import Affine, DisplacementField, Transform


class Shapes(Stage):
    """Blends affine clusters along the shape, then refines the map on all the points."""

    title: ClassVar[str] = "Shape alignment"
    method: Literal["shapes"] = "shapes"

    clusters: int = setting(
        20, "How many patches move by an affine of their own.", ge=1, le=64, tune=(2, 20)
    )
    regularisation: float = setting(
        0.02, "The regulariser's weight; higher is stiffer.", ge=0, le=100, tune=(0.001, 1.0)
    )
    regulariser: Regulariser = setting(
        "bending",
        "What is penalised: 'bending' differences between neighbouring patches, 'l2' any gradient, "
        "'total-variation' all but sharp slips, and 'smoothness' neighbours that move apart.",
    )
    rings: int = setting(2, "How many rigid rings make up each patch.", ge=1, le=10, tune=(1, 5))
    influence: float = setting(
        1.0, "How strongly the rings keep their shape.", ge=0, le=100, tune=(0.1, 10.0)
    )
    global_threshold: float = setting(
        0.1,
        "How far all patches may drift together before the overall pose is corrected.",
        unit="spacings",
        ge=0,
        le=100,
        tune=(0.01, 1.0),
    )
    steps: int = setting(
        20,
        "Steps of refinement on all the points, doubled for labelled ones; 0 leaves it out.",
        ge=0,
        le=500,
    )
    detail: float = setting(
        1.5, "The finest width of that refinement.", unit="spacings", ge=0.5, le=100
    )
    use: Use = setting(
        "auto", "What a label map gives: its structures' 'surfaces' or its cells' 'centres'."
    )

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        """In a recipe, both images are label maps."""
        fixed, moving = as_shapes(pair.fixed, pair.moving, self.use)
        is_header = isinstance(start, Affine) and np.array_equal(start.matrix, pair.header_matrix)
        yield from self.align(fixed, moving, pair.landmarks, None if is_header else start)

    def blend_on(self, sketch: Sketch) -> Blend:
        return Blend(sketch, **self.model_dump(exclude={"method", "steps", "detail", "use"}))

    def align(
        self, fixed: Shape, moving: Shape, landmarks: Landmarks | None, initial: Transform | None
    ) -> Generator[Progress, None, tuple[Transform, dict[str, Any]]]:
        """Yield the transform so far. Return the last, with the figures that the verdict needs."""
        working = Working.of(fixed, moving, landmarks or Landmarks.empty(fixed.ndim), initial)

        def progress(
            done: float, pose: np.ndarray, cost: float, *fields: DisplacementField
        ) -> Progress:
            whole = working.in_world(pose, fields).with_units(fixed.unit, moving.unit)
            return Progress(round(100 * done), 100, -cost, whole, stage=self, fraction=done)

        found = yield from search(
            working, self.blend_on, lambda share, pose, misfit: progress(share / 2, pose, misfit)
        )
        flow = refining.carried(working.fixed.sketch, found)
        count = self.steps * (2 if working.fixed.sketch.whole.is_labelled else 1)
        steps = refining.refined(flow, working, found.pose, self.detail, count)
        for step, distance in enumerate(steps, 1):
            yield progress(0.5 + 0.45 * step / count, found.pose, distance, *flow.fields)
        figures = measured(working, found, flow)
        distance = figures["mean_distance"] / working.moving.radius
        yield (last := progress(1, found.pose, distance, *flow.fields))
        return last.transform, figures
