"""What every stage is: settings, and a generator of progress."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from napari_reg.errors import InputError
from napari_reg.geometry import Pair
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Contrast, Preparation
from napari_reg.optimisation.poses import pose_gaps
from napari_reg.optimisation.scene import Scene
from napari_reg.quality import Evidence
from napari_reg.similarity import Measure, Similarity, make_similarity
from napari_reg.similarity.synthesis import synthesised
from napari_reg.transforms import Transform

# How far a search may move the user's own start, as a share of the image's width.
_NEAR_HINT = 0.15


@dataclass(frozen=True)
class Progress:
    """A stage's state after a step. `transform` is the whole fixed-to-moving map so far.

    A higher `score` is better, but scores compare only within one level of one stage. The runner
    fills in `stage`, its place in the recipe and `fraction`, the share of the whole run done.
    `note` says in a few words where the stage is, and `figures` join those of the result.
    """

    step: int
    total: int
    score: float
    transform: Transform
    evidence: Evidence = field(default_factory=Evidence)
    stage: Stage | None = None
    stage_index: int = 0
    fraction: float = 0.0
    note: str = ""
    figures: dict[str, Any] = field(default_factory=dict)

    def __getattribute__(self, name: str) -> Any:
        # A stage may leave its score on the GPU, which then waits only if somebody reads it.
        value = super().__getattribute__(name)
        return float(value) if name == "score" else value

    def updated(self, **changes: Any) -> Progress:
        """As `dataclasses.replace`, but without reading the score."""
        return Progress(**vars(self) | changes)


def setting(
    default: Any,
    description: str,
    *,
    unit: str = "",
    tune: tuple[float, float] | None = None,
    **limits: Any,
) -> Any:
    """Declare a stage's setting, with the tooltip and unit that forms and help pages show.

    `tune` is the range in which the tuner may look for a better number.
    """
    extra: dict[str, Any] = {"unit": unit, "tune": list(tune) if tune else None}
    return Field(default, description=description, json_schema_extra=extra, **limits)


class Stage(BaseModel):
    """One method with its settings. Subclasses name themselves with a literal `method` field."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    title: ClassVar[str]
    method: str

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"]))
            raise InputError(
                f"The setting '{name}' of the {self.title.lower()} stage is not valid: "
                f"{problem['msg'][0].lower()}{problem['msg'][1:]}."
            ) from None

    @abstractmethod
    def run(self, pair: Pair, start: Transform) -> Iterator[Progress]:
        """Improve on `start`. The last progress is the outcome; to cancel, stop iterating."""


def landmark_slack() -> Any:
    return setting(
        2.0,
        "How much the fit landmarks' mean error may grow, as a share of the fixed image's width.",
        unit="%",
        ge=0,
        le=100,
    )


def ignore_padding() -> Any:
    return setting(
        False, "Leave out pixels with the lowest value, such as those around an ultrasound fan."
    )


class ImageStage(Stage):
    """A stage that compares pixels."""

    contrast: Contrast = setting(
        "linear",
        "'linear' compares values as they are. 'density' compares the amount of tissue: optical "
        "density in bright-field, the root of the signal otherwise. 'stains' does so per channel. "
        "'echo' compares ultrasound with the tissue, interfaces and thin sheets of a scan.",
    )
    ignore_padding: bool = ignore_padding()
    ignore_glass: bool = setting(
        False, "Leave out the glass around the tissue, with its dust, and so the tissue's outline."
    )

    def scene(self, pair: Pair, start: Transform) -> Scene:
        return Scene(
            pair, start, Preparation(self.contrast, self.ignore_padding, self.ignore_glass)
        )


class RefiningStage(ImageStage):
    """A stage that climbs a measure of similarity."""

    measure: Measure = setting(
        "ncc",
        "What counts as alike. 'ncc' is local correlation, 'lmi' the same with more say for the "
        "places that match well, and 'structure' the correlation of fine detail; "
        "'mi' is mutual information, 'ngf' the direction of edges and 'mind' "
        "self-similarity. 'mse' and 'demons' need one contrast in both images, or synthesis. "
        "'learned' compares a network's features, in 2D.",
    )
    weights: str = setting(
        "", "For 'learned', a file from 'napari-reg train features' to use instead of the shipped."
    )
    radius: int = setting(
        2, "The half-width of local correlation's window.", unit="px", tune=(1, 6), ge=1, le=32
    )
    synthesise: bool = setting(
        False, "First make one image look like the other, by a regression fitted to the pair."
    )

    def similarity(self, fixed: Level, moving: Level) -> Similarity:
        if self.synthesise:
            fixed, moving = synthesised(fixed, moving)
        return make_similarity(self.measure, fixed, moving, self.radius, self.weights)


class SearchingStage(ImageStage):
    """A stage that looks for the pose everywhere."""

    mirror: bool = setting(True, "Also try the mirror image, as for a flipped section.")
    max_scale: float = setting(
        4.0,
        "The largest scale factor, either way, to try where a pixel size is unknown.",
        ge=1,
        le=8,
    )
    slack: float = landmark_slack()

    def allowed(self, scene: Scene, poses: np.ndarray) -> np.ndarray:
        """Say which poses respect the user's start and landmarks. The start itself always does."""
        gaps = pose_gaps(poses, np.eye(scene.grid.ndim + 1), scene.probes)
        is_near = gaps < (_NEAR_HINT * scene.width if scene.pair.hinted else np.inf)
        leash = scene.leash(self.slack)
        return is_near & leash(poses) if leash else is_near

    def with_mirrors(self, turns: np.ndarray) -> np.ndarray:
        flip = [-1] + [1] * (turns.shape[-1] - 1)
        return np.concatenate([turns, turns * flip]) if self.mirror else turns
