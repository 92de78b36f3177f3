"""A painted Labels layer, or the shapes of a Shapes layer, as a mask on an image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from napari.layers import Labels, Layer, Shapes

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, matrices
from napari_reg.geometry.image import level_grid
from napari_reg.plugin.layers.showing import LayerData, layer_data
from napari_reg.plugin.layers.taking import Taken, levels_of, placement, placing
from napari_reg.transforms import Affine, resample

_MAX_PIXELS = 2**22  # of a mask on a large image


@dataclass(frozen=True)
class MaskChoice:
    layer: Layer
    leaves_out: bool


def blank_mask(taken: Taken) -> LayerData:
    """Return an empty Labels layer on the image's own pixels, or coarser ones if it is large."""
    layer, ndim = taken.layer, taken.image.ndim
    shape = levels_of(layer)[0].shape[: layer.ndim][-ndim:]
    grid = _paintable(taken, Grid(shape, placement(layer, ndim)))
    settings = placing(grid.affine) | {
        "name": f"{layer.name} mask",
        "units": layer.units[-ndim:],
        "axis_labels": layer.axis_labels[-ndim:],
    }
    return np.zeros(grid.shape, np.uint8), settings, "labels"


def mask_layer(mask: np.ndarray, image: Image) -> LayerData:
    """Return a mask of `image`, which may be coarser than it, as a Labels layer."""
    grid, name = image.grid.resized(mask.shape), f"{image.name} mask"
    return layer_data(Image(mask.astype(np.uint8), grid, is_label=True, name=name))


def _paintable(taken: Taken, grid: Grid) -> Grid:
    return grid.coarsened(grid.spacing_for(_MAX_PIXELS)) if taken.image.is_large else grid


def mask_on(taken: Taken, choice: MaskChoice) -> np.ndarray | None:
    """Return which pixels of the taken image count, or None if nothing is left out yet."""
    layer = choice.layer
    is_paint = isinstance(layer, Labels)
    painted = _painted(taken, layer) if is_paint else _drawn(taken, layer)
    if not painted.any():
        if choice.leaves_out and not np.any(levels_of(layer)[-1] if is_paint else len(layer.data)):
            return None
        raise InputError(
            f"The mask '{layer.name}' marks nothing on '{taken.layer.name}'; "
            "paint on that image, or choose no mask."
        )
    return ~painted if choice.leaves_out else painted


def _painted(taken: Taken, layer: Labels) -> np.ndarray:
    grid, to_world = _paintable(taken, taken.image.grid), taken.data_to_world(layer)
    full = levels_of(layer)[0]
    data = next((own for own in levels_of(layer)[::-1] if own.size >= grid.size), full)
    to_world = to_world @ _from_level(full.shape[-grid.ndim :], data.shape[-grid.ndim :])
    # Whichever channel or time point was showing when it was painted, paint counts.
    painted = np.asarray(data).any(axis=tuple(range(layer.ndim - grid.ndim)))
    labels = Image(painted, Grid(painted.shape, to_world, grid.unit), is_label=True)
    return np.asarray(resample(labels, Affine.identity(grid.ndim), onto=grid).data)


def _from_level(full: tuple[int, ...], level: tuple[int, ...]) -> np.ndarray:
    return level_grid(Grid(full, np.eye(len(full) + 1)), level).affine


def _drawn(taken: Taken, layer: Shapes) -> np.ndarray:
    grid = _paintable(taken, taken.image.grid)
    to_index = grid.inverse_affine @ taken.data_to_world(layer)
    drawn = np.zeros(grid.shape, bool)
    for vertices, kind in zip(layer.data, layer.shape_type):
        if kind not in ("line", "path"):
            _fill(drawn, matrices.apply(to_index, outline(vertices, kind)[:, -grid.ndim :]))
    return drawn


def outline(vertices: np.ndarray, kind: str) -> np.ndarray:
    """Return a shape's own edge; napari keeps only the box around an ellipse."""
    if kind != "ellipse":
        return np.asarray(vertices, float)
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)[:, None]
    first, second = (vertices[1] - vertices[0]) / 2, (vertices[3] - vertices[0]) / 2
    return vertices.mean(axis=0) + first * np.cos(angles) + second * np.sin(angles)


def _fill(drawn: np.ndarray, index: np.ndarray) -> None:
    from skimage.draw import polygon

    if drawn.ndim == 3:  # a shape lies in one slice
        axis = int(np.ptp(index, axis=0).argmin())
        depth = round(index[:, axis].mean())
        if not 0 <= depth < drawn.shape[axis]:
            return
        drawn, index = np.moveaxis(drawn, axis, 0)[depth], np.delete(index, axis, axis=1)
    drawn[polygon(index[:, 0], index[:, 1], drawn.shape)] = True
