"""Prealignment by matching keypoints, at any turn, mirrored or not, and at any scale."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from napari_reg.geometry import Landmarks, Pair, matrices, sampling
from napari_reg.geometry.preparation import Contrast
from napari_reg.keypoints import consensus
from napari_reg.keypoints.candidates import Candidate, content_widths, find_candidates, matcher_for
from napari_reg.keypoints.corners import CornerFeatures
from napari_reg.keypoints.learned import LearnedFeatures
from napari_reg.keypoints.view import Features
from napari_reg.keypoints.xfeat import XFeatFeatures
from napari_reg.optimisation.poses import pose_gaps
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.sweep import rotations
from napari_reg.quality import Evidence
from napari_reg.stages.base import ImageStage, Progress, SearchingStage, setting
from napari_reg.transforms import Transform

_SCALE_STEP = 4 ** (1 / 5)
_STEPS_PER_SCALE = 100
# The support that is usual between unrelated images, and that a pose needs to be taken.
_CHANCE, _NEEDED = 12.0, 24.0
# A pose this far ahead of every other ends the search early.
_CLEAR_MARGIN = 4.0
# Poses differ if they are further apart than this share of the smaller image's width.
_APART = 0.1


class Keypoints(SearchingStage):
    """Matches keypoints under every turn, and fits the pose that most of them agree on.

    It looks at other scales only while no pose stands out. Volumes are matched by their corners,
    whatever `features` says.
    """

    title: ClassVar[str] = "Keypoint matching"
    method: Literal["keypoints"] = "keypoints"

    contrast: Contrast = setting("stains", str(ImageStage.model_fields["contrast"].description))
    features: Literal["learned", "xfeat"] = setting(
        "learned", "What describes 2D images: napari-reg's own network, or XFeat through kornia."
    )
    weights: str = setting(
        "",
        "A file from 'napari-reg train features', or the folder of xfeat.pt. If empty, the shipped "
        "network is used, or XFeat's weights are downloaded.",
    )
    model: Literal["rigid", "similarity", "affine"] = setting(
        "affine", "The kind of transform to fit."
    )

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        scene, features = self.scene(pair, start), self._features(pair)
        turns = self.with_mirrors(rotations(pair.ndim, features.turn_step))
        scales = self._scales(scene)
        total = len(scales) * _STEPS_PER_SCALE + 1
        candidates: list[Candidate] = []
        best, evidence = self._choose(scene, candidates)
        for index, scale in enumerate(scales):
            zoom = matrices.about(scene.grid.centre, scale * np.eye(pair.ndim))
            for done, found in find_candidates(scene.after(zoom), features, turns, self.model):
                if found:
                    candidates += [replace(each, pose=zoom @ each.pose) for each in found]
                    best, evidence = self._choose(scene, candidates)
                step = round((index + done) * _STEPS_PER_SCALE)
                yield Progress(step, total, best.support, scene.corrected(best.pose), evidence)
            if (evidence.margin or 0) >= _CLEAR_MARGIN:
                break

        pose, matches = self._polished(scene, features, best)
        evidence = replace(evidence, matches=matches)
        yield Progress(total, total, best.support, scene.corrected(pose), evidence)

    def _features(self, pair: Pair) -> Features:
        if pair.ndim == 3:
            return CornerFeatures()
        kind = XFeatFeatures if self.features == "xfeat" else LearnedFeatures
        return kind(self.weights, pair.device)

    def _scales(self, scene: Scene) -> np.ndarray:
        """Return the scales to try. Likely are equal fields of view, and then equal pixels."""
        if scene.pair.is_calibrated or scene.pair.hinted or self.model == "rigid":
            return np.ones(1)
        reach = round(np.log(self.max_scale) / np.log(_SCALE_STEP))
        scales = _SCALE_STEP ** np.arange(-reach, reach + 1)
        fixed, moving = content_widths(scene)
        doubt = np.minimum(np.abs(np.log(scales * fixed / moving)), np.abs(np.log(scales)) + 0.1)
        return scales[np.argsort(doubt, kind="stable")]

    def _choose(self, scene: Scene, candidates: list[Candidate]) -> tuple[Candidate, Evidence]:
        """Return the best candidate, or the start if none beats chance, and its lead."""
        start = Candidate(np.eye(scene.grid.ndim + 1), 0.0)
        fixed, moving = content_widths(scene)

        def gap(one: Candidate, other: Candidate) -> float:
            width = min(fixed * matrices.mean_scale(other.pose), moving)
            return float(pose_gaps(one.pose, other.pose, scene.probes) / width)

        ranked = sorted(candidates, key=lambda each: -each.support)
        strong = (each for each in ranked if each.support >= _NEEDED)
        best = next((each for each in strong if self.allowed(scene, each.pose[None])[0]), start)
        rival = next((each for each in ranked if gap(each, best) > _APART), None)
        margin = best.support / max(rival.support if rival else 0, _CHANCE)
        return best, Evidence(
            margin=margin, runner_up=scene.corrected(rival.pose) if rival else None
        )

    def _polished(
        self, scene: Scene, features: Features, best: Candidate
    ) -> tuple[np.ndarray, Landmarks]:
        """Match again, finely and with the pose undone. Return the pose and matches, best first."""
        posed, identity = scene.after(best.pose), np.eye(scene.grid.ndim + 1)
        matcher = matcher_for(posed, features, finely=True)
        if not matcher.is_usable:
            return best.pose, Landmarks.empty(scene.grid.ndim)
        (matches,) = matcher.match(identity[None, :-1, :-1])
        is_found = best.support >= _NEEDED
        nudge = consensus.refit(matches, identity, self.model) if is_found else identity
        agreement = consensus.agreement(matches, nudge) * is_found
        landmarks = Landmarks(
            matches.fixed,
            posed.start(matches.moving),
            roles=["fit" if share > 0 else "off" for share in agreement],
            fixed_unit=scene.pair.fixed.grid.unit,
            moving_unit=scene.pair.moving.grid.unit,
        )
        # A descriptor sees far enough to match on bare glass, where a person could not check it.
        merit = agreement * matches.likeness * _local_contrast(scene, matches.fixed)
        order = np.argsort(-merit, kind="stable")
        return best.pose @ nudge, replace(landmarks.subset(order), ids=())


def _local_contrast(scene: Scene, points: np.ndarray) -> np.ndarray:
    spacing = scene.spacing_for(128**2 if scene.grid.ndim == 2 else 48**3)
    level = scene.fixed(spacing)
    detail = (level.values - level.smooth(level.values, spacing)).abs().sum(dim=0, keepdim=True)
    found = sampling.sample(level.smooth(detail, spacing), level.grid, detail.new_tensor(points))
    return found[0].numpy(force=True)
