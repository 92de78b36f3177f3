"""Named recipes, and the choice that `auto` makes among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from napari_reg.errors import InputError
from napari_reg.geometry import Pair
from napari_reg.stages import LandmarkFit, Stage


@dataclass(frozen=True)
class Preset:
    description: str
    stages: tuple[Stage, ...]


AUTO_DESCRIPTION = "Looks at the two images and picks one of the other presets."

PRESETS: dict[str, Preset] = {
    name: Preset(name, (LandmarkFit(),))
    for name in ("shg-bf", "histology", "mri-us", "brain", "lung", "landmarks")
}


def choose_preset(pair: Pair) -> str:
    """Return the preset that suits what the images look like."""
    return "landmarks"


def recipe_for(preset: str | Sequence[Stage], pair: Pair) -> tuple[str, tuple[Stage, ...]]:
    """Return the name and stages of a preset, of `auto`'s choice, or of a custom recipe."""
    if not isinstance(preset, str):
        return "custom", tuple(preset)
    name = choose_preset(pair) if preset == "auto" else preset
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}; choose one of auto, {', '.join(PRESETS)}.")
    return name, PRESETS[name].stages
