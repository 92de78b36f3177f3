"""An image in another modality, such as an SHG-like view of a bright-field image."""

from __future__ import annotations

from collections.abc import Iterable

from napari_reg.errors import InputError
from napari_reg.geometry import Image, Pair
from napari_reg.geometry.preparation import Preparation
from napari_reg.geometry.pyramid import Pyramid
from napari_reg.optimisation.scene import Scene
from napari_reg.similarity.synthesis import Synthesis
from napari_reg.transforms import Transform

_PREPARATION = Preparation("stains")
_PIXELS = 1_000_000


def synthesise(moving: Image, examples: Iterable[tuple[Image, Image, Transform]]) -> Image:
    """Return how `moving` would look in the fixed images' modality, from 0 to 1, in its own world.

    `examples` are (fixed, moving, transform) of pairs that are at least roughly aligned: the pair
    itself, or a lab's earlier ones. The result has at most about a million pixels.
    """
    levels = []
    for fixed, example, transform in examples:
        if (example.ndim, example.channels) != (moving.ndim, moving.channels):
            raise InputError("An example is of another kind than the image; use like with like.")
        scene = Scene(Pair(fixed, example), transform, _PREPARATION)
        scene.require_overlap()
        levels.append(scene.levels(scene.spacing_for(_PIXELS)))
    if not levels:
        raise InputError("There is nothing to learn from; give at least one aligned pair.")
    pyramid = Pyramid.of(moving, _PREPARATION, "cpu", "moving")
    level = Synthesis.fit(levels)(pyramid.at(pyramid.finest.grid.spacing_for(_PIXELS)))
    values = level.values[0].clamp(0, 1).numpy()
    return Image(values, level.grid, name=f"{moving.name} (synthesised)".strip())
