"""The verdict on any state, whether a run made it or a hand."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Landmarks, Pair
from napari_reg.quality import Evidence, Verdict, judge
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
    """Judge from the images and the check pairs. A run's verdict stands unless they refute it."""
    own = state.verdict
    if own and state.outcome and state.outcome.request.landmarks is state.landmarks:
        return own
    landmarks = pairs_as_used(state)
    hinted = replace(pair, landmarks=landmarks.having("fit"), hinted=True)
    try:
        anew = judge(hinted, state.transform, _pose_evidence(state), landmarks.having("check"))
    except InputError as error:  # such as a blank image, which pairs can align all the same
        anew = Verdict("doubtful", str(error), {})
    if not own:
        return anew
    figures = {name: value for name, value in own.figures.items() if name != "tre"}
    tre = anew.figures.get("tre")
    is_worse = own.status == "ok" and tre and tre["after"]["mean"] > tre["before"]["mean"]
    return (anew if is_worse else own)._replace(figures=anew.figures | figures)
