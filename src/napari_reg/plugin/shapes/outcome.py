"""A finished alignment, with what the dock shows of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Landmarks, units
from napari_reg.plugin.shapes.layers import Source
from napari_reg.pointsets import structures
from napari_reg.pointsets.pairing import as_shapes
from napari_reg.pointsets.shape import Shape, warp_shape
from napari_reg.result import Result
from napari_reg.shapes import register_points
from napari_reg.stages import Progress, Shapes
from napari_reg.workspace.views.maps import Legend

DISTANCE, DISPLACEMENT = "Distance left", "Displacement"
_SHADES = ((48, 60, 200), (30, 170, 210), (240, 225, 60), (225, 40, 30))
_UNMATCHED = 0.5
# napari draws more points than this too slowly.
_MOST_SHOWN, _MOST_PREVIEWED = 100_000, 2000


@dataclass(frozen=True)
class Outcome:
    """`aligned` is the moving shape in the fixed world, and `values` are lengths at its points."""

    fixed: Source
    moving: Source
    result: Result
    aligned: Shape
    values: dict[str, np.ndarray]

    @property
    def unit(self) -> str:
        unit = self.result.transform.moving_unit
        return units.symbol(unit) if unit else ""

    def legend(self, title: str) -> Legend:
        top = float(np.nanpercentile(self.values[title], 99)) or 1.0
        ends = "0", f"{top:.3g} {self.unit}"
        return Legend(title, tuple(np.linspace(0, top, len(_SHADES))), _SHADES, *ends)

    def colours(self, title: str) -> np.ndarray:
        """Grey marks a structure that the fixed shape lacks."""
        values = self.values[title]
        shades = self.legend(title).paint(np.nan_to_num(values)) / 255
        shades[np.isnan(values)] = _UNMATCHED
        return np.column_stack([shades, np.ones(len(shades))])


def align(
    fixed: Source,
    moving: Source,
    stage: Shapes,
    landmarks: Landmarks | None,
    watch: Callable[[float, Callable[[], Shape]], object],
) -> Outcome:
    """`watch` hears of each step: the share done, and a function that gives a preview."""
    if fixed.given.ndim != moving.given.ndim:  # even a flat one, as the result is shown beside it
        raise InputError("One layer is 2D and the other 3D; choose two of one kind.")
    own, other = as_shapes(fixed.given, moving.given, stage.use)
    few = _thinned(other, _MOST_PREVIEWED)

    def on_progress(step: Progress) -> None:
        watch(step.fraction, lambda: warp_shape(few, step.transform))

    result = register_points(own, other, stage, landmarks=landmarks, on_progress=on_progress)
    shown = other if other.faces is not None else _thinned(other, _MOST_SHOWN)
    aligned = warp_shape(shown, result.transform)
    values = {
        DISTANCE: structures.distances(own, shown, result.transform)[1],
        DISPLACEMENT: structures.beyond_rigid(aligned.points * own.scale_to(other), shown.points),
    }
    return Outcome(fixed, moving, result, aligned, values)


def _thinned(shape: Shape, count: int) -> Shape:
    rows = np.sort(np.random.default_rng(0).permutation(len(shape.points))[:count])
    labels = None if shape.labels is None else shape.labels[rows]
    return replace(shape, points=shape.points[rows], faces=None, labels=labels)
