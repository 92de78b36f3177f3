"""Run a recipe on a pair, judge it, and return a Result."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from napari_reg import inputs
from napari_reg.deferred import torch
from napari_reg.errors import InputError
from napari_reg.geometry import Image, Landmarks, Pair
from napari_reg.presets import Plan, plans_for
from napari_reg.quality import Evidence, Verdict, judge
from napari_reg.quality.rivals import with_rivals
from napari_reg.quality.support import is_free_form
from napari_reg.quality.verdict import MIN_AGREEING, SOME_AGREEMENT, checked, support_for
from napari_reg.result import Result
from napari_reg.stages import LandmarkFit, Progress, Stage
from napari_reg.transforms import Transform


def register(
    fixed: Image,
    moving: Image | Sequence[Image | None],
    preset: str | Sequence[Stage] = "auto",
    *,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Result:
    """Align `moving` to `fixed`. `register_steps` describes the options.

    Bad input raises an InputError. A poor alignment does not: see `Result.status`.
    """
    return finished(register_steps(fixed, moving, preset, **options), on_progress)


def finished(
    steps: Generator[Progress, None, Result], on_progress: Callable[[Progress], object] | None
) -> Result:
    """Run `steps` to their end, showing each to `on_progress`."""
    while True:
        try:
            progress = next(steps)
        except StopIteration as stop:
            return stop.value
        if on_progress:
            on_progress(progress)


def register_steps(
    fixed: Image,
    moving: Image | Sequence[Image | None],
    preset: str | Sequence[Stage] = "auto",
    *,
    landmarks: Landmarks | None = None,
    masks: tuple[Any, Any] = (None, None),
    initial: Transform | None = None,
    device: str = "auto",
) -> Generator[Progress, None, Result]:
    """Yield the progress of a registration, and return its Result. Close it to cancel.

    moving: one image, or several contrasts that share a world; a missing one may be None.
    preset: a preset's name, or a list of stages.
    landmarks: "fit" pairs give the start and pull on the stages; "check" pairs measure TRE.
    masks: the valid pixels of fixed and moving, as arrays or images; either may be None.
    initial: the transform to start from, instead of the headers.
    device: "auto", "cpu", "cuda", "cuda:N" or "mps".
    """
    device = choose_device(device)
    began = time.perf_counter()
    contrasts = inputs.contrasts(moving)
    pair = inputs.make_pair(fixed, contrasts, masks, device)
    landmarks = inputs.usable_landmarks(landmarks, pair)
    pair = replace(pair, hinted=bool(landmarks.having("fit")) or initial is not None)
    plans = plans_for(preset, pair)
    lead, landmarks = _use_of(landmarks, plans[0].stages, has_start=initial is not None)
    pair = replace(pair, landmarks=landmarks.having("fit"))

    start, fallback = inputs.start(pair, initial), ""
    try:
        best = yield from _best_attempt(plans, lead, pair, start)
    except RuntimeError as error:  # also an old card, or an operator that MPS lacks
        if device == "cpu":
            raise
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        trouble = "ran out of memory" if "out of memory" in cause else f"failed ({cause})"
        fallback = f"The device '{device}' {trouble}, so this ran on the CPU."
    if fallback:  # outside the handler, whose traceback would keep the device's memory
        pair = Pair(pair.fixed, pair.moving, pair.landmarks, "cpu", pair.hinted)
        best = yield from _best_attempt(plans, lead, pair, start)
    # Only now, so that the check landmarks cannot sway the choice between plans.
    verdict = checked(best.verdict, pair, best.transform, landmarks.having("check"))
    return Result(
        transform=best.transform,
        **verdict._asdict(),
        fixed_grid=pair.fixed.grid,
        moving_grid=pair.moving.grid,
        preset=best.plan.preset,
        choice=f"{best.plan.choice} {fallback}".strip(),
        recipe=best.plan.stages,
        device=pair.device,
        seconds=time.perf_counter() - began,
        landmarks=landmarks or None,
        evidence=best.evidence,
        fixed=fixed,
        moving=contrasts[0],
    )


class _Attempt(NamedTuple):
    plan: Plan
    transform: Transform
    evidence: Evidence
    verdict: Verdict

    @property
    def found_the_pose(self) -> bool:
        return self.evidence.stands_out and self.verdict.figures["agreeing"] >= SOME_AGREEMENT

    @property
    def is_borne_out(self) -> bool:
        """If such a pose has rivals the images are ambiguous, whatever another start says."""
        agrees = self.verdict.figures["agreeing"] >= MIN_AGREEING
        return agrees and self.evidence.margin is not None and not is_free_form(self.transform)


def _use_of(
    landmarks: Landmarks, stages: Sequence[Stage], has_start: bool
) -> tuple[tuple[Stage, ...], Landmarks]:
    """Return the stages that make a start from the landmarks, and the roles that they play."""
    fits = [isinstance(stage, LandmarkFit) for stage in stages]
    if landmarks.having("fit"):
        return () if has_start or any(fits) else (LandmarkFit(model="pose"),), landmarks
    # A recipe that has nothing else to go on fits the pairs that would otherwise only check.
    return (), landmarks.as_role("fit") if fits and all(fits) else landmarks


def _best_attempt(
    plans: Sequence[Plan], lead: Sequence[Stage], pair: Pair, start: Transform
) -> Generator[Progress, None, _Attempt]:
    """Try plans until one finds the pose. A later one wins only by a better verdict."""
    attempts: list[_Attempt] = []
    for plan in plans:
        earlier = sum(len(attempt.plan.stages) for attempt in attempts)
        try:
            transform, evidence, figures = yield from _run(
                (*lead, *plan.stages), pair, start, earlier
            )
        except InputError:
            if not attempts:
                raise
            continue  # a further start that this pair does not allow
        evidence = with_rivals(pair, transform, evidence)
        evidence = replace(evidence, support=support_for(pair, transform, evidence))
        verdict = judge(pair, transform, evidence)
        verdict = verdict._replace(figures=figures | verdict.figures)
        attempts.append(_Attempt(plan, transform, evidence, verdict))
        if attempts[-1].found_the_pose or attempts[-1].is_borne_out:
            break
    return max(attempts, key=lambda one: (one.verdict.status == "ok", one.found_the_pose))


def _run(
    recipe: Sequence[Stage], pair: Pair, start: Transform, earlier: int
) -> Generator[Progress, None, tuple[Transform, Evidence, dict[str, Any]]]:
    """Run stages in turn, numbering them after `earlier` ones."""
    transform, evidence = start, Evidence()
    figures: dict[str, Any] = {}
    units = start.fixed_unit, start.moving_unit
    for index, stage in enumerate(recipe):
        for progress in stage.run(pair, transform):
            transform = progress.transform
            # Copied only if need be, as a stage's support is tied to its very transform.
            if (transform.fixed_unit, transform.moving_unit) != units:
                transform = transform.with_units(*units)
            evidence = evidence.updated(progress.evidence)
            figures |= progress.figures
            yield progress.updated(
                transform=transform,
                stage=stage,
                stage_index=earlier + index,
                fraction=(index + progress.step / progress.total) / len(recipe),
            )
    return transform, evidence, figures


def choose_device(device: str = "auto") -> str:
    """Return the fastest device for "auto"; otherwise check that `device` exists."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda"] * bool(gpus) + gpus + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if device == "auto":
        return present[0]
    if str(device) not in present:
        raise InputError(f"The device '{device}' is not available; use {' or '.join(present)}.")
    return str(device)
