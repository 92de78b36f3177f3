"""Layers as shapes, and shapes as layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points, Surface

from napari_reg.errors import InputError
from napari_reg.geometry import Image, matrices
from napari_reg.io.meshes import MESH_SUFFIXES, read_shape
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.layers.taking import Taken, first_choice, placement, take, to_unit, unit_of
from napari_reg.pointsets.cloud import Cloud
from napari_reg.pointsets.shape import Shape
from napari_reg.samples.creature import Creature
from napari_reg.transforms import Affine

SHAPE_LAYERS = (Points, Surface, Labels)
# In the metadata of the layers that the dock adds, which are never chosen unasked.
MADE = "napari_reg_aligned"


@dataclass(frozen=True)
class Source:
    """What a layer gives to align, and the matrix from the layer's data to that world.

    `lies_on` is the image layer whose world it is: the one chosen, or a label layer itself.
    """

    layer: Layer
    given: Shape | Image
    from_data: np.ndarray
    lies_on: Taken | None


def source_of(layer: Layer, image_layer: Layer | None, position: tuple[float, ...]) -> Source:
    """Read a layer. Nothing is kept that the user could go on editing."""
    if isinstance(layer, Labels):
        taken = take(layer, first_choice(layer, position))
        image = taken.image
        if isinstance(image.data, np.ndarray):
            image = image.replace(data=image.data.copy())
        return Source(layer, image, taken.data_to_world(layer), taken)
    rows, faces = (
        (layer.vertices, layer.faces) if isinstance(layer, Surface) else (layer.data, None)
    )
    if layer.ndim > 3 or (layer.ndim != rows.shape[1]):
        raise InputError(f"'{layer.name}' has {layer.ndim} axes; choose a 2D or 3D layer.")
    if image_layer is None:
        reverse = matrices.homogeneous(np.eye(layer.ndim)[::-1])
        from_data = reverse @ to_unit(layer, layer.ndim) @ placement(layer, layer.ndim)
        on, unit = None, None if unit_of(layer) == "px" else unit_of(layer)
    else:
        on, unit = take(image_layer, first_choice(image_layer, position)), None
        from_data = on.data_to_world(layer)
    points = matrices.apply(from_data, rows[:, 1 - len(from_data) :])
    path = Path(layer.source.path) if layer.source.path else None
    shape = Shape(points, faces, None, unit, on.image if on else None, layer.name, path)
    return Source(layer, shape, from_data, on)


def layer_beside(fixed: Source, shape: Shape, name: str) -> LayerData:
    """Return a shape of the fixed world as a layer that lies with the fixed one."""
    place = placement(fixed.layer, shape.ndim)
    rows = matrices.apply(place @ np.linalg.inv(fixed.from_data), shape.points)
    settings = {"name": name, "units": fixed.layer.units[-shape.ndim :]}
    return _layer(rows, shape.faces, settings)


def add_layer(viewer: ViewerModel, data: LayerData) -> Layer:
    layer = Layer.create(*data)
    layer.metadata[MADE] = True
    return viewer.add_layer(layer)


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    is_ours = not isinstance(path, list) and str(path).lower().endswith(MESH_SUFFIXES)
    return read if is_ours else None


def read(path: str | Path) -> list[LayerData]:
    shape = read_shape(path)
    return [_layer(shape.points[:, ::-1], shape.faces, {"name": shape.name})]


def creature() -> list[LayerData]:
    animal, random = Creature.of(3), np.random.default_rng(0)
    standing, other = animal.skin(4000, random), animal.skin(4000, random)
    moved = Affine.similarity((20, -30, 110), shift=(30, 130, 0))(animal.posed(other, 3))
    return [
        _layer(points[:, ::-1], None, {"name": f"{name} (simulated)", "face_color": colour})
        for name, points, colour in (("standing", standing, "grey"), ("moved", moved, "magenta"))
    ]


def _layer(rows: np.ndarray, faces: Any, settings: dict[str, Any]) -> LayerData:
    if faces is not None:
        return (rows, faces), settings | {"shading": "smooth"}, "surface"
    size = 0.6 * Cloud(rows, np.zeros(len(rows), int)).spacing
    return rows, {"size": size or 1, "border_width": 0} | settings, "points"
