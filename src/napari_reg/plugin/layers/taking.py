"""A napari layer as an image, with its whole placement honoured. The layer is only read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Layer

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Unit, lazy, matrices, units
from napari_reg.plugin.layers.showing import ORIGIN, Origin


@dataclass(frozen=True)
class Choice:
    """Which part of a layer is meant.

    Its last `ndim` axes are space, and `index` picks along each one before them; None keeps every
    channel. `pixel_size`, if typed in, is along x, y[, z]. `time` picks another time point from
    the file behind one of our layers.
    """

    ndim: int
    index: tuple[int | None, ...] = ()
    pixel_size: tuple[float, ...] | None = None
    time: int = 0


@dataclass(frozen=True, eq=False)
class Taken:
    """`to_world` takes napari's world, along the layer's spatial axes, to the image's.

    `data` is what the layer held at the time.
    """

    layer: Layer
    choice: Choice
    image: Image
    to_world: np.ndarray
    data: Any

    @property
    def has_assumed_unit(self) -> bool:
        """Whether the layer's scale, which has no unit, is taken to be in µm."""
        is_own = self.image.grid.unit != "px" and not self.choice.pixel_size
        is_scaled = not np.allclose(self.layer.scale[-self.image.ndim :], 1)
        return is_own and is_scaled and unit_of(self.layer) == "px"

    @property
    def index_to_napari(self) -> np.ndarray:
        return np.linalg.inv(self.to_world) @ self.image.grid.affine

    def with_all_channels(self) -> Image:
        """Return the image with the other channels of its file, if only one was chosen."""
        origin, choice = origin_of(self.layer), self.choice
        if (
            origin
            and origin.image.ndim == choice.ndim
            and any(own is not None for own in choice.index)
        ):
            return take(self.layer, replace(choice, index=(None,))).image
        return self.image

    def data_to_world(self, layer: Layer) -> np.ndarray:
        """Return the matrix from another layer's spatial data coordinates to this image's world."""
        ndim = self.image.ndim
        if layer.ndim < ndim:
            raise InputError(f"'{layer.name}' is 2D but the images are volumes; choose a 3D layer.")
        own, origin = placement(layer, ndim), origin_of(layer)
        if origin and origin.image.grid.frame == self.image.grid.frame == "ras":
            return origin.to_world @ own if origin.image.ndim == ndim else self.to_world @ own
        if np.allclose(own, np.eye(ndim + 1)) and _shape(layer, ndim) == _shape(self.layer, ndim):
            return self.to_world @ placement(self.layer, ndim)  # its twin, opened without a scale
        factor = unit_factor(layer.units[-1], self.layer.units[-1])
        return self.to_world @ matrices.homogeneous(factor * np.eye(ndim)) @ own


def levels_of(layer: Layer) -> list[Any]:
    return list(layer.data) if getattr(layer, "multiscale", False) else [layer.data]


def origin_of(layer: Layer) -> Origin | None:
    """Return where a layer of ours came from, unless it has been given other pixels since."""
    origin = layer.metadata.get(ORIGIN)
    is_current = isinstance(origin, Origin) and levels_of(layer)[0] is origin.data
    return origin if is_current else None


def placement(layer: Layer, ndim: int) -> np.ndarray:
    """Return the matrix from data to napari's world, along the last `ndim` axes."""
    probes = np.vstack([np.zeros(layer.ndim), np.eye(layer.ndim)[-ndim:]])
    start, *steps = (np.array(layer.data_to_world(probe))[-ndim:] for probe in probes)
    return matrices.homogeneous((steps - start).T, start)


def placing(place: np.ndarray, scale: Any = (), translate: Any = ()) -> dict[str, Any]:
    """Return a layer's settings for the matrix `place`, after any leading axes' own."""
    linear = place[:-1, :-1]
    if not np.allclose(linear, np.diag(linear.diagonal())):
        return {"affine": place}
    return {"scale": [*scale, *linear.diagonal()], "translate": [*translate, *place[:-1, -1]]}


def unit_factor(source: Any, target: Any) -> float:
    """Return how many of one napari unit make another; napari converts only between lengths."""
    are_lengths = all(unit.is_compatible_with("mm") for unit in (source, target))
    return float((1 * source).to(target).magnitude) if are_lengths else 1.0


def first_choice(layer: Layer, position: tuple[float, ...]) -> Choice:
    """Guess which axes are space, and take the others where the viewer's sliders are."""
    if origin := origin_of(layer):
        return Choice(origin.image.ndim, (None,) * (layer.ndim - origin.image.ndim))
    shape = levels_of(layer)[0].shape[: layer.ndim]
    is_volume = layer.ndim > 2 and shape[-3] > 4 and not getattr(layer, "rgb", False)
    if is_volume and layer.axis_labels[-3].lower() in ("t", "time", "c", "channel"):
        is_volume = False
    return choice_at(layer, 3 if is_volume else 2, position)


def can_be_volume(layer: Layer) -> bool:
    origin = origin_of(layer)
    return origin.image.ndim == 3 if origin else layer.ndim > 2


