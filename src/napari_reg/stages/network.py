"""A deformation from a trained network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from napari_reg.deferred import Tensor
from napari_reg.geometry import Grid, Pair
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation
from napari_reg.networks import weights_file
from napari_reg.networks.background import without_background
from napari_reg.networks.blueprints import DeformationBlueprint, View
from napari_reg.networks.flows import Estimate
from napari_reg.networks.iterstop import IterStop, StopMeasure
from napari_reg.networks.views import CONTRASTS, viewed
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.warp import Warp
from napari_reg.stages import optional
from napari_reg.stages.base import Progress, Stage, ignore_padding, setting
from napari_reg.transforms import Transform

if TYPE_CHECKING:
    from napari_reg.networks.deformation import DeformationNetwork

# How far past the part that both images cover the network still looks, as a share of its width.
_MARGIN = 0.12
_MAX_PIXELS = {2: 1536**2, 3: 176**3}
# Those limits hold up to so many features a pixel; a wider network is shown fewer pixels.
_FEATURES = 8


class Network(Stage):
    """Shows the network both images upright in the fixed world, at the size that it learnt."""

    title: ClassVar[str] = "Pretrained network"
    method: Literal["network"] = "network"

    weights: str = setting(
        "brain",
        "'brain', 'symmetric' or 'multimodal' for a shipped network, or a file from "
        "'napari-reg train'.",
    )
    zoom: float = setting(
        1.0, "How much larger than in training the images are shown.", ge=0.25, le=4
    )
    iterations: int = setting(
        1, "The most runs of each level's estimator; IterStop may end sooner.", ge=1, le=50
    )
    stop_measure: StopMeasure = setting("ncc", "The similarity whose gain IterStop watches.")
    threshold: float = setting(
        0.0,
        "The gain below which a level ends. 0 is the usual one: 0.005 for 'ncc', 0.001 for 'mae', "
        "0.0001 for 'mse' and 0.1 for 'psnr'.",
        ge=0,
        le=10,
    )
    ignore_padding: bool = ignore_padding()
    only_if_needed: bool = optional.only_if_needed()

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        network = weights_file.cached(self.weights, DeformationBlueprint, pair.ndim, pair.device)
        preparation = Preparation(CONTRASTS[network.blueprint.view], self.ignore_padding)
        scene = Scene(pair, start, preparation)
        scene.require_overlap()
        steps = self._steps(scene, network)
        return optional.if_needed(steps, pair, start) if self.only_if_needed else steps

    def _steps(self, scene: Scene, network: DeformationNetwork) -> Iterator[Progress]:
        blueprint = network.blueprint
        lattice = _lattice(scene, blueprint, self.zoom)
        fixed, moving = _views(scene, lattice, blueprint.view)
        stop, runs = IterStop(self.iterations, self.stop_measure, self.threshold), Counter[int]()
        total = len(blueprint.widths) * self.iterations + 1
        for estimate in network.estimates(fixed, moving, stop):
            weights_file.check_answer(estimate.flow, self.weights)
            runs[estimate.level] += 1
            step = estimate.level * self.iterations + runs[estimate.level]
            note = f"level {estimate.level + 1}, run {runs[estimate.level]}"
            transform = scene.corrected(_transform(estimate, lattice))
            yield Progress(step, total, estimate.likeness, transform, note=note)
        transform = scene.corrected(_transform(estimate, lattice, unfold=True))
        figures = {"iterations": list(runs.values())}
        yield Progress(total, total, estimate.likeness, transform, figures=figures)


def _views(scene: Scene, lattice: Grid, view: View) -> list[Tensor]:
    spacing = float(lattice.spacing[0])
    levels = [side(spacing).resampled(lattice) for side in (scene.fixed, scene.moving)]
    # The edge of one image's mask or frame would pass for an outline. Two masks are outlines.
    if view == "intensity" and (scene.pair.fixed.mask is None or scene.pair.moving.mask is None):
        shared = levels[0].valid.minimum(levels[1].valid)
        levels = [replace(level, weight=shared) for level in levels]
    return [viewed(level, view).values[None] for level in levels]


def _lattice(scene: Scene, blueprint: DeformationBlueprint, zoom: float) -> Grid:
    """Return an upright grid on which what both images cover is as wide as in training.

    It is the same whichever image is the fixed one, as a symmetric network needs.
    """
    ndim, coarse = scene.grid.ndim, scene.spacing_for(64**2 if scene.grid.ndim == 2 else 40**3)
    levels = [scene.fixed(coarse), scene.moving(coarse)]
    if blueprint.view == "intensity":
        levels = [without_background(level) for level in levels]
    lows, highs = np.stack([_bounds(level) for level in levels], axis=1)
    low, high = lows.max(axis=0), highs.min(axis=0)
    if (high - low < 2 * coarse).any():  # the frames overlap, but not what is in them
        lows, highs = lows - coarse, highs + coarse
        low, high = lows.min(axis=0), highs.max(axis=0)
    width = np.prod(high - low) ** (1 / ndim)
    low = np.maximum(low - _MARGIN * width, lows.min(axis=0))
    high = np.minimum(high + _MARGIN * width, highs.max(axis=0))
    most = _MAX_PIXELS[ndim] * min(1, _FEATURES * blueprint.cell**ndim / blueprint.widths[0])
    spacing = max(width / (blueprint.size * zoom), (np.prod(high - low) / most) ** (1 / ndim))
    multiple = blueprint.multiple
    counts = np.maximum(np.ceil((high - low) / spacing / multiple), 2).astype(int) * multiple
    return Grid.upright(counts[::-1], spacing, (low + high - (counts - 1) * spacing) / 2)


def _bounds(level: Level) -> np.ndarray:
    """Return the lowest and highest world coordinates of what is neither empty nor masked."""
    amount = level.values.mean(dim=0)
    content = (amount > 0.5 * amount.mean()) & (level.valid[0] > 0.5)
    points = level.grid.index_to_world(content.nonzero().numpy(force=True))
    points = points if len(points) > 2**level.grid.ndim else level.grid.corners
    return np.array([points.min(axis=0), points.max(axis=0)])


def _transform(estimate: Estimate, lattice: Grid, unfold: bool = False) -> Transform:
    def field(flow: Tensor) -> Transform:
        warp = Warp(lattice.resized(flow.shape[2:]), flow[0])
        return (warp.unfolded() if unfold else warp).transform()

    if estimate.fixed_flow is None:
        return field(estimate.flow)
    return field(estimate.flow) @ field(estimate.fixed_flow).inverse()
