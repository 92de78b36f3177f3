"""Whether a result's overall pose stands out, where no search has said so."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.geometry import Pair
from napari_reg.geometry.appearance import preparation_for
from napari_reg.optimisation.poses import pose_gaps
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.sweep import rotations, sweep
from napari_reg.quality.evidence import Evidence
from napari_reg.quality.support import is_free_form
from napari_reg.transforms import Affine, Transform, fitting

_PIXELS = {2: 40**2, 3: 25**3}
_DEGREES_APART = {2: 30, 3: 90}
_CLEAR_MARGIN = 2.5


def with_rivals(pair: Pair, transform: Transform, evidence: Evidence) -> Evidence:
    """Add a margin to the evidence for a dense field that has none, if its pose stands out.

    A field can make unrelated images agree, so only its overall affine is scored: against every
    shift of the image at a few turns.
    """
    if evidence.margin is not None or not is_free_form(transform):
        return evidence
    grid, ndim = pair.fixed.grid, pair.ndim
    points = grid.resized([8] * ndim).padded(-1).points().reshape(-1, ndim)
    overall = fitting.fit_matrices("affine", points, transform(points))
    if not np.linalg.cond(overall[:-1, :-1]) < 10:
        return evidence
    scene = Scene(pair, Affine(overall), preparation_for(pair))
    if max(scene.overlap) < 0.25:
        return evidence
    spacing = scene.spacing_for(_PIXELS[ndim])
    turns = rotations(ndim, _DEGREES_APART[ndim])
    poses, scores = sweep(*scene.structures(spacing), turns, spacing, peaks=2)
    is_rival = pose_gaps(poses, np.eye(ndim + 1), scene.probes) > 2 * spacing
    margin = float(scores[~is_rival].max(initial=0) / (scores[is_rival].max(initial=0) + 1e-12))
    if margin < _CLEAR_MARGIN:
        return evidence
    return replace(evidence, margin=margin, clear_margin=_CLEAR_MARGIN)