def choice_at(layer: Layer, ndim: int, position: tuple[float, ...]) -> Choice:
    """Read a layer as `ndim`-dimensional: at the sliders, or in the middle of a file's stack."""
    shape, origin = np.array(levels_of(layer)[0].shape[: layer.ndim]), origin_of(layer)
    if origin and origin.image.ndim == ndim:
        return first_choice(layer, position)
    if origin:
        return Choice(ndim, (0,) * (layer.ndim - 3) + (int(shape[-3]) // 2,))
    index = np.rint(layer.world_to_data(position)).astype(int).clip(0, shape - 1)
    return Choice(ndim, tuple(index[:-ndim].tolist()))


def take(layer: Layer, choice: Choice) -> Taken:
    origin, own = origin_of(layer), placement(layer, choice.ndim)
    if origin and origin.image.ndim == choice.ndim:
        image, to_napari = origin.image, own @ origin.reindex
        if choice.time and image.path:
            image = io.read_image(image.path, time=choice.time).replace(grid=image.grid, path=None)
        if choice.index and choice.index[0] is not None:
            levels = [lazy.channel(level, choice.index[0]) for level in (image.data, *image.levels)]
            names = image.channel_names[choice.index[0] :][:1]
            image = image.replace(data=levels[0], levels=levels[1:], channel_names=names, path=None)
        grid = replace(image.grid, affine=origin.to_world @ to_napari)
        if (unit := unit_of(layer)) != grid.unit:
            grid = replace(grid, unit=unit, affine=to_unit(layer, grid.ndim) @ grid.affine)
        if not grid.matches(image.grid):
            grid = _with_true_unit(grid)
        if grid.matches(image.grid) and grid.unit == image.grid.unit:
            grid = image.grid
    else:
        image, to_napari = _plain_image(layer, choice), own
        grid = image.grid
    if choice.pixel_size:
        grid = _with_pixel_size(grid, choice.pixel_size)
    if grid is not image.grid or image.name != layer.name:
        image = image.replace(grid=grid, name=layer.name)
    return Taken(layer, choice, image, grid.affine @ np.linalg.inv(to_napari), levels_of(layer)[0])


def typed_unit(grid: Grid) -> Unit:
    """Return the unit in which a pixel size is typed."""
    return "um" if grid.unit == "px" else grid.unit


def pixel_size(grid: Grid) -> tuple[float, ...]:
    """Return the size of a pixel as people list it: x, y[, z]."""
    return tuple(grid.spacing[:: -1 if grid.frame == "raster" else 1].tolist())


def _with_true_unit(grid: Grid) -> Grid:
    """A length in px is in pixels, whatever the scale of a layer that has no units.

    A mere zoom is taken off. A scale that comes with a shape or a place counts as a pixel size.
    """
    if grid.unit != "px" or np.allclose(grid.spacing, 1):
        return grid
    if grid.matches(Grid.upright(grid.shape, grid.spacing[0])):
        return replace(grid, affine=Grid.upright(grid.shape).affine)
    return replace(grid, unit="um")


def _with_pixel_size(grid: Grid, size: tuple[float, ...]) -> Grid:
    spacing = np.array(size)[:: -1 if grid.frame == "raster" else 1]
    affine = grid.affine @ matrices.homogeneous(np.diag(spacing / grid.spacing))
    return replace(grid, affine=affine, unit=typed_unit(grid))


def _plain_image(layer: Layer, choice: Choice) -> Image:
    ndim, is_rgb = choice.ndim, getattr(layer, "rgb", False)
    index = tuple(own or 0 for own in choice.index)
    data, *levels = (level[index] if index else level for level in levels_of(layer))
    own = placement(layer, ndim)
    reverse = matrices.homogeneous(np.eye(ndim)[::-1])
    grid = Grid(data.shape[:ndim], reverse @ to_unit(layer, ndim) @ own, unit_of(layer))
    grid = _with_true_unit(grid)
    image = Image(data, grid, levels=levels, is_rgb=is_rgb, is_label=isinstance(layer, Labels))
    if grid.unit == "px" and grid.matches(Grid.upright(grid.shape)) and layer.source.path:
        return _with_header(image, Path(layer.source.path))
    return image


def _with_header(image: Image, path: Path) -> Image:
    """napari's own reader drops the pixel size, so it is fetched from the file."""
    try:
        filed = io.read_image(path)
    except InputError:
        return image
    if filed.grid.shape != image.grid.shape or filed.grid.frame != "raster":
        return image
    is_same = filed.data.shape == image.data.shape and np.array_equal(filed.preview, image.preview)
    return image.replace(grid=filed.grid, path=filed.path if is_same else None)


def unit_of(layer: Layer) -> Unit:
    unit = layer.units[-1]
    if not unit.is_compatible_with("mm"):
        return "px"
    return "mm" if (1 * unit).to("mm").magnitude > 0.999 else "um"


def to_unit(layer: Layer, ndim: int) -> np.ndarray:
    """Return the matrix from the layer's units to the engine's nearest one."""
    unit = unit_of(layer)
    factors = [
        (1 * own).to(units.symbol(unit)).magnitude
        if unit != "px" and own.is_compatible_with("mm")
        else 1.0
        for own in layer.units[-ndim:]
    ]
    return matrices.homogeneous(np.diag(factors))


def _shape(layer: Layer, ndim: int) -> tuple[int, ...] | None:
    if not hasattr(layer, "level_shapes"):
        return None
    return tuple(layer.level_shapes[0][: layer.ndim][-ndim:])
