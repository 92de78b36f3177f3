"""The work on every pair of layers so far, so that choosing a pair again brings its work back."""

from __future__ import annotations

from napari.layers import Layer

from napari_reg.plugin.bench import Work
from napari_reg.plugin.layers.taking import Taken, levels_of, origin_of
from napari_reg.workspace import SIDES, Side, Workspace
from napari_reg.workspace.regridding import regridded


class Shelf:
    def __init__(self) -> None:
        self._works: dict[tuple[object, ...], Work] = {}

    def keep(self, work: Work) -> None:
        self._works[_key(work.taken)] = work

    def drop(self, layer: Layer) -> None:
        self._works = {key: work for key, work in self._works.items() if layer not in key}

    def can_return_to(self, work: Work) -> bool:
        """Whether choosing its layers as they are now would bring `work` back."""
        is_known = any(own.identity is work.identity for own in self._works.values())
        return is_known and all(
            levels_of(taken.layer)[0].shape == taken.data.shape for taken in work.taken.values()
        )

    def work_on(self, taken: dict[Side, Taken]) -> Work:
        """Return the work on these layers, brought to how they are read now, or else new work."""
        fixed, moving = (taken[side].image for side in SIDES)
        if earlier := self._works.get(_key(taken)):
            if earlier.taken == taken:
                return earlier
            is_other = any(earlier.taken[side].data is not taken[side].data for side in SIDES)
            workspace = regridded(earlier.workspace, fixed, moving, has_other_pixels=is_other)
            return Work(workspace, taken, earlier)
        origin = origin_of(taken["fixed"].layer)
        sample = origin.sample if origin else None
        if sample and sample.fixed.grid is fixed.grid and sample.moving.data is moving.data:
            return Work(Workspace(fixed, moving, landmarks=sample.landmarks), taken)
        return Work(Workspace(fixed, moving), taken)


def _key(taken: dict[Side, Taken]) -> tuple[object, ...]:
    """Work can carry on only between the same layers at the same sizes."""
    return tuple(
        part for side in SIDES for part in (taken[side].layer, taken[side].image.grid.shape)
    )
