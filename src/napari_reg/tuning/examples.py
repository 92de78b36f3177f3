"""Pairs whose right answer is known, and a recipe's error on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Image, Landmarks
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.meshes import is_shape_file, read_shape
from napari_reg.io.pair_list import read_pair_list
from napari_reg.pointsets.labels import label_array
from napari_reg.quality import dice
from napari_reg.registration import register
from napari_reg.shapes import is_for_shapes, register_points
from napari_reg.stages import Progress, Stage
from napari_reg.transforms import Transform, resample

Measure = Literal["landmarks", "labels"]
MAX_PAIRS = 50


class Score(NamedTuple):
    """`error` is the mean TRE in `unit`, or 1 - Dice."""

    error: float
    unit: str
    folded_share: float


@dataclass(frozen=True)
class Example:
    """Two images or shapes, with check landmarks or a label map for each side."""

    fixed: Any
    moving: Any
    landmarks: Landmarks | None = None
    labels: tuple[Image, Image] | None = None
    masks: tuple[Any, Any] = (None, None)
    name: str = ""
    initial: Transform | None = None

    def has(self, measure: Measure) -> bool:
        if measure == "labels":
            return self.labels is not None
        return bool(self.landmarks and self.landmarks.having("check"))

    def score(
        self,
        recipe: Sequence[Stage],
        measure: Measure,
        on_progress: Callable[[Progress], object] = lambda progress: None,
        device: str = "auto",
    ) -> Score:
        options: dict[str, Any] = {"landmarks": self.landmarks, "initial": self.initial}
        options["on_progress"] = on_progress
        if is_for_shapes(recipe):
            result = register_points(self.fixed, self.moving, recipe, **options)
        else:
            options |= {"masks": self.masks, "device": device}
            result = register(self.fixed, self.moving, recipe, **options)
        folded = result.figures["folded_share"]
        if measure == "landmarks" or self.labels is None:
            if not (tre := result.figures.get("tre")):
                raise InputError("This recipe fits all the landmarks; leave some to check it.")
            return Score(tre["after"]["mean"], tre["unit"], folded)
        fixed, moving = (labels.replace(is_label=True) for labels in self.labels)
        own, other = label_array(fixed), label_array(moving)
        overlaps = dice(own, np.asarray(resample(moving, result.transform, onto=fixed.grid).data))
        if not (shared := set(np.intersect1d(own, other).tolist()) - {0}):
            raise InputError("The two label maps have no label in common; number them alike.")
        return Score(1 - float(np.mean([overlaps[label] for label in shared])), "", folded)


def read_examples(path: str | Path) -> list[Example]:
    """Read the pairs of a table, as for a batch. Its fixed and moving files may be shapes."""
    listed = read_pair_list(path)
    if len(listed) > MAX_PAIRS:
        raise InputError(
            f"'{path}' lists {len(listed)} pairs; tune on at most {MAX_PAIRS} of them."
        )
    return [_example(pair) for pair in listed]


def _example(pair: ListedPair) -> Example:
    if is_shape_file(pair.fixed) or is_shape_file(pair.moving):
        first, second = pair.landmarks or pair.fixed_landmarks, pair.moving_landmarks
        marks = io.read_landmarks(first, second, format=pair.landmark_format) if first else None
        initial = io.read_transform(pair.transform) if pair.transform else None
        shapes = read_shape(pair.fixed), read_shape(pair.moving)
        return Example(*shapes, marks, name=pair.name, initial=initial)
    fixed, moving, landmarks = pair.read()
    own, other = pair.read_labels("fixed_labels"), pair.read_labels("moving_labels")
    labels = (_beside(own, fixed), _beside(other, moving)) if own and other else None
    initial = io.read_transform(pair.transform, fixed, moving) if pair.transform else None
    return Example(fixed, moving, landmarks, labels, pair.read_masks(), pair.name, initial)


def _beside(labels: Image, image: Image) -> Image:
    """Labels painted on a picture are often saved without its pixel size."""
    is_twin = labels.grid.frame == "raster" and labels.grid.shape == image.grid.shape
    return labels.replace(grid=image.grid) if is_twin else labels
