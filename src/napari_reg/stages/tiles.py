"""Refining a whole slide or a large volume tile by tile, down to its own pixels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

from napari_reg.geometry import Pair
from napari_reg.quality import Evidence
from napari_reg.slides import sites
from napari_reg.slides.matching import SIDE
from napari_reg.slides.refinement import Refinement
from napari_reg.slides.support import CONVINCING, reliability
from napari_reg.stages.base import Progress, Stage, setting
from napari_reg.transforms import Transform

_FEWEST = 600  # places, however small the image


class Tiles(Stage):
    """Matches tiles on the tissue at ever finer resolutions, and fits one smooth field to them.

    It stops where the images cease to have detail in common, as neighbouring sections do long
    before their nuclei. Where no tile matches, the start stands.
    """

    title: ClassVar[str] = "Tile refinement"
    method: Literal["tiles"] = "tiles"

    tiles: int = setting(
        4096, "The most places at which to match; a quarter of that in a volume.", ge=64, le=40_000
    )

    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        grid, ladder = pair.fixed.grid, sites.spacings(pair, start)
        budget = self.tiles / (1 if pair.ndim == 2 else 4)
        closest = min(1.5 * SIDE[pair.ndim] * ladder[-1], grid.spacing_for(_FEWEST))
        lattice = grid.coarsened(max(grid.spacing_for(budget), closest))
        refinement = Refinement(pair, start, lattice)
        rounds = refinement.rounds(ladder)
        total = 1 + sum(len(own.points) for own in rounds)
        done, last = 0, Progress(total, total, 0.0, start)
        for own in rounds:
            tiles = len(own.points)
            for count in own.match(refinement.matcher(own.spacing)):
                yield Progress(done + count, total, last.score, last.transform)
            done += tiles
            if not (support := refinement.take(own)):
                continue
            counts = {"tried": len(own.points), "matched": own.matched}
            figures = {"tiles": {"pixel": own.spacing, **counts}}
            support = replace(support, is_thorough=reliability(support) >= CONVINCING)
            evidence = Evidence(support=support if support.is_thorough else None)
            last = Progress(
                total, total, support.agreeing, support.transform, evidence, figures=figures
            )
        yield last
