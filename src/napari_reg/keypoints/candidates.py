"""The poses that keypoints suggest for a scene at one scale, and how well each is supported."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_reg.keypoints import consensus
from napari_reg.keypoints.matching import Matcher
from napari_reg.keypoints.view import Features, upright
from napari_reg.optimisation.poses import distinct
from napari_reg.optimisation.scene import Scene
from napari_reg.transforms import LinearModel

_MOST_CANDIDATES = 4
_TURNS_AT_ONCE = 6
_CLOSER = 1.4  # the size of the working images when matching finely
_MOST_PIXELS = 16  # of the larger image, as a multiple of the usual number
# A match counts 1/e where its keypoint found one this much more alike under another turn.
_DOUBT = 0.03


@dataclass(frozen=True, eq=False)
class Candidate:
    """A correction of the scene. `support` is about how many matches back it alone."""

    pose: np.ndarray
    support: float


def content_widths(scene: Scene) -> tuple[float, float]:
    """Return the mean side of what each image shows, in the fixed world."""
    fixed, moving = (
        float(np.prod(level.trimmed().grid.extent)) ** (1 / scene.grid.ndim)
        for level in scene.thumbnails
    )
    return fixed, moving / scene.scale


def matcher_for(scene: Scene, features: Features, *, finely: bool = False) -> Matcher:
    """Look at both images with one pixel size, which gives them `features.size` on average."""
    ndim, widths = scene.grid.ndim, content_widths(scene)
    size = features.size * (_CLOSER if finely else 1)
    spacing = max(np.sqrt(np.prod(widths)), max(widths) / _MOST_PIXELS ** (1 / ndim)) / size
    levels = scene.fixed(spacing), scene.moving(spacing)
    views = (features.view(upright(level.trimmed(), spacing)) for level in levels)
    return Matcher(*views, finely=finely)


def find_candidates(
    scene: Scene, features: Features, turns: np.ndarray, model: LinearModel
) -> Iterator[tuple[float, list[Candidate]]]:
    """Yield the share of the work done, and with the last one the candidates.

    One of them always grows from the scene as it stands.
    """
    matcher = matcher_for(scene, features)
    if not matcher.is_usable:
        return
    proposals, best_likeness = [], np.array(-1.0)
    for first in range(0, len(turns), _TURNS_AT_ONCE):
        batch = turns[first : first + _TURNS_AT_ONCE]
        for turn, matches in zip(batch, matcher.match(batch)):
            proposals.append(consensus.propose(matches, turn))
            best_likeness = np.maximum(best_likeness, matches.likeness)
        yield first / len(turns), []

    poses, votes = map(np.array, zip(*proposals))
    rows = distinct(poses, votes, matches.fixed, 4 * matches.cell, _MOST_CANDIDATES)
    candidates = []
    for pose in (np.eye(scene.grid.ndim + 1), *poses[rows]):
        for fitted in ("rigid" if model == "rigid" else "similarity", model):
            (matches,) = matcher.match(pose[None, :-1, :-1])
            pose = consensus.refit(matches, pose, fitted)
        # A round outline matches itself under every turn, and so must speak for none.
        weights = np.exp(np.minimum(matches.likeness - best_likeness, 0) / _DOUBT)
        candidates.append(Candidate(pose, float(consensus.agreement(matches, pose) @ weights)))
    yield 1.0, candidates
