"""Run a recipe on a pair, judge it, and return a Result."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_reg.deferred import torch
from napari_reg.errors import InputError, LandmarkError
from napari_reg.geometry import Image, Landmarks, Pair
from napari_reg.presets import recipe_for
from napari_reg.quality import Evidence, judge
from napari_reg.result import Result
from napari_reg.stages import LandmarkFit, Progress, Stage
from napari_reg.transforms import Affine, Transform, resample


def register(
    fixed: Image,
    moving: Image | Sequence[Image],
    preset: str | Sequence[Stage] = "auto",
    *,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Result:
    """Align `moving` to `fixed`. `register_steps` describes the options.

    Bad input raises an InputError. A poor alignment does not: see `Result.status`.
    """
    steps = register_steps(fixed, moving, preset, **options)
    while True:
        try:
            progress = next(steps)
        except StopIteration as stop:
            return stop.value
        if on_progress:
            on_progress(progress)


def register_steps(
    fixed: Image,
    moving: Image | Sequence[Image],
    preset: str | Sequence[Stage] = "auto",
    *,
    landmarks: Landmarks | None = None,
    masks: tuple[Any, Any] = (None, None),
    initial: Transform | None = None,
    device: str = "auto",
) -> Generator[Progress, None, Result]:
    """Yield the progress of a registration, and return its Result. Close it to cancel.

    moving: one image, or several contrasts that share a world.
    preset: a preset's name, or a list of stages.
    landmarks: "fit" pairs give the start and pull on the stages; "check" pairs measure TRE.
    masks: the valid pixels of fixed and moving, as arrays or images; either may be None.
    initial: the transform to start from, instead of the headers.
    device: "auto", "cpu", "cuda", "cuda:N" or "mps".
    """
    device = choose_device(device)
    began = time.perf_counter()
    contrasts = list(moving) if isinstance(moving, list | tuple) else [moving]
    pair = _make_pair(fixed, contrasts, masks, device)
    name, stages = recipe_for(preset, pair)

    landmarks = _usable_landmarks(landmarks, pair, stages)
    fitted = landmarks.having("fit")
    pair = replace(pair, landmarks=fitted, hinted=bool(fitted) or initial is not None)
    recipe = stages
    if fitted and initial is None and not any(isinstance(s, LandmarkFit) for s in stages):
        recipe = (LandmarkFit(model="pose"), *stages)

    units = pair.fixed.grid.unit, pair.moving.grid.unit
    transform, evidence = _start(pair, initial).with_units(*units), Evidence()
    for index, stage in enumerate(recipe):
        for progress in stage.run(pair, transform):
            transform = progress.transform.with_units(*units)
            evidence = evidence.updated(progress.evidence)
            fraction = (index + progress.step / progress.total) / len(recipe)
            yield replace(
                progress, transform=transform, stage=stage, stage_index=index, fraction=fraction
            )

    status, reason, figures = judge(pair, transform, evidence, landmarks.having("check"))
    return Result(
        transform=transform,
        status=status,
        reason=reason,
        figures=figures,
        fixed_grid=pair.fixed.grid,
        moving_grid=pair.moving.grid,
        preset=name,
        recipe=recipe,
        device=device,
        seconds=time.perf_counter() - began,
        landmarks=landmarks or None,
        evidence=evidence,
        fixed=fixed,
        moving=contrasts[0],
    )


def choose_device(device: str = "auto") -> str:
    """Return the fastest device for "auto"; otherwise check that `device` exists."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda"] * bool(gpus) + gpus + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if device == "auto":
        return present[0]
    if str(device) not in present:
        raise InputError(f"The device '{device}' is not available; use {' or '.join(present)}.")
    return str(device)


def _make_pair(fixed: Image, contrasts: list[Any], masks: tuple[Any, Any], device: str) -> Pair:
    if not contrasts or not all(isinstance(image, Image) for image in (fixed, *contrasts)):
        raise InputError("Fixed and moving must be images; use read_image(path) or Image(array).")
    if not isinstance(masks, list | tuple) or len(masks) != 2:
        raise InputError(
            "The masks are not a pair; pass (fixed_mask, moving_mask), or None for one."
        )
    images = (fixed, _as_channels(contrasts))
    fixed, moving = (_masked(image, mask) for image, mask in zip(images, masks))
    return Pair(fixed, moving, device=device)


def _as_channels(contrasts: list[Image]) -> Image:
    first = contrasts[0]
    if len(contrasts) == 1:
        return first
    aligned = [resample(image, Affine.identity(first.ndim), onto=first.grid) for image in contrasts]
    data = [np.asarray(image.data).reshape(*first.grid.shape, -1) for image in aligned]
    return first.replace(data=np.concatenate(data, axis=-1), levels=(), is_rgb=False)


def _masked(image: Image, mask: Any) -> Image:
    if isinstance(mask, Image) and mask.grid.shape != image.grid.shape and mask.grid.unit != "px":
        labels = mask.replace(is_label=True)
        mask = resample(labels, Affine.identity(image.ndim), onto=image.grid)
    return image if mask is None else image.replace(mask=mask)


def _usable_landmarks(
    landmarks: Landmarks | None, pair: Pair, stages: Sequence[Stage]
) -> Landmarks:
    if landmarks is not None and not isinstance(landmarks, Landmarks):
        raise LandmarkError("The landmarks are not pairs; use read_landmarks(path) or Landmarks().")
    fixed, moving = pair.fixed.grid, pair.moving.grid
    landmarks = (landmarks or Landmarks.empty(pair.ndim)).on_grids(fixed, moving)
    used = landmarks.having("fit", "check")
    for side, grid, points in (("fixed", fixed, used.fixed), ("moving", moving, used.moving)):
        if used and not grid.contains(points).any():
            raise LandmarkError(
                f"No landmark lies inside the {side} image; check that they belong to this pair, "
                f"are in {grid.unit}, and that fixed and moving are not swapped."
            )
    # A recipe that has nothing else to go on fits the pairs that would otherwise only check.
    if stages and all(isinstance(s, LandmarkFit) for s in stages) and not used.having("fit"):
        return landmarks.as_role("fit")
    return landmarks


def _start(pair: Pair, initial: Transform | None) -> Transform:
    if initial is None:
        return Affine(pair.header_matrix)
    if not isinstance(initial, Transform) or initial.ndim != pair.ndim:
        raise InputError(f"The initial transform does not suit this pair; give a {pair.ndim}D one.")
    for stated, image in ((initial.fixed_unit, pair.fixed), (initial.moving_unit, pair.moving)):
        if stated not in (None, image.grid.unit):
            raise InputError(
                f"The initial transform is in {stated} but its image in {image.grid.unit}; "
                "use the pixel sizes that it was made with."
            )
    return initial
