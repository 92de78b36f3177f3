"""The settings that a recipe's stages declare tunable, as a unit cube."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_reg.errors import InputError
from napari_reg.stages import Stage


class Knob(NamedTuple):
    stage: int
    name: str
    low: float
    high: float
    is_whole: bool

    def value(self, place: np.ndarray) -> np.ndarray:
        """Return the setting at places from 0 to 1."""
        if self._is_logarithmic:
            value = self.low * (self.high / self.low) ** place
        else:
            value = self.low + (self.high - self.low) * place
        return np.round(value) if self.is_whole else value

    def place(self, value: np.ndarray) -> np.ndarray:
        if self._is_logarithmic:
            return np.log(value / self.low) / np.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @property
    def _is_logarithmic(self) -> bool:
        return not self.is_whole and self.low > 0 and self.high >= 5 * self.low


class Space:
    def __init__(self, recipe: Sequence[Stage]) -> None:
        self.recipe = tuple(recipe)
        self.knobs = [knob for index, stage in enumerate(recipe) for knob in _knobs(index, stage)]
        if not self.knobs:
            raise InputError("This recipe has no setting to tune; choose one that deforms.")

    @property
    def default(self) -> np.ndarray:
        return np.array([k.place(getattr(self.recipe[k.stage], k.name)) for k in self.knobs])

    def snapped(self, places: np.ndarray) -> np.ndarray:
        """Return places (..., knobs) inside the cube, and on whole numbers where need be."""
        columns = zip(self.knobs, np.moveaxis(places.clip(0, 1), -1, 0))
        return np.stack([knob.place(knob.value(column)) for knob, column in columns], axis=-1)

    def recipe_at(self, place: np.ndarray) -> tuple[Stage, ...]:
        settings = [stage.model_dump() for stage in self.recipe]
        for knob, at in zip(self.knobs, place):
            value = knob.value(at)
            typed = round(float(f"{value:.3g}"), 3)  # no more digits than the dock's form shows
            settings[knob.stage][knob.name] = int(value) if knob.is_whole else typed
        return tuple(type(stage)(**own) for stage, own in zip(self.recipe, settings))


def _knobs(index: int, stage: Stage) -> Iterator[Knob]:
    for name, field in type(stage).model_fields.items():
        extra = field.json_schema_extra
        ends = extra.get("tune") if isinstance(extra, dict) else None
        is_unused = name == "radius" and getattr(stage, "measure", "ncc") != "ncc"
        if isinstance(ends, list) and not is_unused:
            # Widened to the recipe's own value, which may be what suits its kind of image.
            reach: list[Any] = [*ends, getattr(stage, name)]
            yield Knob(index, name, min(reach), max(reach), field.annotation is int)
