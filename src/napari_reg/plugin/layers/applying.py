"""A new layer from any other, carried through the alignment."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer, Points, Shapes, Surface

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Pair, matrices
from napari_reg.plugin.layers.masking import outline
from napari_reg.plugin.layers.showing import ORIGIN, LayerData, Origin, reorderable, turned
from napari_reg.plugin.layers.taking import Taken, levels_of, origin_of, placement, placing
from napari_reg.synthesis import synthesise
from napari_reg.transforms import Transform, resample
from napari_reg.workspace.carrying import Carrier

CARRIED = (ImageLayer, Labels, Points, Shapes, Surface)
_MAX_SYNTHESISED = 4_000_000

# What a carried layer keeps of its looks, where its kind has it.
_KEPT = {
    "image": ("colormap", "contrast_limits", "gamma", "rgb"),
    "labels": ("colormap", "features"),
    "points": ("features", "face_color", "border_color", "symbol"),
    "shapes": ("features", "face_color", "edge_color"),
    "surface": ("colormap", "contrast_limits", "shading"),
}


def carried(layer: Layer, carrier: Carrier, source: Taken, target: Taken) -> LayerData:
    """Return `layer`, which lies on `source`, as layer data that lies on `target`."""
    _, own, kind = layer.as_layer_data_tuple()
    settings = {name: own[name] for name in (*_KEPT[kind], "opacity", "blending")}
    ndim, to_world = source.image.ndim, source.data_to_world(layer)
    extra = layer.ndim - ndim
    settings |= {
        "name": f"{layer.name} on {target.layer.name}",
        "units": (*layer.units[:extra], *target.layer.units[-ndim:]),
    }
    place = placement(target.layer, ndim)
    to_data = np.linalg.inv(target.to_world @ place)
    settings |= placing(place, layer.scale[:extra], layer.translate[:extra])

    if isinstance(layer, ImageLayer | Labels):
        data = _pixels(layer, carrier, source, target, settings)
        return data, settings, kind
    if not len(layer.data):
        raise InputError(f"'{layer.name}' is empty; choose a layer with something in it.")

    def world(rows: np.ndarray) -> np.ndarray:
        return matrices.apply(to_world, rows[:, extra:])

    def placed(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        kept = rows[:, :extra] if len(rows) == len(points) else rows[[0] * len(points), :extra]
        return np.hstack([kept, matrices.apply(to_data, points)])

    # Markers and lines keep their share of the picture.
    resize = matrices.mean_scale(to_world) / source.image.grid.extent.mean()
    resize *= matrices.mean_scale(to_data) * target.image.grid.extent.mean()
    if isinstance(layer, Shapes):
        closed = [shape not in ("line", "path") for shape in layer.shape_type]
        edges = [world(outline(*shape)) for shape in zip(layer.data, layer.shape_type)]
        data = list(map(placed, layer.data, carrier.outlines(edges, closed)))
        if ndim == 3:  # no longer flat, which a polygon must be
            data = [np.vstack([rows, rows[:shut]]) for rows, shut in zip(data, map(int, closed))]
        settings["shape_type"] = ["polygon" if shut and ndim == 2 else "path" for shut in closed]
        return data, settings | {"edge_width": [w * resize for w in layer.edge_width]}, kind
    if isinstance(layer, Surface):
        vertices = placed(layer.vertices, carrier.points(world(layer.vertices)))
        return (vertices, layer.faces.copy(), layer.vertex_values.copy()), settings, kind
    points = placed(layer.data, carrier.points(world(layer.data)))
    return points, settings | {"size": layer.size * resize}, kind


def synthesised(pair: Pair, transform: Transform, fixed: Taken) -> LayerData:
    """Return the moving image as the fixed one's instrument would see it, lying on the fixed."""
    made, lattice = synthesise(pair.moving, [(pair.fixed, pair.moving, transform)]), _lattice(fixed)
    onto = lattice.coarsened(lattice.spacing_for(_MAX_SYNTHESISED))
    settings = placing(np.linalg.inv(fixed.to_world) @ onto.affine) | {
        "name": f"{pair.moving.name} as {pair.fixed.name} (synthesised)",
        "units": fixed.layer.units[-pair.ndim :],
        "rgb": False,
    }
    return resample(made, transform, onto=onto).data, settings, "image"


def as_filed(layer: Layer, target: Taken) -> Image:
    """Return pixels that were carried onto `target`, in the order and geometry of its file."""
    grid, levels = target.image.grid, levels_of(layer)
    if layer.ndim > grid.ndim:  # a file can hold one more axis, as its channels
        if layer.ndim > grid.ndim + 1 or any(_kind(layer).values()):
            raise InputError(f"'{layer.name}' is a series; carry one image of it at a time.")
        levels = [np.moveaxis(reorderable(level), 0, -1) for level in levels]
    reindex = np.rint(grid.inverse_affine @ _lattice(target).affine)
    data, *coarser = (turned(level, reindex) for level in levels)
    return Image(data, grid, levels=coarser, name=layer.name, **_kind(layer))


def _kind(layer: Layer) -> dict[str, Any]:
    return {"is_label": isinstance(layer, Labels), "is_rgb": getattr(layer, "rgb", False)}


def _lattice(target: Taken) -> Grid:
    """Return the grid of a layer's pixels as the layer lays them out."""
    ndim = target.image.ndim
    shape = levels_of(target.layer)[0].shape[: target.layer.ndim][-ndim:]
    return replace(
        target.image.grid, shape=shape, affine=target.to_world @ placement(target.layer, ndim)
    )


def _pixels(
    layer: Layer, carrier: Carrier, source: Taken, target: Taken, settings: dict[str, Any]
) -> Any:
    """Carry every channel and time point, and lay the pixels out as the target layer's are."""
    ndim, levels = source.image.ndim, levels_of(layer)
    leading = levels[0].shape[: layer.ndim - ndim]
    grid = Grid(
        levels[0].shape[len(leading) : layer.ndim],
        source.data_to_world(layer),
        source.image.grid.unit,
    )
    onto = _lattice(target)
    planes = []
    for index in np.ndindex(leading):
        data, *coarser = (level[index] if index else level for level in levels)
        planes.append(carrier.image(Image(data, grid, levels=coarser, **_kind(layer)), onto))
    stacks = [
        np.stack(list(map(reorderable, level))).reshape(*leading, *level[0].shape)
        if leading
        else level[0]
        for level in zip(*((plane.data, *plane.levels) for plane in planes))
    ]
    if not leading and origin_of(target.layer):
        image = planes[0].replace(mask=None, name=settings["name"])
        settings["metadata"] = {ORIGIN: Origin(image, stacks[0], np.eye(ndim + 1), target.to_world)}
    settings["multiscale"] = len(stacks) > 1
    return stacks if len(stacks) > 1 else stacks[0]
