"""Whether a result's overall pose stands out. A dense field can make anything agree."""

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
    """Score the overall affine against every shift of the image at a few turns.

    That gives a dense field a margin where no search did. Scans are scored after a search too,
    since theirs tries no mirror and only small turns: it can miss a head that is upside down, and
    on a slice it finds several near poses that the deformation makes one.
    """
    is_scan = kind_of(pair) in ("scans", "ct")
    is_open = evidence.margin is None or (is_scan and pair.ndim == 2 and not evidence.stands_out)
    may_vouch = is_open and is_free_form(transform)
    if not (may_vouch or (is_scan and evidence.stands_out)):
        return evidence
    grid, ndim = pair.fixed.grid, pair.ndim
    overall = nearest_affine(transform, grid.resized([8] * ndim).padded(-1))
    scene = Scene(pair, overall, preparation_for(pair))
    if np.linalg.cond(overall.matrix[:-1, :-1]) > 10 or max(scene.overlap) < 0.25:
        return evidence
    margin, mirror_margin = _margins(scene, overall.matrix[:-1, :-1])
    if margin >= _CLEAR_MARGIN if may_vouch else margin < 1:
        evidence = replace(evidence, margin=margin, clear_margin=_CLEAR_MARGIN, runner_up=None)
    return replace(evidence, mirror_margin=mirror_margin) if is_scan else evidence


def _margins(scene: Scene, linear: np.ndarray) -> tuple[float, float]:
    """Return the lead of the scene's start over other turns and shifts, and over its mirrors."""
    ndim, identity = len(linear), np.eye(len(linear))
    # A wrong pose is stretched to fit, and its rivals must not inherit that.
    unstretched = np.linalg.solve(linear, scene.scale * matrices.nearest_rotation(linear))
    mirrors = identity * (1 - 2 * identity)[:, None]
    linears = np.concatenate([identity[None], unstretched @ _turns(ndim), mirrors])
    spacing = scene.spacing_for(_PIXELS[ndim])
    poses, scores = sweep(*scene.structures(spacing), linears, spacing, peaks=2)
    is_own = pose_gaps(poses, np.eye(ndim + 1), scene.probes) <= 2 * spacing
    is_mirror = np.linalg.det(poses) < 0
    own, turned, mirrored = (
        float(scores[rows].max(initial=1e-12)) for rows in (is_own, ~is_own & ~is_mirror, is_mirror)
    )
    return own / turned, own / mirrored


def _turns(ndim: int) -> np.ndarray:
    """In a volume the quarter turns, which a wrong header gives and a head's outline hides."""
    from scipy.spatial.transform import Rotation

    if ndim == 2:
        return rotations(2, 30)[1:]
    turns = Rotation.create_group("O")
    return turns[turns.magnitude() > 1].as_matrix()
