"""Deformable instance optimisation that does not fold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Pair, filters, sampling
from napari_reg.geometry.level import Level
from napari_reg.optimisation.warp import Warp
from napari_reg.similarity import Measure, Similarity, make_similarity
from napari_reg.similarity.regularisers import REGULARISERS, Regulariser
from napari_reg.stages.base import MEASURES, ImageStage, Progress, setting
from napari_reg.transforms import Transform

P = dict(b1=0.7, b2=0.9, eps=0.1, comp=1, fine=1.0, decay=0.0)

class Deformable(ImageStage):
    """Composes small smooth steps up the similarity, from coarse copies to fine ones."""

    title: ClassVar[str] = "Deformation"
    method: Literal["deformable"] = "deformable"

    measure: Measure = setting("ncc", MEASURES)
    smoothness: float = setting(
        0.5, "How much the deformation is smoothed after each step.", unit="cells", ge=0, le=10
    )
    regulariser: Regulariser = setting(
        "diffusion",
        "What is smoothed away: 'diffusion' any stretch, 'bending' only changes of stretch, and "
        "'total-variation' all but sharp slips.",
    )
    steps: tuple[Annotated[int, Field(ge=1, le=10_000)], ...] = setting(
        (60, 30, 8), "Steps at each resolution, coarsest first.", min_length=1, max_length=8
    )
    step_size: float = setting(0.5, "The length of a step.", unit="cells", gt=0, le=2)
    step_smoothness: float = setting(1.2, "How much each step is smoothed.", unit="cells", ge=0, le=50)
    cell: float = setting(
        2.0, "The finest spacing of the deformation, in pixels of the finest copy.", unit="px", ge=1, le=64
    )
    radius: int = setting(2, "The half-width of local correlation's window.", unit="px", ge=1, le=32)
    megapixels: float = setting(8.0, "The size of the finest copy.", unit="Mpx", gt=0.001, le=20)
    landmark_pull: float = setting(
        0.5, "The share of the fit landmarks' error that each step takes back.", ge=0, le=1
    )

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        scene = self.scene(pair, start)
        scene.require_overlap()
        finest = max(scene.grid.spacing_for(self.megapixels * 1e6), scene.finest)
        spacings = scene.ladder(finest, len(self.steps))
        counts = self.steps[-len(spacings) :]
        # Finer levels count for more of the progress, as they take longer.
        costs = [2**level for level in range(len(counts))]
        done, total = 0, int(np.dot(costs, counts))
        warp = None
        for spacing, count, cost in zip(spacings, counts, costs):
            if spacing == finest: spacing *= P["fine"]
            fixed = _without_margins(scene.fixed(spacing))
            similarity = make_similarity(self.measure, fixed, scene.moving(spacing), self.radius)
            lattice = fixed.grid.coarsened(max(spacing, self.cell * finest))
            warp = warp.on(lattice) if warp else Warp.zero(lattice, fixed.values)
            stride = _Stride(self.step_size * min(1, spacing / (self.cell * finest)) ** 0.5)
            for step in range(1, count + 1):
                score, forces = _forces(similarity, warp)
                forces = filters.gaussian(forces, [self.step_smoothness] * pair.ndim)
                move = stride.along(forces) * (1 - P["decay"] * step / count)
                warp = warp.after(move) if P["comp"] else replace(warp, shift=warp.shift + move)
                warp = replace(warp, shift=REGULARISERS[self.regulariser](warp.shift, self.smoothness))
                if scene.landmarks and self.landmark_pull:
                    warp = warp.pulled(scene.landmarks, self.landmark_pull)
                if step == count:
                    warp = warp.unfolded()
                done += cost
                yield Progress(done, total, float(score), scene.corrected(warp.transform()))


class _Stride:
    """Turns forces into steps: with momentum, and scaled by their running size at each place."""

    def __init__(self, length: float) -> None:
        self._length, self._count = length, 0

    def along(self, forces: Tensor) -> Tensor:
        power = forces[0].square()
        for component in forces[1:]:
            power.addcmul_(component, component)
        self._count += 1
        if self._count == 1:
            self._momentum, self._power = forces, power
        else:
            self._momentum.lerp_(forces, max(1 - P["b1"], 1 / self._count))
            self._power.lerp_(power, max(1 - P["b2"], 1 / self._count))
        size = self._power.sqrt()
        # Forces far below the typical one are noise, and must not be scaled up to a full step.
        return self._momentum * (self._length / size.add_(P["eps"] * size.mean() + 1e-30))


def _forces(similarity: Similarity, warp: Warp) -> tuple[Tensor, Tensor]:
    """Return the score, and the direction in which each of the warp's cells would raise it."""
    fixed, moving = similarity.fixed, similarity.moving
    cube = warp.cube(moving.grid, fixed.grid.shape)
    if fixed.weight is None and moving.weight is None:
        warped = sampling.sample_cube(moving.values, cube)
        score, forces = similarity.forces(warped[None], None)
        forces = filters.resize(forces[0], warp.grid.shape)
        inside = moving.inside(cube if warp.grid.shape == fixed.grid.shape else warp.cube(moving.grid))
        forces *= inside
    else:
        warped, weight = moving.sample(cube)
        score, forces = similarity.forces(warped[None], weight.mul_(fixed.valid)[None])
        forces = filters.resize(forces[0], warp.grid.shape)
    return score, forces.mul_(fixed.grid.size)


def _without_margins(level: Level, keep: int = 4) -> Level:
    """Crop away the flat or masked-out margins, which have nothing to align."""
    content = level.values.amax(dim=0) > 0 if level.weight is None else level.weight[0] > 0
    start, stop = [], []
    for axis, size in enumerate(level.grid.shape):
        used = content.movedim(axis, 0).flatten(1).any(dim=1).nonzero()[:, 0].tolist() or [0, size]
        start.append(max(used[0] - keep, 0))
        stop.append(min(used[-1] + keep + 1, size))
    return level.cropped(start, stop)
