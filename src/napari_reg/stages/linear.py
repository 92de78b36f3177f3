"""Multi-resolution refinement of a translation, rigid, similarity or affine transform."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from napari_reg.geometry import Pair
from napari_reg.optimisation.poses import Objective, climb_poses
from napari_reg.stages.base import Progress, RefiningStage, landmark_slack, setting
from napari_reg.transforms import LinearModel, Transform


class Linear(RefiningStage):
    """Climbs the similarity from the transform so far, on ever finer copies of the images."""

    title: ClassVar[str] = "Linear refinement"
    method: Literal["linear"] = "linear"

    model: LinearModel = setting("affine", "The kind of transform to add.")
    levels: int = setting(3, "How many resolutions, each twice the last.", ge=1, le=8)
    steps: int = setting(20, "The most steps at each resolution.", ge=1, le=1000)
    megapixels: float = setting(
        0.1, "The size of the finest copy.", unit="Mpx", tune=(0.03, 0.4), gt=0.001, le=20
    )
    slack: float = landmark_slack()

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        scene = self.scene(pair, start)
        scene.require_overlap()
        spacings = scene.ladder(scene.spacing_for(self.megapixels * 1e6), self.levels)
        leash = scene.leash(self.slack)
        total = len(spacings) * (self.steps + 1)
        poses = np.eye(pair.ndim + 1)[None]
        for level, spacing in enumerate(spacings):
            similarity = self.similarity(*scene.levels(spacing, reach=8 * spacings[0] / spacing))
            climb = climb_poses(
                Objective.of(similarity), poses, self.model, self.steps, allows=leash
            )
            for step, (poses, scores) in enumerate(climb, start=level * (self.steps + 1) + 1):
                yield Progress(step, total, float(scores[0]), scene.corrected(poses[0]))
