"""Align two point clouds, surfaces or label maps, judge it, and return a Result."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_reg import inputs
from napari_reg.errors import InputError, LandmarkError
from napari_reg.geometry import Image, Landmarks, Pair, matrices
from napari_reg.io.shape_results import attachments
from napari_reg.pointsets import structures
from napari_reg.pointsets.pairing import as_shapes
from napari_reg.pointsets.shape import Shape
from napari_reg.pointsets.verdict import judge
from napari_reg.quality import Verdict, folded_share
from napari_reg.quality.verdict import checked
from napari_reg.registration import finished
from napari_reg.result import Result
from napari_reg.stages import Progress, Shapes, Stage
from napari_reg.transforms import Transform


def register_points(
    fixed: Any,
    moving: Any,
    recipe: str | Shapes | Sequence[Stage] | None = None,
    *,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Result:
    """Return the map from the `fixed` shape to the `moving` one, found from any pose.

    `register_points_steps` describes the arguments. A poor alignment shows in `Result.status`.
    """
    return finished(register_points_steps(fixed, moving, recipe, **options), on_progress)


def register_points_steps(
    fixed: Any,
    moving: Any,
    recipe: str | Shapes | Sequence[Stage] | None = None,
    *,
    landmarks: Landmarks | None = None,
    initial: Transform | None = None,
    **settings: Any,
) -> Generator[Progress, None, Result]:
    """Yield the progress of an alignment of shapes, and return its Result. Close it to cancel.

    fixed, moving: points (N, ndim), a Shape, or an Image that is a label map.
    recipe, settings: a `Shapes` stage or a recipe of one, and settings of it to change.
    landmarks: "fit" pairs give the start and pull; "check" pairs measure TRE.
    initial: the transform to start from, instead of searching.
    """
    began, stage = time.perf_counter(), stage_of(recipe, **settings)
    fixed, moving = as_shapes(fixed, moving, stage.use)
    # Stand-ins with no pixels, for what images and shapes have in common.
    own, other = (Image(np.broadcast_to(0, s.grid.shape), s.grid) for s in (fixed, moving))
    pair = Pair(own, other)
    landmarks = inputs.usable_landmarks(_in_stated_units(landmarks, fixed, moving), pair)
    if initial is not None:
        initial = _usable_start(initial, pair, fixed, moving)

    transform, figures = yield from stage.align(fixed, moving, landmarks.having("fit"), initial)
    if initial is not None:
        figures["folded_share"] = max(figures["folded_share"], folded_share(initial, fixed.grid))
    figures["structures"] = structures.structure_table(fixed, moving, transform, figures["filled"])
    figures["unshared_labels"] = structures.unshared_labels(fixed, moving)
    verdict = judge(figures, moving.unit, pair.is_calibrated)
    has_images = fixed.image and moving.image
    return Result(
        transform=transform,
        **_checked(verdict, pair, transform, landmarks.having("check"))._asdict(),
        fixed_grid=fixed.grid,
        moving_grid=moving.grid,
        preset="shapes",
        recipe=(stage,),
        seconds=time.perf_counter() - began,
        landmarks=_in_stated_units(landmarks, fixed, moving) or None,
        fixed=fixed.image if has_images else None,
        moving=moving.image if has_images else None,
        names={"fixed": _file_name(fixed), "moving": _file_name(moving)},
        attachments=attachments(fixed, moving, transform, figures["structures"]),
    )


def is_for_shapes(recipe: Sequence[Any]) -> bool:
    return len(recipe) == 1 and isinstance(recipe[0], Shapes)


def stage_of(recipe: str | Stage | Sequence[Any] | None, **settings: Any) -> Shapes:
    recipe = Shapes() if recipe in (None, "auto", "shapes") else recipe
    listed: Sequence[Any] = recipe if isinstance(recipe, list | tuple) else [recipe]
    if not is_for_shapes(listed):
        raise InputError(
            "Give the preset 'shapes', or a recipe of that one stage; any other is for images."
        )
    return Shapes(**listed[0].model_dump() | settings)


def _file_name(shape: Shape) -> str:
    return shape.path.name if shape.path else shape.name


def _in_stated_units(landmarks: Any, fixed: Shape, moving: Shape) -> Any:
    """A shape with no image has no pixels, and one with no unit takes landmarks as they are."""
    if landmarks is None:
        return None
    if not isinstance(landmarks, Landmarks):
        raise LandmarkError("The landmarks are not pairs; use read_landmarks(path) or Landmarks().")
    sides = {"fixed_unit": fixed, "moving_unit": moving}
    bare = [name for name, shape in sides.items() if not shape.image and shape.unit in (None, "px")]
    unstated: dict[str, Any] = dict.fromkeys(bare)
    return replace(landmarks, **unstated)


def _usable_start(initial: Any, pair: Pair, fixed: Shape, moving: Shape) -> Transform:
    if isinstance(initial, Transform):  # a shape with no unit suits a transform in any
        initial = initial.with_units(
            fixed.unit and initial.fixed_unit, moving.unit and initial.moving_unit
        )
    return inputs.start(pair, initial)


def _checked(verdict: Verdict, pair: Pair, transform: Transform, checks: Landmarks) -> Verdict:
    tolerance = verdict.figures["tolerance"] / matrices.mean_scale(pair.header_matrix)
    as_images = verdict._replace(figures={"tolerance": tolerance, "scale": 1})
    status, reason, figures = checked(as_images, pair, transform, checks)
    return Verdict(status, reason, figures | verdict.figures)
