"""Deformable instance optimisation that does not fold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import matmul
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from napari_reg.deferred import Tensor
from napari_reg.geometry import Pair
from napari_reg.geometry.level import Level
from napari_reg.optimisation.flow import Flow
from napari_reg.optimisation.pull import Pull
from napari_reg.optimisation.scene import Scene
from napari_reg.optimisation.warp import Warp
from napari_reg.similarity.regularisers import REGULARISERS, Regulariser
from napari_reg.stages import optional
from napari_reg.stages.base import Progress, RefiningStage, setting
from napari_reg.transforms import Affine, DisplacementField, Transform

# A deformation that moves nothing further than this, in pixels of the finest copy, is only noise.
_NEGLIGIBLE = 0.35


class Deformable(RefiningStage):
    """Composes small smooth steps up the similarity, from coarse copies to fine ones."""

    title: ClassVar[str] = "Deformation"
    method: Literal["deformable"] = "deformable"

    smoothness: float = setting(
        0.5,
        "How much the deformation is smoothed after each step.",
        unit="cells",
        tune=(0.2, 2),
        ge=0,
        le=10,
    )
    coarse_stiffness: float = setting(
        1.0, "How many times more it is smoothed at the coarser resolutions.", ge=1, le=10
    )
    regulariser: Regulariser = setting(
        "diffusion",
        "What is smoothed away: 'diffusion' any stretch, 'bending' only changes of stretch, and "
        "'total-variation' all but sharp slips.",
    )
    steps: tuple[Annotated[int, Field(ge=1, le=10_000)], ...] = setting(
        (15, 25, 12), "Steps at each resolution, coarsest first.", min_length=1, max_length=8
    )
    step_size: float = setting(0.7, "The length of a step.", unit="px", tune=(0.3, 1.5), gt=0, le=2)
    step_smoothness: float = setting(
        0.65, "How much each step is smoothed.", unit="cells", tune=(0.3, 3), ge=0, le=50
    )
    cell: float = setting(
        1.0, "The deformation's finest cells, in pixels of the finest copy.", unit="px", ge=1, le=64
    )
    megapixels: float = setting(2.2, "The size of the finest copy.", unit="Mpx", gt=0.001, le=20)
    landmark_pull: float = setting(
        0.5, "The share of the fit landmarks' error that each step takes back.", ge=0, le=1
    )
    only_if_needed: bool = optional.only_if_needed()
    polish: bool = setting(
        False, "Carry on with the deformation so far, such as a network's, instead of adding one."
    )
    inverse_consistent: bool = setting(
        False, "Also align the other way round, and make the two agree. Takes twice as long."
    )
    project_gradients: bool = setting(
        False, "Where similarity and regulariser pull against each other, drop the conflict."
    )

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        *outer, last = start.parts
        field = last if self.polish and type(last) is DisplacementField else None
        base = reduce(matmul, outer or [Affine.identity(pair.ndim)]) if field else start
        scene = self.scene(pair, base.with_units(start.fixed_unit, start.moving_unit))
        scene.require_overlap()
        steps = self._steps(scene, field)
        return optional.if_needed(steps, pair, start) if self.only_if_needed else steps

    def _steps(self, scene: Scene, first: DisplacementField | None) -> Iterator[Progress]:
        finest = scene.spacing_for(self.megapixels * 1e6)
        spacings = scene.ladder(finest, len(self.steps))
        counts = self.steps[-len(spacings) :]
        # Finer levels count for more of the progress, as they take longer.
        costs = [3**level for level in range(len(counts))]
        done, total = 0, int(np.dot(costs, counts)) + 1
        warps: list[Warp] = []
        for spacing, count, cost in zip(spacings, counts, costs):
            fixed, moving = scene.levels(spacing, reach=8 * spacings[0] / spacing)
            fixed = fixed.trimmed()
            lattice = fixed.grid.coarsened(max(spacing, self.cell * finest))
            flows = self._flows(fixed, moving, 1 if spacing == finest else self.coarse_stiffness)
            if not warps:
                there = Warp.of(first, fixed.values) if first else Warp.zero(lattice, fixed.values)
                warps = [there, replace(there, shift=-there.shift)][: len(flows)]
            warps = [warp.on(lattice) for warp in warps]
            pulls = scene.landmarks and self.landmark_pull
            pull = Pull(scene.landmarks, warps[0], self.landmark_pull) if pulls else None
            length = self.step_size * spacing / max(spacing, self.cell * finest)
            for step in range(count):
                settling = 1 - 0.5 * step / count if spacing == finest else 1
                warps, score = _advance(flows, warps, length * settling, pull)
                done += cost
                yield Progress(done, total, score, scene.corrected(warps[0].transform()))
            warps = [warp.unfolded() for warp in warps]

        field = warps[0].transform()
        moves = float(field.vectors.square().sum(dim=0).max()) > (_NEGLIGIBLE * finest) ** 2
        yield Progress(total, total, score, scene.corrected(field) if moves else scene.start)

    def _flows(self, fixed: Level, moving: Level, stiffness: float) -> list[Flow]:
        """Return the forward flow and, for inverse consistency, the backward one."""
        sides = [(fixed, moving)]
        if self.inverse_consistent:
            sides.append((moving.resampled(fixed.grid), fixed))

        def relax(shift: Tensor) -> Tensor:
            return REGULARISERS[self.regulariser](shift, stiffness * self.smoothness)

        return [
            Flow(self.similarity(*levels), relax, self.step_smoothness, self.project_gradients)
            for levels in sides
        ]


def _advance(
    flows: list[Flow], warps: list[Warp], length: float, pull: Pull | None
) -> tuple[list[Warp], Any]:
    """Take one step, without waiting for the device: the score stays there."""
    (forward, score), *others = (flow.advance(warp, length) for flow, warp in zip(flows, warps))
    backwards = [backward.reconciled(forward) for backward, _ in others]
    for backward, _ in others:
        forward = forward.reconciled(backward)
    return [pull(forward) if pull else forward, *backwards], score
