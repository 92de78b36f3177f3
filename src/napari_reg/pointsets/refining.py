"""Carries the blended fit into a fold-free map of space, and refines it on all the points."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.cloud import Cloud, lengths
from napari_reg.pointsets.flow import Flow
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.matching import Pulls, mixture_pulls
from napari_reg.pointsets.search import Found
from napari_reg.pointsets.working import Working

_WIDTHS = 5
_NODES = {2: (4_000, 60_000), 3: (40_000, 900_000)}


def carried(fixed: Sketch, found: Found) -> Flow:
    """Return a flow that, followed by the pose, takes points where they were found to belong."""
    here, goals = found.here, matrices.apply(np.linalg.inv(found.pose), found.there)
    pulls = Pulls(np.arange(len(here)), goals, np.ones(len(here)))
    flow = Flow(np.vstack([here, fixed.samples.points[fixed.keys]]))
    apart = Cloud(here, np.zeros(len(here), int)).spacing

    def left() -> float:
        return float(np.sqrt(np.mean(lengths(goals - flow.points[: len(here)]) ** 2)))

    def follow(sigma: float, steps: int, worthwhile: float) -> None:
        before = np.inf
        for _ in range(steps):
            if not 0.05 * fixed.whole.spacing < (now := left()) < (1 - worthwhile) * before:
                return
            flow.step(pulls, sigma)
            before = now

    nodes = _NODES[fixed.samples.ndim][0]
    flow.begin_field(nodes, 0)
    finest = max(flow.cell, apart)
    for sigma in np.geomspace(max(0.5, finest), finest, _WIDTHS):
        follow(sigma, 8, 0.1)
    if left() > apart:  # parts that touch must come apart, which takes finer cells
        flow.begin_field(3 * nodes, 0)
        follow(max(flow.cell, 0.7 * apart), 24, 0.01)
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
    flow.begin_field(np.clip(4 * count, *_NODES[fixed.ndim]), spacing / 2, most=1)
    # Labelled surfaces leave little room for false matches, so finer detail can be trusted.
    finest = max(detail * spacing / (1 + (fixed.is_labelled and fixed.ndim == 3)), flow.cell)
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
