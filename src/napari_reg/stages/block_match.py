"""Block matching with a robust fit, after Ourselin et al. (2001) and Modat et al. (2014)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from napari_reg.geometry import Landmarks, Pair, Role, matrices
from napari_reg.optimisation.blocks import MIN_BLOCKS, BlockScores, choose_blocks, match_blocks
from napari_reg.optimisation.poses import Leash, climb_poses, distinct, pose_gaps, summit
from napari_reg.optimisation.scene import Scene
from napari_reg.quality import Evidence
from napari_reg.stages.base import ImageStage, Progress, landmark_slack, setting
from napari_reg.transforms import Affine, LinearModel, Transform

# In pixels: half a block's side, how far later passes look, and how far a rival pose must be.
_RADIUS = 4
_FINE_REACH = 4
_APART = 4
# Unrelated volumes reach about 1.4.
_CLEAR_MARGIN = 1.6


class BlockMatch(ImageStage):
    """Scores small blocks at every nearby shift, and finds the pose that suits the most of them.

    No block commits to its own best match, and each one's vote is bounded, so blocks that match
    nothing, as in a cavity or a shadow, do not drag the fit.
    """

    title: ClassVar[str] = "Block matching"
    method: Literal["blocks"] = "blocks"

    model: LinearModel = setting("rigid", "The kind of transform to add.")
    reach: float = setting(
        30.0,
        "How far the first pass looks, as a share of the image's width.",
        unit="%",
        gt=0,
        le=50,
    )
    blocks: int = setting(700, "How many blocks to match.", ge=MIN_BLOCKS, le=5000)
    starts: int = setting(300, "How many poses the first pass starts from.", ge=1, le=5000)
    passes: int = setting(3, "How many resolutions, each 1.4 times the last.", ge=1, le=6)
    slack: float = landmark_slack()

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        scene = self.scene(pair, start)
        scene.require_overlap()
        across = 24 if pair.ndim == 3 else 80
        coarsest = scene.spacing_for(across**pair.ndim)
        for step in range(1, self.passes + 1):
            spacing = max(coarsest / 1.4 ** (step - 1), scene.finest)
            wide = step == 1
            reach = max(2, round(self.reach / 100 * across * 1.4)) if wide else _FINE_REACH
            fixed, moving = scene.structures(spacing, reach + _RADIUS)
            centres = choose_blocks(fixed, moving, _RADIUS, self.blocks)
            if len(centres) < MIN_BLOCKS:
                yield Progress(step, self.passes, 0.0, scene.start)
                continue
            leash = scene.leash(self.slack / 100 * scene.width / self.passes)
            blocks = match_blocks(fixed, moving, centres, _RADIUS, reach)
            poses, scores = self._fit(blocks, self.starts if wide else 1, leash)
            # Landmarks keep the pose near them. A rough starting transform does not.
            best = 0 if leash else int(scores.argmax())
            evidence = _evidence(scene, blocks, poses, scores, best)
            if not wide:  # no rival was looked for
                evidence = Evidence(matches=evidence.matches)
            scene = scene.after(poses[best])
            yield Progress(step, self.passes, float(scores[best]), scene.start, evidence)

    def _fit(
        self, blocks: BlockScores, starts: int, leash: Leash | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the summits that `starts` poses reach, that of the given pose first."""
        scattered = self._scatter(blocks, starts)
        smooth, sharp = blocks.objective(blur=1.0), blocks.objective()
        model: LinearModel = "translation" if self.model == "translation" else "rigid"
        poses, scores = summit(climb_poses(smooth, scattered, model, 15, 0.1, leash))
        rows = distinct(poses, scores, blocks.points[::8], blocks.grid.spacing.min(), 30)
        poses = poses[np.r_[0, rows[rows != 0]]]
        poses, scores = summit(climb_poses(sharp, poses, self.model, 15, allows=leash))
        # In case all climbed one hill, where they started from are rivals too.
        unclimbed = sharp.evaluate(scattered)[0].numpy(force=True)
        return np.concatenate([poses, scattered]), np.append(scores, unclimbed)

    def _scatter(self, blocks: BlockScores, starts: int) -> np.ndarray:
        """Return the identity, then seeded random poses within the blocks' reach."""
        ndim, random = blocks.grid.ndim, np.random.default_rng(0)
        reach = blocks.reach * blocks.grid.spacing.min()
        shifts = random.normal(0, 0.35 * reach, (starts, ndim))
        spins = random.normal(0, 0.08, (starts, ndim, ndim)) * (self.model != "translation")
        shifts[0], spins[0] = 0, 0
        turns = matrices.nearest_rotation(np.eye(ndim) + spins - spins.mT)
        return matrices.about(blocks.points.mean(axis=0), turns, shifts)


def _evidence(
    scene: Scene, blocks: BlockScores, poses: np.ndarray, scores: np.ndarray, best: int
) -> Evidence:
    pixel = blocks.grid.spacing.min()
    found = blocks.grid.index_to_world(blocks.centres + blocks.best_shifts())
    agrees = np.linalg.norm(Affine(poses[best])(blocks.points) - found, axis=1) < 1.5 * pixel
    roles: list[Role] = ["fit" if inlier else "off" for inlier in agrees]
    matches = Landmarks(blocks.points, scene.start(found), roles=roles)
    rivals = np.flatnonzero(pose_gaps(poses, poses[best], blocks.points) > _APART * pixel)
    if not len(rivals):
        return Evidence(matches=matches)
    rival = rivals[scores[rivals].argmax()]
    margin = float(scores[best] / max(scores[rival], 1e-6))
    runner_up = scene.corrected(poses[rival])
    return Evidence(margin, _CLEAR_MARGIN, runner_up, matches)
