"""Discrete displacement search with coupled convex regularisation (ConvexAdam; Siebert et al.)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np

from napari_reg.deferred import Tensor
from napari_reg.geometry import Pair, filters
from napari_reg.optimisation.blocks import BlockScores, match_blocks
from napari_reg.optimisation.warp import Warp
from napari_reg.stages.base import ImageStage, Progress, setting
from napari_reg.transforms import Transform

_PIXELS = {2: 160**2, 3: 52**3}
_RADIUS = {2: 4, 3: 2}
_STRIDE = {2: 4, 3: 3}
# How hard each round ties a point's shift to its neighbours', per squared pixel.
_COUPLINGS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)


class DisplacementSearch(ImageStage):
    """Tries every shift at every point of a lattice, so it finds motion too large to climb to."""

    title: ClassVar[str] = "Displacement search"
    method: Literal["displacements"] = "displacements"

    reach: float = setting(
        10.0,
        "The largest shift, as a share of the fixed image's width.",
        unit="%",
        tune=(4, 15),
        gt=0,
        le=15,
    )
    smoothness: float = setting(
        1.5, "How far neighbouring points must agree.", unit="cells", tune=(0.5, 4), gt=0, le=10
    )

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        scene = self.scene(pair, start)
        scene.require_overlap()
        ndim, radius, stride = pair.ndim, _RADIUS[pair.ndim], _STRIDE[pair.ndim]
        spacing = max(scene.grid.spacing_for(_PIXELS[ndim]), scene.finest)
        reach = max(2, round(self.reach / 100 * scene.width / spacing))
        fixed, moving = scene.structures(spacing, reach + radius)
        shape = (np.array(fixed.grid.shape) - 2 * radius - 1) // stride + 1
        if shape.min() < 2:  # too small to hold blocks
            yield Progress(1, 1, 0.0, start)
            return
        centres = np.argwhere(np.ones(shape, bool)) * stride + radius
        blocks = match_blocks(fixed, moving, centres, radius, reach)
        lattice = fixed.grid.sublattice(shape.tolist(), radius, stride)
        for step, (shift, score) in enumerate(self._rounds(blocks, lattice.shape), start=1):
            warp = Warp(lattice, shift / stride)
            warp = warp.unfolded() if step == len(_COUPLINGS) else warp
            yield Progress(step, len(_COUPLINGS), score, scene.corrected(warp.transform()))

    def _rounds(self, blocks: BlockScores, shape: tuple[int, ...]) -> Iterator[tuple[Tensor, Any]]:
        """Alternate between each point's best shift near the smooth field, and smoothing."""
        ndim = len(shape)
        sigmas = [self.smoothness] * ndim
        scores = blocks.scores.flatten(1).T.reshape(-1, *shape)
        scores = filters.gaussian(scores, [1.0] * ndim).flatten(1).T.contiguous()
        scores /= scores.amax(dim=1).mean() + 1e-20
        shifts = scores.new_tensor(blocks.shifts.T)
        smooth = shifts.new_zeros(ndim, *shape)
        for coupling in _COUPLINGS:
            # score - coupling * |shift - smooth|², without the term that no choice changes
            gains = scores.addmm(smooth.flatten(1).T, shifts, alpha=2 * coupling)
            best = gains.sub_(shifts.square().sum(dim=0), alpha=coupling + 1e-4).argmax(dim=1)
            found = scores.gather(1, best[:, None]).view(shape)
            # Points with nothing to match follow their neighbours.
            trust = found.clamp(min=0).square() + 1e-3
            smooth = filters.gaussian(shifts[:, best].view(ndim, *shape) * trust, sigmas)
            smooth /= filters.gaussian(trust, sigmas)
            yield smooth, found.mean()
