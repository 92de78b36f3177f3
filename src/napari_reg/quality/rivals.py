"""Whether the overall pose of a dense field stands out, as the field itself proves nothing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.geometry import Pair, matrices
from napari_reg.geometry.appearance import kind_of, preparation_for
from napari_reg.optimisation.poses import pose_gaps
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.sweep import rotations, sweep
from napari_reg.quality.evidence import Evidence
from napari_reg.quality.support import is_free_form
from napari_reg.transforms import Transform
from napari_reg.transforms.approximation import nearest_affine

_PIXELS = {2: 40**2, 3: 25**3}
_CLEAR_MARGIN = 2.5


def with_rivals(pair: Pair, transform: Transform, evidence: Evidence) -> Evidence:
    """Score the field's overall affine against every shift of the image at a few turns.

    That gives a margin where no search did. Scans are scored after a search too, since theirs
    tries only small turns: it can miss a head that is upside down, and on a slice it finds several
    near poses that the deformation makes one.
    """
    is_scan = kind_of(pair) in ("scans", "ct")
    if not is_free_form(transform) or not (is_scan or evidence.margin is None):
        return evidence
    margin = _margin(pair, transform)
    if margin is None:
        return evidence
    may_vouch = evidence.margin is None or (pair.ndim == 2 and not evidence.stands_out)
    is_beaten = margin < 1 and evidence.stands_out
    if is_beaten or (may_vouch and margin >= _CLEAR_MARGIN):
        return replace(evidence, margin=margin, clear_margin=_CLEAR_MARGIN, runner_up=None)
    return evidence


def _margin(pair: Pair, transform: Transform) -> float | None:
    grid, ndim = pair.fixed.grid, pair.ndim
    overall = nearest_affine(transform, grid.resized([8] * ndim).padded(-1))
    scene, linear = Scene(pair, overall, preparation_for(pair)), overall.matrix[:-1, :-1]
    if np.linalg.cond(linear) > 10 or max(scene.overlap) < 0.25:
        return None
    # A wrong pose is stretched to fit, and its rivals must not inherit that.
    unstretched = np.linalg.solve(linear, scene.scale * matrices.nearest_rotation(linear))
    linears = np.concatenate([np.eye(ndim)[None], unstretched @ _turns(ndim)])
    spacing = scene.spacing_for(_PIXELS[ndim])
    poses, scores = sweep(*scene.structures(spacing), linears, spacing, peaks=2)
    is_rival = pose_gaps(poses, np.eye(ndim + 1), scene.probes) > 2 * spacing
    return float(scores[~is_rival].max(initial=0) / (scores[is_rival].max(initial=0) + 1e-12))


def _turns(ndim: int) -> np.ndarray:
    """In a volume the quarter turns, which a wrong header gives and a head's outline hides."""
    from scipy.spatial.transform import Rotation

    if ndim == 2:
        return rotations(2, 30)[1:]
    turns = Rotation.create_group("O")
    return turns[turns.magnitude() > 1].as_matrix()
