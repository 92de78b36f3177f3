"""The pose from a trained network, which relates each image to a reference space."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np

from napari_reg.geometry import Pair, matrices
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation
from napari_reg.networks import weights_file
from napari_reg.networks.background import without_background
from napari_reg.networks.blueprints import PoseBlueprint
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.sweep import rotations
from napari_reg.stages.base import Progress, Stage, landmark_slack, setting
from napari_reg.transforms import Transform

_TURNS = 8


class Pose(Stage):
    """Never compares the two images, so no similarity can lead it into a wrong optimum."""

    title: ClassVar[str] = "Pose network"
    method: Literal["pose"] = "pose"

    weights: str = setting(
        "pose",
        "'pose' for the shipped network, which knows coronal brain slices, or a file from "
        "'napari-reg train pose'.",
    )
    slack: float = landmark_slack()

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        network = weights_file.cached(self.weights, PoseBlueprint, pair.ndim, pair.device)
        scene = Scene(pair, start, Preparation())
        spacing = scene.grid.spacing_for((2 * network.blueprint.size) ** pair.ndim)
        fixed, moving = (self._pose(network, side(spacing)) for side in (scene.fixed, scene.moving))
        correction, leash = moving @ np.linalg.pinv(fixed), scene.leash(self.slack)
        is_usable = np.linalg.det(correction) > 1e-6 and (not leash or leash(correction[None])[0])
        yield Progress(1, 1, 0.0, scene.corrected(correction) if is_usable else start)

    def _pose(self, network: Any, level: Level) -> np.ndarray:
        """Return the map from the reference into the world: the median over turned windows."""
        from napari_reg.networks.pose import seen_through, window_of

        level = without_background(level)
        turns = np.tile(np.eye(level.grid.ndim), (_TURNS, 1, 1))
        turns[:, :2, :2] = rotations(2, 360 / _TURNS)
        windows = window_of(level) @ matrices.homogeneous(turns)
        found = network(seen_through(level, windows, network.blueprint.size))
        weights_file.check_answer(found, self.weights)
        return np.median(windows @ found.numpy(force=True), axis=0)
