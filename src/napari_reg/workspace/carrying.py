"""Taking other data through an alignment, from either side to the other."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Pair, matrices
from napari_reg.io.annotations import Annotations, carry_annotations, pixels_to_world
from napari_reg.slides.matching import scale_of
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
        """Carry objects, and note those whose outline runs through tissue that does not match."""
        from scipy.spatial import KDTree

        carried = carry_annotations(drawn, self._push, *self._grids)
        try:
            support = support_of(self.pair, self.transform)
        except InputError:  # a blank image contradicts nothing
            return carried
        damaged, reach = support.points[support.damage > 0], support.region
        if self.source == "fixed":
            damaged = self.transform(damaged)
            reach *= scale_of(self.transform, self.pair.fixed.grid)
        vertices = matrices.apply(pixels_to_world(self._grids[1]), carried.vertices)
        is_near = KDTree(damaged).query(vertices, distance_upper_bound=reach)[0] < reach
        owners = np.repeat(carried.owners, np.diff(carried.ends, prepend=0))
        return replace(carried, unreliable=tuple(np.unique(owners[is_near]).tolist()))

    def image(self, image: Image, onto: Grid) -> Image:
        """Return `image` on a grid of the other side; a very large one as a lazy pyramid."""
        pull = self.transform if self.source == "moving" else self.transform.inverse()
        return resample(image, pull, onto=onto)
