"""Where a fit may begin: poses, and the correspondences that come with them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from napari_reg.geometry import Landmarks, matrices
from napari_reg.pointsets.cloud import lengths
from napari_reg.pointsets.constellations import Constellations
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.pointsets.matching import Pulls, pulls_on_samples
from napari_reg.pointsets.poses import search_poses
from napari_reg.pointsets.transport import geodesic_pulls
from napari_reg.pointsets.working import Working
from napari_reg.transforms import Affine, fit_transform
from napari_reg.transforms.fitting import fit_matrices, spanned_by_pairs, spanned_dimensions

_POSES = 5
# A surface with more points than this was sampled; they are not things of their own.
_MOST_ON_A_SURFACE = 20_000


class Start(NamedTuple):
    """A pose, and initial correspondences. `exact` ones are the very same points on each side."""

    pose: np.ndarray
    pulls: Pulls | None = None
    exact: tuple[np.ndarray, np.ndarray] | None = None


def starts_for(working: Working) -> list[Start]:
    fixed, moving, pose = working.fixed.sketch, working.moving.sketch, working.stated
    if not working.initial:
        here, there = working.landmarks
        if spanned_by_pairs(pairs := Landmarks(here, there)) < pairs.ndim - 1:
            return _anywhere(fixed, moving, pose)
        pose = _similarity(here, there)
    # The user chose this pose, so no other is tried.
    exact = _from_constellations(fixed, moving, pose) if fixed.is_filled else []
    return exact or [Start(pose), *_by_geodesics(fixed, moving, [pose])]


def _anywhere(fixed: Sketch, moving: Sketch, stated: np.ndarray) -> list[Start]:
    """Return the starts worth trying, with those that win a tie first."""
    if labelled := _from_labels(fixed, moving):
        return [labelled]
    is_scan = fixed.is_mesh or (fixed.is_surface and len(fixed.whole) > _MOST_ON_A_SURFACE)
    exact = [] if is_scan else _from_constellations(fixed, moving, None)
    if exact and fixed.is_filled:  # whose outline says nothing more
        return exact
    # Either the stated size is right, or the two are the same whole at different sizes.
    scale = float(matrices.mean_scale(stated))
    own, other = (side.distances[:, side.keys].mean() for side in (fixed, moving))
    scales = [scale] if 0.75 < other / own / scale < 1.33 else [scale, other / own]
    ranked = [search_poses(fixed, moving, scale, _POSES) for scale in scales]
    rigid = [Start(pose) for poses in ranked for pose in poses[:2]]
    bent = _by_geodesics(fixed, moving, [pose for poses in ranked for pose in poses])
    return [*exact, Start(stated), *rigid, *bent]


def _by_geodesics(fixed: Sketch, moving: Sketch, poses: list[np.ndarray]) -> Iterator[Start]:
    if not (fixed.is_surface and moving.is_surface):
        return
    seen: list[np.ndarray] = []
    for pose in poses:
        pulls = geodesic_pulls(fixed, moving, pose)
        if all(lengths(pulls.targets - other).mean() > 0.05 for other in seen):
            seen.append(pulls.targets)
            yield Start(pose, pulls)


def _from_labels(fixed: Sketch, moving: Sketch) -> Start | None:
    own, other = fixed.whole.centres(), moving.whole.centres()
    if len(own) < 2 * own.shape[1] or min(map(spanned_dimensions, (own, other))) < own.shape[1]:
        return None
    pose = _similarity(own, other)
    miss = lengths(matrices.apply(pose, own) - other).mean()
    # Structures nested round one centre say nothing of the turn.
    return Start(pose) if miss < 0.3 * lengths(other - other.mean(axis=0)).mean() else None


def _similarity(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    return cast(Affine, fit_transform("similarity", Landmarks(here, there))).matrix


def _from_constellations(fixed: Sketch, moving: Sketch, pose: np.ndarray | None) -> list[Start]:
    if not Constellations.suit(fixed.whole, moving.whole):
        return []
    patterns = Constellations(fixed.whole, moving.whole)
    if fixed.is_surface and not patterns.are_distinct:
        return []
    pose = patterns.pose() if pose is None else pose
    if pose is None or not (exact := patterns.matches(pose)):
        return []
    # Once more, as the first pose can rest on one corner of the cloud.
    pose = fit_matrices("similarity", *exact, mirrored=bool(np.linalg.det(pose) < 0))
    exact = patterns.matches(pose) or exact
    return [Start(pose, pulls_on_samples(fixed, *exact, pose), exact)]
