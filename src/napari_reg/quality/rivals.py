"""Whether a result's overall pose stands out, where no search has said so."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.geometry import Pair
from napari_reg.geometry.appearance import kind_of, preparation_for
from napari_reg.optimisation.poses import pose_gaps
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.sweep import rotations, sweep
from napari_reg.quality.evidence import Evidence
from napari_reg.quality.support import is_free_form
from napari_reg.transforms import Transform
from napari_reg.transforms.approximation import nearest_affine

_PIXELS = {2: 40**2, 3: 25**3}
_DEGREES_APART = {2: 30, 3: 90}
_CLEAR_MARGIN = 2.5


def with_rivals(pair: Pair, transform: Transform, evidence: Evidence) -> Evidence:
    """Add a margin to the evidence for a dense field that has none, if its pose stands out.

    A field can make unrelated images agree, so only its overall affine is scored: against every
    shift of the image at a few turns. Scans get this second look after a search too, since before
    they are deformed several near poses fit them equally roughly.
    """
    is_scan = kind_of(pair) in ("scans", "ct")
    is_open = evidence.margin is None or (is_scan and not evidence.stands_out)
    if not (is_open and is_free_form(transform)):
        return evidence
    grid, ndim = pair.fixed.grid, pair.ndim
    overall = nearest_affine(transform, grid.resized([8] * ndim).padded(-1))
    if np.linalg.cond(overall.matrix[:-1, :-1]) > 10:
        return evidence
    scene = Scene(pair, overall, preparation_for(pair))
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
