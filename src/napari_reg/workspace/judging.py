"""The verdict on any state, whether a run made it or a hand."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg import inputs
from napari_reg.errors import InputError
from napari_reg.geometry import Landmarks, Pair
from napari_reg.quality import Evidence, Verdict, judge
from napari_reg.quality.rivals import with_rivals
from napari_reg.quality.verdict import checked
from napari_reg.slides.support import CONVINCING, support_of
from napari_reg.workspace.state import State


def pairs_as_used(state: State) -> Landmarks:
    """Return the landmarks; one that steered the run is no check, whatever it is called now."""
    landmarks = state.landmarks
    if state.fitted not in (None, "local"):
        return landmarks
    steered = state.steered(landmarks) & (np.array(landmarks.roles, str) == "check")
    return replace(landmarks, roles=["fit" if s else r for s, r in zip(steered, landmarks.roles)])


def _pose_evidence(state: State) -> Evidence:
    """A run's margin still speaks for its pose after a local correction, but not after a refit."""
    verdict = state.outcome and state.outcome.verdict
    if not verdict or state.fitted not in (None, "local"):
        return Evidence()
    return Evidence(verdict.figures.get("margin"), verdict.figures.get("clear_margin"))


def verdict_on(state: State, pair: Pair) -> Verdict:
    """Return the images' verdict, lowered if the check pairs refute it. It may take a moment."""
    return with_checks(verdict_of_run(state, pair) or verdict_of_images(state, pair), state, pair)


def with_checks(verdict: Verdict, state: State, pair: Pair) -> Verdict:
    """Apply the engine's rule to the check pairs as they are now. This is quick."""
    if not verdict.figures:  # the images could not be judged
        return verdict
    return checked(verdict, pair, state.transform, pairs_as_used(state).having("check"))


def verdict_of_run(state: State, pair: Pair) -> Verdict | None:
    """Return what the run made of the images alone, unless its check pairs overruled that."""
    own = state.verdict
    if not (own and state.outcome):
        return None
    figures = {name: value for name, value in own.figures.items() if name != "tre"}
    if own.status == "doubtful" and "tre" in own.figures:
        checks = state.outcome.request.landmarks.having("check")
        if checked(Verdict("ok", "", figures), pair, state.transform, checks).status != "ok":
            return None
    return own._replace(figures=figures)


def verdict_of_images(state: State, pair: Pair) -> Verdict:
    """Judge afresh. A run's result is judged as the run would have, within its masks."""
    fit, is_hinted = pairs_as_used(state).having("fit"), True
    try:
        if state.outcome and state.is_as_registered:
            request = state.outcome.request
            is_hinted = bool(fit) or request.initial is not None
            if any(mask is not None for mask in request.masks):
                pair = inputs.make_pair(pair.fixed, [pair.moving], request.masks, pair.device)
        pair = replace(pair, landmarks=fit, hinted=is_hinted)
        evidence = with_rivals(pair, state.transform, _pose_evidence(state))
        support = support_of(pair, state.transform, CONVINCING)
        return judge(pair, state.transform, replace(evidence, support=support))
    except InputError as error:  # such as a blank image, which pairs can align all the same
        return Verdict("doubtful", str(error), {})
