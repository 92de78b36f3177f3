"""Two results on one pair, judged alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_reg.geometry import Pair
from napari_reg.quality import Status, target_registration_error
from napari_reg.workspace.history import History
from napari_reg.workspace.judging import pairs_as_used, verdict_on
from napari_reg.workspace.measures import folded, has_data
from napari_reg.workspace.state import State


class Summary(NamedTuple):
    status: Status
    tre: float | None
    disagreeing: float | None
    folded: float


class Comparison(NamedTuple):
    """`distances` lie between where the two put each measured place, in the moving world."""

    summaries: list[Summary]
    distances: np.ndarray


def other_results(history: History) -> list[State]:
    """Return the other finished runs, loaded transforms and ends of handiwork, latest first."""
    states, found = history.states, {history.current.transform: history.current}
    for index in reversed(range(len(states))):
        state, after = states[index], states[index + 1 : index + 2]
        is_last_edit = state.fitted and not (after and after[0].outcome is state.outcome)
        if state.is_as_registered or state.source or is_last_edit:
            found.setdefault(state.transform, state)
    return list(found.values())[1:]


def compare(other: State, now: State, pair: Pair) -> Comparison:
    """TRE rests on today's check pairs, less any that either result was fitted to."""
    checks = pairs_as_used(now).having("check")
    fitted = {row.tobytes() for row in other.landmarks.having("fit").fixed if other.fitted}
    is_seen = other.steered(checks) | np.array([p.tobytes() in fitted for p in checks.fixed], bool)
    checks, summaries = checks.subset(~is_seen), []
    for state in (other, now):
        verdict = verdict_on(state, pair)
        tre = float(target_registration_error(state.transform, checks).mean()) if checks else None
        off = verdict.figures.get("disagreeing")
        summaries.append(Summary(verdict.status, tre, off, folded(state, pair)))
    grid = pair.fixed.grid
    points = grid.coarsened(grid.spacing_for(10_000)).points().reshape(-1, pair.ndim)
    measured = has_data(pair.fixed, points)
    points = points[measured] if measured.any() else points
    gaps = other.transform(points) - now.transform(points)
    return Comparison(summaries, np.linalg.norm(gaps, axis=1))
