"""A pair as a stage sees it: both images in the fixed world, through the transform so far."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_reg.deferred import torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Landmarks, Pair, matrices, sampling
from napari_reg.geometry.echoes import echo_sources, echoes
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation
from napari_reg.optimisation.poses import Leash
from napari_reg.similarity.structure import separate_structures, structure
from napari_reg.transforms import Affine, Transform


@dataclass(frozen=True, eq=False)
class Scene:
    """A stage finds a correction within the fixed world, and its outcome is `start @ correction`.

    So no stage needs to know what kind of transform it starts from, or the moving image's unit.
    """

    pair: Pair
    start: Transform
    preparation: Preparation

    @property
    def grid(self) -> Grid:
        return self.pair.pyramids(self.preparation)[0].finest.grid

    @property
    def width(self) -> float:
        """The mean side of the fixed image, in its world units."""
        return float(np.prod(self.grid.extent) ** (1 / self.grid.ndim))

    @cached_property
    def probes(self) -> np.ndarray:
        """Points halfway to the fixed image's corners, at which to compare transforms."""
        return (self.grid.corners + self.grid.centre) / 2

    @cached_property
    def scale(self) -> float:
        """Moving world units per fixed world unit."""
        if isinstance(self.start, Affine):
            return float(matrices.mean_scale(self.start.matrix))
        stretch = np.abs(np.linalg.det(self.start.jacobian(self.probes))).mean()
        return float(stretch ** (1 / self.grid.ndim))

    @property
    def moving_grid(self) -> Grid:
        return self.pair.pyramids(self.preparation)[1].finest.grid

    @property
    def finest(self) -> float:
        """The spacing below which one of the images has nothing more to show."""
        return float(max(self.grid.spacing.min(), self.moving_grid.spacing.min() / self.scale))

    @cached_property
    def landmarks(self) -> Landmarks:
        """The pairs to fit, with their moving side in the fixed world."""
        pairs = self.pair.landmarks or Landmarks.empty(self.grid.ndim)
        moving = self.start.inverse()(pairs.moving) if pairs else pairs.moving
        return replace(pairs, moving=moving, moving_unit=pairs.fixed_unit)

    def leash(self, slack: float, since: Scene | None = None) -> Leash | None:
        """Return a test of which corrections add at most `slack` to the landmarks' mean error.

        `slack` is in per cent of the image's width. The error is counted from this scene's start,
        or from that of an earlier one, `since`.
        """
        if not self.landmarks:
            return None
        fixed, moving = self.landmarks.fixed, self.landmarks.moving

        def errors(poses: np.ndarray) -> np.ndarray:
            mapped = fixed @ poses[:, :-1, :-1].mT + poses[:, None, :-1, -1]
            return np.linalg.norm(mapped - moving, axis=-1).mean(axis=-1)

        first = (since or self).landmarks
        limit = (
            np.linalg.norm(first.fixed - first.moving, axis=-1).mean() + slack / 100 * self.width
        )
        limit = max(limit, errors(np.eye(self.grid.ndim + 1)[None])[0])  # staying is always allowed
        return lambda poses: errors(poses) <= limit

    def corrected(self, correction: Transform | np.ndarray) -> Transform:
        return self.start @ (
            Affine(correction) if isinstance(correction, np.ndarray) else correction
        )

    def after(self, correction: Transform | np.ndarray) -> Scene:
        return replace(self, start=self.corrected(correction))

    def fixed(self, spacing: float) -> Level:
        return self.pair.pyramids(self.preparation)[0].at(spacing)

    def moving(self, spacing: float) -> Level:
        """Return the moving image in the fixed world. Under an affine start no pixel changes."""
        level = self.pair.pyramids(self.preparation)[1].at(spacing * self.scale)
        if isinstance(self.start, Affine):
            return level.placed(np.linalg.inv(self.start.matrix))
        grid = self.grid.coarsened(spacing)
        grid = grid.padded(np.array(grid.shape) // 8 + 2)
        return self._pulled(level, grid)

    def _pulled(self, moving: Level, onto: Grid) -> Level:
        to_cube = Affine(sampling.world_to_cube(moving.grid)) @ self.start
        values, weight = moving.sample(to_cube.map_grid(onto, moving.values).contiguous())
        return Level(values, onto, weight)

    def levels(self, spacing: float, reach: float = 8) -> tuple[Level, Level]:
        """Return fixed and moving, each cropped to within `reach` pixels of the other."""
        fixed, moving = self.fixed(spacing), self.moving(spacing)
        margin = reach * spacing
        fixed = fixed.near((moving.trimmed() if moving.weight is not None else moving).grid, margin)
        fixed = fixed.trimmed() if fixed.weight is not None else fixed
        moving = moving.near(fixed.grid, margin)
        if self.preparation.contrast != "echo":
            return fixed, moving
        # The ultrasound is the one that covers less.
        if self.overlap[0] >= self.overlap[1]:
            return echoes(fixed), echo_sources(moving)
        return echo_sources(fixed), echoes(moving)

    def structures(self, spacing: float, reach: float = 8) -> tuple[Level, Level]:
        fixed, moving = self.levels(spacing, reach)
        if self.preparation.contrast != "echo":
            return structure(fixed, spacing), structure(moving, spacing)
        return separate_structures(fixed, spacing), separate_structures(moving, spacing)

    def spacing_for(self, pixels: float) -> float:
        """Return the spacing at which the part of the fixed image in play has about `pixels`."""
        fixed_share, moving_share = self.overlap
        # The smaller image is in play, also where it misses the other so far.
        in_play = min(1, fixed_share / moving_share) if moving_share > 0 else 1
        share = max(in_play * self._valid_share, 1e-3)
        return max(self.grid.spacing_for(pixels / share), self.finest)

    def ladder(self, finest: float, levels: int) -> list[float]:
        """Return spacings that halve down to `finest`, without those that leave too few pixels."""
        coarsest = self.spacing_for(10**self.grid.ndim)
        spacings = [finest * 2**level for level in reversed(range(1, levels))]
        return [*(spacing for spacing in spacings if spacing <= coarsest), finest]

    @cached_property
    def overlap(self) -> tuple[float, float]:
        """The shares of the valid fixed and of the valid moving image that the other covers."""
        fixed, moving = self.thumbnails
        weight = self._pulled(moving, fixed.grid).valid
        shared = float((weight * fixed.valid).sum()) * abs(np.linalg.det(fixed.grid.affine))
        sizes = [
            float(level.valid.sum()) * abs(np.linalg.det(level.grid.affine))
            for level in (fixed, moving)
        ]
        return shared / sizes[0], min(1, shared * self.scale**self.grid.ndim / sizes[1])

    def require_overlap(self) -> None:
        if max(self.overlap) < 0.01:
            raise InputError(
                "The images do not overlap where their headers or the starting transform put "
                "them; check the files and masks, or give a few landmarks to fit."
            )

    @property
    def _valid_share(self) -> float:
        return float(torch.mean(self.thumbnails[0].valid))

    @cached_property
    def thumbnails(self) -> tuple[Level, Level]:
        pixels = 128**2 if self.grid.ndim == 2 else 40**3
        fixed, moving = (
            pyramid.at(pyramid.finest.grid.spacing_for(pixels))
            for pyramid in self.pair.pyramids(self.preparation)
        )
        return fixed, moving
