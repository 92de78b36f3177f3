"""A finished alignment, with what the dock shows of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_reg.geometry import units
from napari_reg.plugin.shapes.layers import Source
from napari_reg.pointsets.shape import Shape
from napari_reg.result import Result
from napari_reg.workspace.views.maps import Legend

DISTANCE, DISPLACEMENT = "Distance left", "Displacement"
_SHADES = ((48, 60, 200), (30, 170, 210), (240, 225, 60), (225, 40, 30))
_UNMATCHED = 0.5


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
