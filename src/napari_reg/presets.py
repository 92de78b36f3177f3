"""Named recipes, and the choice that `auto` makes among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from napari_reg.errors import InputError
from napari_reg.geometry import Pair
from napari_reg.stages import BlockMatch, Deformable, Keypoints, LandmarkFit, Linear, Search, Stage


@dataclass(frozen=True)
class Preset:
    description: str
    stages: tuple[Stage, ...]


AUTO_DESCRIPTION = "Looks at the two images and picks one of the other presets."

PRESETS: dict[str, Preset] = {
    "shg-bf": Preset(
        "SHG or fluorescence with a bright-field stain of the same section, at any pose.",
        (Search(contrast="stains"), Linear(contrast="stains", measure="structure", levels=1)),
    ),
    "histology": Preset(
        "Neighbouring sections with different stains, at any pose.",
        (Search(contrast="density"), Linear(contrast="density", measure="structure", levels=1)),
    ),
    "mri-us": Preset(
        "Tracked ultrasound with T1, T2 or FLAIR MRI, starting from the headers.",
        (BlockMatch(ignore_padding=True),),
    ),
    "brain": Preset(
        "Two brain scans, also of different people.",
        (Search(max_turn=30, mirror=False), Deformable()),
    ),
    "lung": Preset(
        "Two chest CT scans of one person.",
        (Search(max_turn=30, mirror=False), Deformable(steps=(40, 30, 5))),
    ),
    "keypoints": Preset("Matched keypoints alone, at any pose and scale.", (Keypoints(),)),
    "landmarks": Preset("A thin-plate spline through the landmarks.", (LandmarkFit(),)),
}


def choose_preset(pair: Pair) -> str:
    """Return the preset that suits what the images look like."""
    if pair.ndim == 3:
        return "mri-us"
    return "histology" if pair.fixed.is_bright_field and pair.moving.is_bright_field else "shg-bf"


def recipe_for(preset: str | Sequence[Stage], pair: Pair) -> tuple[str, tuple[Stage, ...]]:
    """Return the name and stages of a preset, of `auto`'s choice, or of a custom recipe."""
    if not isinstance(preset, str):
        return "custom", tuple(preset)
    name = choose_preset(pair) if preset == "auto" else preset
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}; choose one of auto, {', '.join(PRESETS)}.")
    return name, PRESETS[name].stages
