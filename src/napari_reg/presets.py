"""Named recipes, and the order in which `auto` tries them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from napari_reg.errors import InputError
from napari_reg.geometry import Pair
from napari_reg.geometry.appearance import Kind, kind_of
from napari_reg.slides.sites import needs_tiles
from napari_reg.stages import (
    BlockMatch,
    Deformable,
    Keypoints,
    LandmarkFit,
    Linear,
    Network,
    Pose,
    Search,
    Stage,
    Tiles,
)


@dataclass(frozen=True)
class Preset:
    """`in_3d` replaces `stages` for volumes, where they need others."""

    description: str
    stages: tuple[Stage, ...]
    in_3d: tuple[Stage, ...] = ()

    def stages_for(self, ndim: int) -> tuple[Stage, ...]:
        return self.in_3d if ndim == 3 and self.in_3d else self.stages


_ONE_SECTION: dict[str, Any] = {"contrast": "stains", "measure": "structure"}
_SECTIONS: dict[str, Any] = {"contrast": "density", "measure": "structure", "megapixels": 0.04}
_BRAINS: dict[str, Any] = {"measure": "lmi", "coarse_stiffness": 1.7}
_UPRIGHT = Search(max_turn=30, mirror=False)
_SECTION_POSE = Search(contrast="stains"), Linear(**_ONE_SECTION, levels=1)
_FAN_POSE = BlockMatch(contrast="echo", ignore_padding=True)

PRESETS: dict[str, Preset] = {
    "shg-bf": Preset(
        "SHG or fluorescence with a bright-field stain of the same section, at any pose.",
        (
            *_SECTION_POSE,
            Deformable(
                **_ONE_SECTION,
                only_if_needed=True,
                megapixels=0.065,
                cell=12,
                steps=(20, 25, 15, 10),
                regulariser="bending",
                smoothness=0.4,
            ),
        ),
    ),
    "histology": Preset(
        "Neighbouring sections with different stains, at any pose.",
        (
            Search(contrast="density"),
            Linear(**_SECTIONS, levels=1),
            Deformable(**_SECTIONS, cell=4, steps=(20, 20), step_smoothness=1.2),
        ),
    ),
    "mri-us": Preset(
        "Tracked ultrasound with T1, T2 or FLAIR MRI, starting from the headers.",
        (_FAN_POSE,),
    ),
    "brain": Preset(
        "Two brain scans, also of different people.",
        # A slice has too few pixels to pin down an affine, or to correlate in a small window.
        (
            _UPRIGHT.model_copy(update={"model": "similarity"}),
            Deformable(**_BRAINS, steps=(12, 14, 10), radius=3, smoothness=0.65),
        ),
        (_UPRIGHT, Deformable(**_BRAINS, steps=(12, 18, 10), step_size=1, megapixels=3.5)),
    ),
    "lung": Preset(
        "Two chest CT scans of one person.",
        (
            _UPRIGHT,
            Deformable(measure="lmi", steps=(30, 20, 10), cell=2, smoothness=1, megapixels=3),
        ),
    ),
    "network": Preset(
        "Prealignment, then a pretrained network: SHG with bright-field, or ultrasound with MRI.",
        (*_SECTION_POSE, Network(weights="multimodal", iterations=3, only_if_needed=True)),
        # Ultrasound is too faint to tell whether a deformation is needed.
        (_FAN_POSE, Network(weights="multimodal", iterations=6, ignore_padding=True)),
    ),
    "brain-network": Preset(
        "A pretrained network alone, for two roughly aligned brains in one contrast.",
        (Network(zoom=1.25),),
    ),
    "brain-polished": Preset(
        "The same network, and then a few steps of optimisation.",
        (Network(), Deformable(measure="lmi", polish=True, steps=(8,))),
        (Network(), Deformable(measure="lmi", polish=True, steps=(3, 12))),
    ),
    "pose-network": Preset(
        "A pretrained network that finds the affine between coronal brain slices, at any angle.",
        (Pose(),),
    ),
    "keypoints": Preset("Matched keypoints alone, at any pose and scale.", (Keypoints(),)),
    "landmarks": Preset("A thin-plate spline through the landmarks.", (LandmarkFit(),)),
}

AUTO_DESCRIPTION = (
    "Picks a preset from what the images look like, and tries other starts while in doubt."
)

_BY_KIND: dict[Kind, tuple[str, str]] = {
    "microscopy": ("shg-bf", "two views of one specimen"),
    "two stains": ("histology", "two bright-field stains"),
    "ultrasound": ("mri-us", "an ultrasound sweep and a scan"),
    "ct": ("lung", "two CT scans"),
    "scans": ("brain", "two scans"),
}


@dataclass(frozen=True)
class Plan:
    """A recipe to try, under a preset's name. `choice` tells the user why `auto` chose it."""

    preset: str
    stages: tuple[Stage, ...]
    choice: str = ""


