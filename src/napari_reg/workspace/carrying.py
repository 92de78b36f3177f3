"""Taking other data through an alignment, from either side to the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Pair, matrices
from napari_reg.io.annotations import Annotations, carry_annotations, pixels_to_world
from napari_reg.slides.support import support_of
from napari_reg.transforms import Transform, resample
from napari_reg.transforms.outlines import carry_outlines
from napari_reg.workspace.state import Side, other


@dataclass(frozen=True, eq=False)
class Carrier:
    """Carries data that lies in the world of the `source` image onto the other image."""

    pair: Pair
    transform: Transform
    source: Side

    @property
    def _push(self) -> Transform:
        return self.transform if self.source == "fixed" else self.transform.inverse()

    @property
    def _grids(self) -> tuple[Grid, Grid]:
        return getattr(self.pair, self.source).grid, getattr(self.pair, other(self.source)).grid

    def points(self, world: np.ndarray) -> np.ndarray:
        return self._push(world)

    def outlines(self, outlines: list[np.ndarray], closed: list[bool]) -> list[np.ndarray]:
        """Carry polygons and paths. Long edges gain vertices, so that they can bend."""
        paths = [np.vstack([own, own[: int(shut)]]) for own, shut in zip(outlines, closed)]
        ends = np.cumsum([len(path) for path in paths])
        vertices, ends = carry_outlines(self._push, np.concatenate(paths), ends, *self._grids)
        return [own[: len(own) - shut] for own, shut in zip(np.split(vertices, ends[:-1]), closed)]

    def annotations(self, drawn: Annotations) -> Annotations:
        return carry_annotations(drawn, self._push, *self._grids)

    def count_contradicted(self, on_fixed: Annotations) -> int:
        """Return how many objects begin where the images match somewhere else."""
        first = np.unique(on_fixed.owners, return_index=True)[1]
        starts = on_fixed.vertices[np.append(0, on_fixed.ends)[first]]
        try:
            support = support_of(self.pair, self.transform)
        except InputError:  # a blank image contradicts nothing
            return 0
        places = matrices.apply(pixels_to_world(self.pair.fixed.grid), starts)
        return int((support.at(places) < -0.5).sum())

    def image(self, image: Image, onto: Grid) -> Image:
        """Return `image` on a grid of the other side; a very large one as a lazy pyramid."""
        pull = self.transform if self.source == "moving" else self.transform.inverse()
        return resample(image, pull, onto=onto)
