"""Pulling an image through a transform."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, lazy, matrices, sampling, tiling
from napari_reg.geometry.image import level_grid
from napari_reg.geometry.tiling import Box
from napari_reg.transforms.affine import Affine
from napari_reg.transforms.base import Transform

_TILE = {2: 512, 3: 80}
_MAX_SOURCE = 2**23  # pixels read for one tile
_KNOTS_A_BEND, _WIDEST_GAP = 12, 32


def resample(
    moving: Image, transform: Transform, *, onto: Grid, fill: float | None = None
) -> Image:
    """Return `moving` as seen on the grid `onto`, interpolated once, in its own data type.

    The output at world point x is `moving` at transform(x): linear for intensities, nearest for
    label maps. Where there is no data it is `fill` (by default `moving.background`) and its mask
    is False. Work goes tile by tile, and reads only the part of a lazy image that it needs.
    A large output is itself lazy, with a pyramid and no mask.
    """
    if not isinstance(moving, Image):
        raise InputError("A bare array has no place in the world; wrap it, as in Image(array).")
    if not moving.ndim == transform.ndim == onto.ndim:
        raise InputError(
            f"A {moving.ndim}D image cannot go through a {transform.ndim}D transform onto a "
            f"{onto.ndim}D grid; use an image of the same kind as the registered one."
        )
    if transform.moving_unit not in (None, moving.grid.unit):
        raise InputError(
            f"The image is in {moving.grid.unit} but the transform leads to "
            f"{transform.moving_unit}; give it the pixel size of the registered image."
        )
    if transform.fixed_unit not in (None, onto.unit):
        raise InputError(
            f"The grid is in {onto.unit} but the transform starts from {transform.fixed_unit}; "
            "give it the pixel size of the fixed image."
        )
    if fill is not None and moving.dtype.kind in "iu":
        limits = np.iinfo(moving.dtype)
        if not limits.min <= fill <= limits.max:
            raise InputError(
                f"Pixels of type {moving.dtype} cannot hold the fill value {fill}; "
                f"choose one from {limits.min} to {limits.max}."
            )
    fill = moving.background if fill is None else fill
    warped = _Warped(_exact(moving), transform, onto, fill)
    is_in_memory = isinstance(moving.data, np.ndarray) or matrices.is_tensor(moving.data)
    if warped.nbytes > (lazy.MAX_BYTES // 2 if is_in_memory else lazy.LARGE_BYTES // 8):
        return _lazy_pyramid(moving.with_pyramid(), transform, onto, fill)
    data, mask = warped.pulled(tuple(map(slice, [0] * onto.ndim, onto.shape)))
    pixels = data.reshape(warped.shape)
    if matrices.is_tensor(moving.data):
        pixels = torch.from_numpy(pixels).to(moving.data.device)  # type: ignore[assignment]
    return moving.replace(data=pixels, grid=onto, mask=mask, levels=(), path=None)


def resample_tiles(
    moving: Image, transform: Transform, grids: Sequence[Grid], fill: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels (tiles, *shape, channels) on small grids of one shape, and their masks."""
    warped = _Warped(moving, transform, grids[0], fill)
    mask = np.zeros((len(grids), *grids[0].shape), bool)
    data = np.full((*mask.shape, moving.channels), fill, warped.dtype)
    for grid, pixels, has_data in zip(grids, data, mask):
        warped.pull(grid, slice(0, moving.channels), pixels, has_data)
    return data, mask


def _lazy_pyramid(moving: Image, transform: Transform, onto: Grid, fill: float) -> Image:
    """Each level is warped from the moving level of its own size, so any zoom is quick."""
    full = _Warped(_exact(moving), transform, onto, fill)
    blank = moving.replace(data=full, grid=onto, mask=None, levels=(), path=None)
    grids = [level_grid(onto, own.shape[: onto.ndim]) for own in blank.with_pyramid().levels]
    return blank.replace(levels=[_Warped(moving, transform, grid, fill) for grid in grids])


def _exact(moving: Image) -> Image:
    """The pyramid of a label map may have been averaged, and so hold labels of its own."""
    return moving.replace(levels=()) if moving.is_label else moving