def plans_for(preset: str | Sequence[Stage], pair: Pair) -> list[Plan]:
    """Return what to try in turn until the pose is found: one recipe, except for `auto`."""
    plans = _plans(preset, pair)
    is_slide = isinstance(preset, str) and needs_tiles(pair)
    return [_to_full_resolution(plan) for plan in plans] if is_slide else plans


def _to_full_resolution(plan: Plan) -> Plan:
    """The other stages see a slide only as a small copy."""
    bends = any(isinstance(stage, Deformable | Network) for stage in plan.stages)
    return replace(plan, stages=(*plan.stages, Tiles())) if bends else plan


def _plans(preset: str | Sequence[Stage], pair: Pair) -> list[Plan]:
    if not isinstance(preset, str):
        if not all(isinstance(stage, Stage) for stage in preset):
            raise InputError("A recipe is a list of stages; take them from napari_reg.stages.")
        return [Plan("custom", tuple(preset))]
    if preset in PRESETS:
        return [Plan(preset, PRESETS[preset].stages_for(pair.ndim))]
    if preset != "auto":
        raise InputError(
            f"There is no preset {preset!r}; choose one of auto, {', '.join(PRESETS)}."
        )
    name, looks = _BY_KIND[kind_of(pair)]
    first = Plan(name, PRESETS[name].stages_for(pair.ndim), f"Seen as {looks}, so '{name}' ran")
    others = [] if pair.hinted else _other_starts(name, pair.ndim)
    return [
        replace(first, choice=f"{first.choice}."),
        *(
            Plan(preset, stages, f"{first.choice} first; {how} did better.")
            for preset, stages, how in others
        ),
    ]


def recipe_for(preset: str | Sequence[Stage], pair: Pair) -> tuple[str, tuple[Stage, ...]]:
    """Return the name and stages of a preset, of `auto`'s first choice, or of a custom recipe."""
    first = plans_for(preset, pair)[0]
    return first.preset, first.stages


def _other_starts(name: str, ndim: int) -> list[tuple[str, tuple[Stage, ...], str]]:
    if name == "mri-us":  # the headers are the only start that a small fan can have
        return []
    stages = PRESETS[name].stages_for(ndim)
    rest = stages[1:]
    if name in ("brain", "lung"):
        turned = (name, (Search(mirror=False, max_scale=1), *rest), "a search over every rotation")
        blocks = ("mri-us", PRESETS["mri-us"].stages, "block matching from the headers")
        posed = (name, (Pose(), *stages), "a start from the pose network")
        # Blocks serve an ultrasound sweep that was not seen as one.
        return [turned] if name == "lung" else [turned, blocks if ndim == 3 else posed]
    other = Search(contrast="density" if name == "shg-bf" else "stains")
    return [
        (name, (other, *rest), f"a search on {other.contrast}"),
        (name, (Keypoints(), *rest), "a start from matched keypoints"),
    ]
