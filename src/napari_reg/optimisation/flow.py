"""One resolution of deformable optimisation: forces, made into steps, composed into a warp."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters, sampling
from napari_reg.optimisation.warp import Warp
from napari_reg.similarity import Similarity

_MOMENTUM = 0.7
_MEMORY = 0.9


class Flow:
    """Steps have momentum, and are scaled by their running size at each place, as in Adam.

    `relax` is the regulariser's own step. With `project`, it and the similarity's step each lose
    the part that would undo the other (gradient surgery; Yu et al., NeurIPS 2020).
    """

    def __init__(
        self,
        similarity: Similarity,
        relax: Callable[[Tensor], Tensor],
        step_smoothness: float,
        project: bool = False,
    ) -> None:
        self.similarity, self._relax, self._project = similarity, relax, project
        self._sigmas = [step_smoothness] * similarity.ndim
        self._count = 0

    def advance(self, warp: Warp, length: float) -> tuple[Warp, Tensor]:
        """Return the warp after a step of about `length` cells, and its score before it."""
        score, forces = self._forces(warp)
        step = self._step(filters.gaussian(forces, self._sigmas)).mul_(length)
        if not self._project:
            return replace(warp, shift=self._relax(warp.after(step).shift)), score
        step, relaxation = projected(step, self._relax(warp.shift) - warp.shift)
        return replace(warp, shift=warp.shift + relaxation).after(step), score

    def _forces(self, warp: Warp) -> tuple[Tensor, Tensor]:
        fixed, moving = self.similarity.fixed, self.similarity.moving
        cube = warp.cube(moving.grid, fixed.grid.shape)
        if fixed.weight is None and moving.weight is None:  # twice as fast without weights
            warped = sampling.sample_working(moving.values, cube)
            score, forces = self.similarity.forces(warped[None], None)
            forces *= moving.inside(cube)
        else:
            warped, weight = moving.sample(cube)
            score, forces = self.similarity.forces(warped[None], weight.mul_(fixed.valid)[None])
        return score[0], filters.resize(forces[0], warp.grid.shape).mul_(fixed.grid.size)

    def _step(self, forces: Tensor) -> Tensor:
        power = forces[0].square()
        for component in forces[1:]:
            power.addcmul_(component, component)
        self._count += 1
        if self._count == 1:
            self._momentum, self._power = forces, power
        else:
            self._momentum.lerp_(forces, max(1 - _MOMENTUM, 1 / self._count))
            self._power.lerp_(power, max(1 - _MEMORY, 1 / self._count))
        size = self._power.sqrt()
        # Forces well below the typical one are noise, and must not be scaled up to a full step.
        return self._momentum / size.add_(size.mean() + 1e-30)


def projected(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return two steps, each without its part against the other if they conflict."""
    conflict = torch.dot(first.flatten(), second.flatten()).clamp(max=0)
    return (
        first - second * (conflict / (second.square().sum() + 1e-30)),
        second - first * (conflict / (first.square().sum() + 1e-30)),
    )