class _Warped(lazy.Derived):
    """`moving` on the grid `onto`, computed where it is looked at."""

    def __init__(self, moving: Image, transform: Transform, onto: Grid, fill: float) -> None:
        self.is_large = moving.is_large or onto.size > lazy.LARGE_BYTES
        if self.is_large and moving.levels:
            scale = np.abs(np.linalg.det(transform.jacobian(onto.centre))) ** (1 / onto.ndim)
            moving = moving.level_for(onto.spacing.min() * scale)
        shape = (*onto.shape, *moving.data.shape[moving.ndim :])
        super().__init__(moving.data, shape, moving.dtype.newbyteorder("="), onto.ndim)
        self.to_index = Affine(moving.grid.inverse_affine) @ transform
        self.onto, self.fill = onto, fill
        self.knot_gap = self.to_index.detail / _KNOTS_A_BEND if self.is_large else 0.0
        self.is_nearest = moving.is_label or moving.dtype.kind == "b"
        # float32 places points to a thousandth of a pixel only while coordinates are small.
        far = max(np.abs(onto.corners).max() / onto.spacing.min(), *moving.grid.shape)
        self.is_far = far > 4096

    def read(self, box: Box) -> np.ndarray:
        return self.pulled(box[:-1], box[-1])[0]

    def pulled(self, box: Box, channels: slice | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels in `box`, with a last axis of channels, and where there is data."""
        channels = channels or slice(0, math.prod(self.shape[self.space :]))
        shape, start = tiling.sizes(box), tiling.starts(box)
        data = np.full((*shape, channels.stop - channels.start), self.fill, self.dtype)
        mask = np.zeros(shape, bool)
        for tile in tiling.boxes(shape, _TILE[max(2, sum(size > 1 for size in shape))]):
            grid = self.onto.sublattice(tiling.sizes(tile), np.add(start, tiling.starts(tile)))
            self.pull(grid, channels, data[tile], mask[tile])
        return data, mask

    def _positions(self, tile: Grid) -> tuple[Tensor, np.ndarray]:
        """Return where each pixel comes from, as indices (ndim, *shape) counted from an origin."""
        gap = self.knot_gap / tile.spacing.max()
        if gap <= 2 or min(tile.shape) == 1:
            like = torch.empty(0, dtype=torch.float64 if self.is_far else torch.float32)
            return self.to_index.map_grid(tile, like).contiguous(), np.zeros(self.space, int)
        # On a slide, a transform hardly bends within many pixels, so a few knots tell it all.
        last = np.subtract(tile.shape, 1)
        cells = np.ceil(last / min(gap, _WIDEST_GAP))
        places = np.moveaxis(np.indices(cells.astype(int) + 1), 0, -1) * (last / cells)
        knots = np.nan_to_num(self.to_index(tile.index_to_world(places)), nan=-1)
        origin = np.floor(knots.reshape(-1, self.space).min(axis=0)).astype(int)
        near = torch.from_numpy(np.moveaxis(knots - origin, -1, 0).astype(np.float32, order="C"))
        mode = "bilinear" if self.space == 2 else "trilinear"
        return F.interpolate(near[None], tile.shape, mode=mode, align_corners=True)[0], origin

    def pull(self, tile: Grid, channels: slice, data: np.ndarray, mask: np.ndarray) -> None:
        """Write the moving pixels for `tile` into `data` and `mask`."""
        index, origin = self._positions(tile)
        flat, ndim = index.nan_to_num_(-1).flatten(1), self.space
        last = np.array(self.source.shape[:ndim]) - 1
        least, most = flat.amin(dim=1).numpy() + origin, flat.amax(dim=1).numpy() + origin
        low = np.floor(least).clip(0, last).astype(int)
        high = np.ceil(most).clip(0, last).astype(int)
        if math.prod((high - low + 1).tolist()) > _MAX_SOURCE and max(tile.shape) > 8:
            for part in tiling.boxes(tile.shape, -(-np.array(tile.shape) // 2)):
                grid = tile.sublattice(tiling.sizes(part), tiling.starts(part))
                self.pull(grid, channels, data[part], mask[part])
            return
        mask[...] = True
        if not (is_inside := (least >= 0).all() and (most <= last).all()):
            for along, first, end in zip(index.numpy(), -origin, last - origin):
                mask &= (along >= float(first) - 0.5) & (along < float(end) + 0.5)
            if not mask.any():
                return
        source = lazy.read(self.source, (*map(slice, low.tolist(), (high + 1).tolist()), channels))
        index -= index.new_tensor(low - origin).view(ndim, *[1] * ndim)
        found = _nearest(source, index) if self.is_nearest else _linear(source, index)
        for number, plane in enumerate(found):  # as numpy is slow along a short last axis
            np.copyto(data[..., number], plane, casting="unsafe", where=is_inside or mask)


def _nearest(source: np.ndarray, index: Tensor) -> np.ndarray:
    nearest = index.add_(0.5).floor_().long().numpy()
    found = source[tuple(along.clip(0, size - 1) for along, size in zip(nearest, source.shape))]
    return np.moveaxis(found, -1, 0)


def _linear(source: np.ndarray, index: Tensor) -> np.ndarray:
    exact, ndim = np.promote_types(source.dtype, np.float32), len(index)
    values = torch.from_numpy(np.array(source, dtype=exact, order="C")).movedim(-1, 0)
    halves = values.new_tensor(source.shape[:-1]).view(ndim, *[1] * ndim) / 2
    cube = index.to(values.dtype).add_(0.5).div_(halves).sub_(1).flip(0)
    sampled = sampling.sample_cube(values, cube)
    return (sampled if source.dtype.kind == "f" else sampled.round_()).numpy()
