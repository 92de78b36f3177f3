"""One moment of the work. States never change, which makes undo and history simple."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from napari_reg.geometry import Image, Landmarks
from napari_reg.quality.verdict import Verdict
from napari_reg.stages import Stage
from napari_reg.transforms import Model, Transform

Side = Literal["fixed", "moving"]
SIDES: tuple[Side, Side] = ("fixed", "moving")

Fit = Literal[Model, "local"]
FitModel = Literal["auto", Fit]


def other(side: Side) -> Side:
    return "moving" if side == "fixed" else "fixed"


@dataclass(frozen=True, eq=False)
class Request:
    """What a registration was asked to do: enough, with the images, to repeat it."""

    recipe: str | tuple[Stage, ...]
    landmarks: Landmarks
    masks: tuple[Any, Any] = (None, None)
    initial: Transform | None = None
    device: str = "auto"
    contrasts: tuple[Image, ...] = ()  # of the moving image


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a registration got to. Without a verdict it is a stage on the way.

    `steered_by` are the pairs that it, or the alignment it started from, was fitted to. They can
    never measure it. `is_outdated` says that the images have changed since the verdict. `source`
    names the file, and how it was read, if the transform was loaded rather than found.
    """

    transform: Transform
    request: Request
    steered_by: Landmarks
    verdict: Verdict | None = None
    preset: str = ""
    stages: tuple[Stage, ...] = ()
    device: str = ""
    seconds: float = 0.0
    choice: str = ""
    matches: Landmarks | None = None
    is_outdated: bool = False
    source: str = ""

    def outdated(self, *, by_other_pixels: bool) -> Outcome:
        """A pose's margin outlasts a new pixel size or channel, but not another picture."""
        verdict = self.verdict
        if verdict and by_other_pixels:
            verdict = verdict._replace(figures={})
        return replace(self, verdict=verdict, is_outdated=True)


@dataclass(frozen=True, eq=False)
class State:
    """The landmarks, the latest automatic outcome, and the `transform` that follows from both.

    `fitted` is the model that the pairs were fitted with, if they moved anything. `reach` is that
    of a local correction, as a share of the moving image's size. `second` holds another
    annotator's pairs.
    """

    label: str
    landmarks: Landmarks
    transform: Transform
    outcome: Outcome | None = None
    model: FitModel = "auto"
    reach: float = 0.2
    fitted: Fit | None = None
    hint: str = ""
    locked: frozenset[str] = field(default_factory=frozenset)
    second: Landmarks | None = None

    @property
    def is_aligned(self) -> bool:
        """Whether anything has moved the images from where their headers put them."""
        return self.outcome is not None or self.fitted is not None

    @property
    def is_as_registered(self) -> bool:
        """Whether a run has finished, and no pair has moved the images since."""
        outcome = self.outcome
        return bool(outcome and outcome.verdict and outcome.transform is self.transform)

    @property
    def source(self) -> str:
        """The file that the transform came from, if no pair has moved the images since."""
        return self.outcome.source if self.outcome and not self.fitted else ""

    @property
    def verdict(self) -> Verdict | None:
        """The automatic run's verdict, if it is about this alignment of these images."""
        outcome = self.outcome
        is_current = self.is_as_registered and outcome and not outcome.is_outdated
        return outcome.verdict if outcome and is_current else None

    def row(self, pair_id: str | None) -> int | None:
        ids = self.landmarks.ids
        return ids.index(pair_id) if pair_id in ids else None

    def steered(self, pairs: Landmarks) -> np.ndarray:
        """Return which of `pairs` the automatic outcome was fitted to, just as they are."""
        used = set(point_keys(self.outcome.steered_by) if self.outcome else ())
        return np.array([key in used for key in point_keys(pairs)], bool)


def point_keys(pairs: Landmarks) -> list[bytes]:
    """Return a key for each pair, which is equal for pairs with the very same points."""
    return [row.tobytes() for row in np.hstack([pairs.fixed, pairs.moving])]
