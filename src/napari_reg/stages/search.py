"""A global search for the pose, with no hint and no weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from napari_reg.geometry import Pair, matrices, sampling
from napari_reg.geometry.level import Level
from napari_reg.optimisation.poses import Objective, climb_poses, distinct, pose_gaps, summit
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.sweep import rotations, sweep
from napari_reg.quality import Evidence
from napari_reg.similarity.structure import StructureCorrelation
from napari_reg.stages.base import Progress, SearchingStage, setting
from napari_reg.transforms import LinearModel, Transform

# Pixels across the images in a sweep. Steps of turn and scale move their rim by about 3 pixels.
_SIZE = {2: 56, 3: 22}
_SCALE_STEP = 1.12
# Poses to refine: more after a sweep over very many turns, whose ranking is rough.
_CANDIDATES, _MANY_CANDIDATES = 6, 24
# Wrong poses stay below twice their runner-up's score. Well above this, the search ends early.
_CLEAR_MARGIN = 2.5
# A volume that is turned further than the search looks has wrong poses of up to three times.
_CLEAR_IF_UPRIGHT = 3.5


@dataclass(frozen=True)
class _Attempt:
    """One sweep: around a scale (moving over fixed), at some pixels across."""

    scale: float
    size: float


class Search(SearchingStage):
    """Correlates small copies at every turn and shift, then refines and ranks the best few.

    It looks at other scales, and then more closely, only while no pose stands out.
    """

    title: ClassVar[str] = "Position search"
    method: Literal["search"] = "search"

    model: LinearModel = setting("affine", "The kind of transform that candidates are refined to.")
    max_turn: float = setting(180.0, "The largest rotation to try.", unit="°", ge=0, le=180)

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        scene = self.scene(pair, start)
        identity = np.eye(pair.ndim + 1)
        attempts = self._attempts(scene)
        clear = _CLEAR_IF_UPRIGHT if pair.ndim == 3 and self.max_turn < 180 else _CLEAR_MARGIN
        # Every refined pose with its significance, starting from the given one.
        poses, scores = np.empty((0, *identity.shape)), np.empty(0)
        for step, attempt in enumerate(attempts, start=1):
            scaled = scene.after(matrices.homogeneous(attempt.scale * np.eye(pair.ndim)))
            to_scaled = matrices.homogeneous(np.eye(pair.ndim) / attempt.scale)
            spacing = _spacing(scaled, attempt.size)
            coarse = StructureCorrelation(scaled.fixed(spacing), scaled.moving(spacing))
            found = []
            for linears in self._linears(pair.ndim, attempt.size):
                peaks = 1 if len(linears) > 30 else 4
                found.append(sweep(coarse.fixed, coarse.moving, linears, spacing, peaks))
                if pair.ndim == 3:  # slow enough to need a chance to cancel
                    yield Progress(step - 1, len(attempts), 0.0, start)
            swept, heights = map(np.concatenate, zip(*found))
            # One shift was kept for each turn, but a pattern that repeats has several.
            again = sweep(
                coarse.fixed, coarse.moving, swept[[heights.argmax()], :-1, :-1], spacing, 3
            )
            swept, heights = map(np.concatenate, zip(*found, again))
            count = _MANY_CANDIDATES if pair.ndim == 3 and len(swept) > 500 else _CANDIDATES
            candidates = swept[distinct(swept, heights, scene.probes, 4 * spacing, count)]
            if step == 1:
                candidates = np.concatenate([to_scaled[None], candidates])
            candidates, significance = self._refine(scaled, coarse, candidates, spacing, step == 1)
            poses = np.concatenate([poses, np.linalg.inv(to_scaled) @ candidates])
            scores = np.concatenate([scores, significance])

            best = int(np.where(self.allowed(scene, poses), scores, -np.inf).argmax())
            apart = 3 * spacing * matrices.mean_scale(poses[best])
            rivals = np.flatnonzero(pose_gaps(poses, poses[best], scene.probes) > apart)
            evidence = Evidence()
            if len(rivals):
                rival = rivals[scores[rivals].argmax()]
                margin = float(scores[best] / max(scores[rival], 1e-6))
                evidence = Evidence(margin, clear, scene.corrected(poses[rival]))
            is_clear = (evidence.margin or 0) >= 1.5 * clear
            total = step if is_clear else len(attempts)
            yield Progress(step, total, float(scores[best]), scene.corrected(poses[best]), evidence)
            if is_clear:
                return

    def _attempts(self, scene: Scene) -> list[_Attempt]:
        size = _SIZE[scene.grid.ndim]
        scales = [1.0]
        if not (scene.pair.is_calibrated or scene.pair.hinted) and self._rescales:
            stride = 3 * np.log(_SCALE_STEP)
            likely = np.log(_spread_ratio(scene))
            reach = round(np.log(self.max_scale) / stride)
            ladder = stride * np.arange(-reach, reach + 1)
            if self.max_scale > 1:  # however far off, the scale that the contents suggest
                ladder = np.union1d(ladder, stride * (round(likely / stride) + np.arange(-1, 2)))
            # The nearest first, with a head start for equal pixel sizes.
            distance = np.abs(ladder - likely) * np.where(ladder == 0, 0.5, 1)
            scales = np.exp(ladder[distance.argsort(kind="stable")]).tolist()
        attempts = [_Attempt(float(scale), size) for scale in scales]
        if scene.grid.ndim == 2:
            attempts += [_Attempt(float(scale), 1.6 * size) for scale in scales[:2]]
        return attempts

    @property
    def _rescales(self) -> bool:
        return self.model in ("similarity", "affine")

    def _linears(self, ndim: int, size: float) -> list[np.ndarray]:
        """Return the turns, mirrors and nearby scales to sweep, in batches."""
        turns = rotations(ndim, 370 / size) if self.model != "translation" else np.eye(ndim)[None]
        cosines = (np.trace(turns, axis1=1, axis2=2) - (ndim - 2)) / 2
        turns = turns[cosines >= np.cos(np.radians(self.max_turn)) - 1e-9]
        turns = self.with_mirrors(turns)
        if ndim == 2 and self._rescales:
            steps = round(size / _SIZE[2])
            scales = _SCALE_STEP ** (np.arange(-steps, steps + 1) * 3 / (2 * steps + 1))
            turns = np.concatenate([turns * scale for scale in scales])
        return np.array_split(turns, len(turns) // (2000 if ndim == 2 else 100) + 1)

    def _refine(
        self,
        scene: Scene,
        coarse: StructureCorrelation,
        poses: np.ndarray,
        spacing: float,
        keep_first: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the poses refined, and how many pixels' worth of structure each explains."""
        unrefined = poses
        poses, scores = summit(climb_poses(Objective.of(coarse), poses, self.model, 10, 0.05))
        rows = distinct(poses, scores, scene.probes, 3 * spacing, 3)
        poses = poses[np.r_[0, rows[rows != 0]] if keep_first else rows]
        spacing = max(spacing / 2, scene.finest)
        fine = StructureCorrelation(scene.fixed(spacing), scene.moving(spacing))
        poses, scores = summit(climb_poses(Objective.of(fine), poses, self.model, 8, 0.05))
        # In case all climbed one hill, where they started from are rivals too.
        poses = np.concatenate([poses, unrefined])
        scores = np.append(scores, Objective.of(fine).evaluate(unrefined)[0].numpy(force=True))
        return poses, scores * float(fine.fixed.valid.sum())


def _spacing(scene: Scene, size: float) -> float:
    """Return the spacing that gives the two images `size` pixels across, on average."""
    ndim = scene.grid.ndim
    fixed = scene.width
    moving = np.prod(scene.moving_grid.extent) ** (1 / ndim) / scene.scale
    # A small view of a large image still needs enough pixels, up to a bound on the work.
    spacing = min(np.sqrt(fixed * moving), 1.5 * min(fixed, moving)) / size
    return float(max(spacing, max(fixed, moving) / (size * (6 if ndim == 2 else 3)), scene.finest))


def _spread_ratio(scene: Scene) -> float:
    """Return the scale at which the contents of the two images would be equally wide."""
    fixed, moving = scene.thumbnails
    return _spread(moving) / scene.scale / _spread(fixed)


def _spread(level: Level) -> float:
    amount = level.values.mean(dim=0).flatten()
    mass = (amount > 0.5 * amount.mean()) * level.valid.flatten() + 1e-6
    mass /= mass.sum()
    points = sampling.lattice(level.grid.affine, level.grid.shape, mass).flatten(1)
    return float(((points - (points * mass).sum(dim=1, keepdim=True)).square() * mass).sum().sqrt())
