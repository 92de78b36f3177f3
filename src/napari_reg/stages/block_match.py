"""Block matching with a robust fit, after Ourselin et al. (2001) and Modat et al. (2014)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from napari_reg.geometry import Landmarks, Pair, Role, matrices
from napari_reg.optimisation.blocks import MIN_BLOCKS, BlockScores, choose_blocks, match_blocks
from napari_reg.optimisation.poses import climb_poses, distinct, pose_gaps, summit
from napari_reg.optimisation.scene import Scene
from napari_reg.quality import Evidence
from napari_reg.stages.base import ImageStage, Progress, landmark_slack, setting
from napari_reg.transforms import LinearModel, Transform

# In pixels: the images' width in the first pass, half a block's side, how far later passes look,
# and how far away a pose must be to count as another one.
_ACROSS = {2: 80, 3: 24}
_RADIUS = 4
_FINE_REACH = 4
_APART = 4
_LOOKS = 3
# Wrong poses reach about 1.6 times their runner-up's score.
_CLEAR_MARGIN = 1.8


@dataclass(frozen=True)
class _Pass:
    """The blocks of one scene, and the poses that they lead to, best first."""

    scene: Scene
    blocks: BlockScores
    poses: np.ndarray
    scores: np.ndarray

    @property
    def outcome(self) -> Scene:
        return self.scene.after(self.poses[0])

    def progress(self, step: int, total: int, evidence: Evidence) -> Progress:
        return Progress(step, total, float(self.scores[0]), self.outcome.start, evidence)

    def matches(self) -> Landmarks:
        blocks = self.blocks
        found = blocks.grid.index_to_world(blocks.centres + blocks.best_shifts())
        misses = np.linalg.norm(matrices.apply(self.poses[0], blocks.points) - found, axis=1)
        limit = 1.5 * blocks.grid.spacing.min()
        roles: list[Role] = ["fit" if miss < limit else "off" for miss in misses]
        return Landmarks(blocks.points, self.scene.start(found), roles=roles)


class BlockMatch(ImageStage):
    """Scores small blocks at every nearby shift, and finds the pose that suits the most of them.

    No block commits to its own best match, and each one's vote is bounded, so blocks that match
    nothing, as in a cavity or a shadow, do not drag the fit.
    """

    title: ClassVar[str] = "Block matching"
    method: Literal["blocks"] = "blocks"

    model: LinearModel = setting("rigid", "The kind of transform to add.")
    reach: float = setting(
        40.0,
        "How far the first pass looks, as a share of the images' width.",
        unit="%",
        tune=(20, 60),
        gt=0,
        le=60,
    )
    blocks: int = setting(
        700, "How many blocks to match.", tune=(300, 1500), ge=MIN_BLOCKS, le=5000
    )
    starts: int = setting(300, "How many poses the first pass starts from.", ge=1, le=5000)
    passes: int = setting(3, "How many resolutions, each 1.4 times the last.", ge=2, le=6)
    slack: float = landmark_slack()

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        scene = self.scene(pair, start)
        scene.require_overlap()
        match = partial(self._pass, scene)
        across = _ACROSS[pair.ndim]
        coarsest = scene.spacing_for(across**pair.ndim)
        spacings = [max(coarsest / 1.4**level, scene.finest) for level in range(self.passes)]
        wide = match(
            scene, coarsest, max(2, round(self.reach / 100 * across)), self.starts, self.blocks // 2
        )
        if wide is None:
            yield Progress(1, 1, 0.0, start)
            return
        total = self.passes + 1
        yield wide.progress(1, total, Evidence())

        # Blocks were cut at the wrong turn for most poses, so the best few get a fair second look.
        rows = distinct(wide.poses, wide.scores, wide.blocks.points, _APART * coarsest, 2 * _LOOKS)
        looks: list[_Pass] = []
        for pose in wide.poses[rows]:
            look = match(scene.after(pose), spacings[1], _FINE_REACH, 20, self.blocks // 2)
            looks = sorted([*looks, *filter(None, [look])], key=lambda each: -each.scores[0])
            lead = _lead(looks, _APART * coarsest * scene.scale)
            if len(looks) >= _LOOKS and lead.margin:
                break
        best = looks[0] if looks else wide
        yield best.progress(2, total, lead)

        for step, spacing in enumerate(spacings[1:], start=3):
            for _ in range(3):  # again while the pose is still on its way
                best = match(best.outcome, spacing, _FINE_REACH, 20, self.blocks) or best
                yield best.progress(step, total, Evidence(matches=best.matches()))
                if pose_gaps(best.poses[0], np.eye(pair.ndim + 1), best.blocks.points) < spacing:
                    break

    def _pass(
        self, first: Scene, scene: Scene, spacing: float, reach: int, starts: int, count: int
    ) -> _Pass | None:
        """Match blocks and climb from `starts` poses, or return None if too few blocks fit."""
        fixed, moving = scene.structures(spacing, reach + _RADIUS)
        centres = choose_blocks(fixed, moving, _RADIUS, max(count, MIN_BLOCKS))
        if len(centres) < MIN_BLOCKS:
            return None
        blocks = match_blocks(fixed, moving, centres, _RADIUS, reach)
        leash = scene.leash(self.slack, since=first)
        scattered = self._scatter(blocks, starts)
        scattered = scattered[leash(scattered)] if leash else scattered
        smooth, sharp = blocks.objective(blur=1.0), blocks.objective()
        model: LinearModel = "translation" if self.model == "translation" else "rigid"
        poses, scores = summit(climb_poses(smooth, scattered, model, 15, 0.1, leash))
        poses = poses[distinct(poses, scores, blocks.points[::8], spacing, 30)]
        poses, scores = summit(climb_poses(sharp, poses, self.model, 15, allows=leash))
        order = np.argsort(-scores, kind="stable")
        return _Pass(scene, blocks, poses[order], scores[order])

    def _scatter(self, blocks: BlockScores, starts: int) -> np.ndarray:
        """Return the identity, then seeded random poses within the blocks' reach."""
        ndim, random = blocks.grid.ndim, np.random.default_rng(0)
        reach = blocks.reach * blocks.grid.spacing.min()
        shifts = random.normal(0, 0.35 * reach, (starts, ndim))
        spins = random.normal(0, 0.008 * blocks.reach, (starts, ndim, ndim)) * (
            self.model != "translation"
        )
        shifts[0], spins[0] = 0, 0
        turns = matrices.nearest_rotation(np.eye(ndim) + spins - spins.mT)
        return matrices.about(blocks.points.mean(axis=0), turns, shifts)


def _lead(looks: list[_Pass], apart: float) -> Evidence:
    """Return the margin of the first look over the best one that ended elsewhere, if one did."""
    for other in looks[1:]:
        best, runner_up, points = looks[0], other.outcome.start, looks[0].blocks.points
        if np.linalg.norm(runner_up(points) - best.outcome.start(points), axis=1).mean() > apart:
            margin = float(best.scores[0] / max(other.scores[0], 1e-6))
            return Evidence(margin, _CLEAR_MARGIN, runner_up)
    return Evidence()
