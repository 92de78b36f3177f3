"""Deforming only where that mends something, since on a pair that is not bent it adds noise."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from napari_reg.geometry import Pair
from napari_reg.quality import Evidence, measure_support
from napari_reg.stages.base import Progress, setting
from napari_reg.transforms import Transform

# The share of the regions that an optional deformation must bring into line.
_WORTHWHILE = 0.1


def only_if_needed() -> Any:
    return setting(
        False, "Deform only if some regions are clearly off, and keep it only if that mends them."
    )


def if_needed(steps: Iterator[Progress], pair: Pair, start: Transform) -> Iterator[Progress]:
    """Run `steps` unless the images bear `start` out already, and end on the better of the two."""
    before = measure_support(pair, start)
    if before.agreeing > 0.7 and before.disagreeing < _WORTHWHILE:
        yield Progress(1, 1, before.agreeing, start, Evidence(support=before))
        return
    for progress in steps:
        yield progress
    support = before
    if progress.transform is not start:
        bent = progress.transform.with_units(start.fixed_unit, start.moving_unit)
        after = measure_support(pair, bent)
        support = after if after.agreeing >= before.agreeing + _WORTHWHILE else before
    yield progress.updated(transform=support.transform, evidence=Evidence(support=support))
