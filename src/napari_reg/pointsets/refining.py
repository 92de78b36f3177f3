"""Carries the blended fit into a fold-free map of space, and refines it on all the points."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.cloud import Cloud, lengths
from napari_reg.pointsets.flow import Flow
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.matching import Pulls, mixture_pulls
from napari_reg.pointsets.search import Trial
from napari_reg.pointsets.working import Working

_WIDTHS = 5
_NODES = {2: (4_000, 60_000), 3: (40_000, 450_000)}


def carried(fixed: Sketch, trial: Trial) -> Flow:
    """Return a flow that, followed by the trial's pose, takes points where the trial has them."""
    rest, goals = trial.start.exact or (fixed.samples.points, trial.fit.points)
    goals = matrices.apply(np.linalg.inv(trial.fit.pose), goals)
    pulls = Pulls(np.arange(len(rest)), goals, np.ones(len(rest)))
    flow = Flow(np.vstack([rest, fixed.samples.points[fixed.keys]]))
    flow.begin_field(_NODES[fixed.samples.ndim][0], 0)
    finest = max(flow.cell, Cloud(rest, np.zeros(len(rest), int)).spacing)
    for sigma in np.geomspace(max(0.5, finest), finest, _WIDTHS):
        before = np.inf
        for _ in range(8):
            left = np.sqrt(np.mean(lengths(goals - flow.points[: len(rest)]) ** 2))
            if left < 0.05 * fixed.whole.spacing or left > 0.9 * before:
                break
            flow.step(pulls, sigma)
            before = left
    return flow


def refined(
    flow: Flow, working: Working, pose: np.ndarray, detail: float, steps: int
) -> Iterator[float]:
    """Draw nearest points together at ever finer widths, and yield their mean distance."""
    unpose = np.linalg.inv(pose)
    fixed, moving = working.fixed.sketch.whole, working.moving.sketch.whole.mapped(unpose)
    marks, goals = working.landmarks[0], matrices.apply(unpose, working.landmarks[1])
    may_slide = working.moving.sketch.is_surface
    spacing, count = max(fixed.spacing, moving.spacing), len(fixed)
    flow.points = flow.moved(np.vstack([fixed.points, marks]))
    flow.begin_field(np.clip(4 * count, *_NODES[fixed.ndim]), spacing / 2)
    # Labels leave less room for false matches, so finer detail can be trusted.
    finest = max(detail * spacing / (1 + fixed.is_labelled), flow.cell)
    pinned = Pulls(count + np.arange(len(marks)), goals, np.ones(len(marks)))
    random = np.random.default_rng(0)
    for sigma in finest * max(0.2 / finest, 1) ** (np.linspace(1, 0, steps) ** 2):
        # Enough probes for several to share each width.
        probes = int(max(1500, count * min(1, (spacing / sigma) ** 2)))
        own, other = (np.sort(random.permutation(len(side))[:probes]) for side in (fixed, moving))
        pulls = mixture_pulls(
            fixed.at(flow.points[:count]), moving, spacing / 8, 1, (own, other), may_slide
        )
        yield float(np.average(lengths(pulls.targets - flow.points[pulls.rows]), 0, pulls.weights))
        # A landmark outweighs the points within a width of it.
        weight = 4 * min(probes, count) / count * (sigma / spacing) ** 2 * 2 * np.pi
        flow.step(pulls.plus(pinned._replace(weights=pinned.weights * weight)), sigma)
