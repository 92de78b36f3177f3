"""Pulling an image through a transform."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, matrices, sampling
from napari_reg.geometry.image import to_numpy
from napari_reg.transforms.affine import Affine
from napari_reg.transforms.base import Transform

_TILE = {2: 512, 3: 80}


def resample(
    moving: Image, transform: Transform, *, onto: Grid, fill: float | None = None
) -> Image:
    """Return `moving` as seen on the grid `onto`, interpolated once, in its own data type.

    The output at world point x is `moving` at transform(x): linear for intensities, nearest for
    label maps. Where there is no data it is `fill` (by default `moving.background`) and its mask
    is False. Work goes tile by tile, and reads only the part of a lazy image that it needs.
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
    to_index = Affine(moving.grid.inverse_affine) @ transform
    fill = moving.background if fill is None else fill
    data = np.full((*onto.shape, moving.channels), fill, moving.dtype.newbyteorder("="))
    mask = np.zeros(onto.shape, bool)
    # float32 places points to a thousandth of a pixel only while coordinates are small.
    far = np.abs(onto.corners).max() / onto.spacing.min() > 4096 or max(moving.grid.shape) > 4096
    like = torch.empty(0, dtype=torch.float64 if far else torch.float32)
    for box, tile in _tiles(onto):
        _pull(moving, to_index.map_grid(tile, like), data[box], mask[box])
    pixels = data.reshape(*onto.shape, *moving.data.shape[moving.ndim :])
    if matrices.is_tensor(moving.data):
        pixels = torch.from_numpy(pixels).to(moving.data.device)  # type: ignore[assignment]
    return moving.replace(data=pixels, grid=onto, mask=mask, levels=(), path=None)


def _tiles(grid: Grid) -> Iterator[tuple[tuple[slice, ...], Grid]]:
    edge = _TILE[max(2, sum(size > 1 for size in grid.shape))]
    for start in itertools.product(*(range(0, size, edge) for size in grid.shape)):
        stop = np.minimum(np.add(start, edge), grid.shape)
        yield tuple(map(slice, start, stop)), grid.sublattice((stop - start).tolist(), start)


def _pull(moving: Image, index: Tensor, data: np.ndarray, mask: np.ndarray) -> None:
    """Write `moving` at the array positions `index` (ndim, ...) into `data` and `mask`."""
    index = index.contiguous().nan_to_num_(-1)
    flat, ndim = index.flatten(1), moving.ndim
    last = np.array(moving.grid.shape) - 1
    low = np.floor(flat.amin(dim=1).numpy()).clip(0, last).astype(int)
    high = np.ceil(flat.amax(dim=1).numpy()).clip(0, last).astype(int)
    positions = index.numpy()
    mask[...] = True
    for along, end in zip(positions, last.tolist()):
        mask &= (along >= -0.5) & (along < end + 0.5)
    if not mask.any():
        return
    source = to_numpy(moving.data[tuple(map(slice, low, high + 1))])
    source = source.reshape(*source.shape[:ndim], moving.channels)
    column = (ndim, *[1] * ndim)
    index -= index.new_tensor(low).view(column)
    if moving.is_label or moving.dtype.kind == "b":
        nearest = index.add_(0.5).floor_().long().numpy()
        found = source[tuple(along.clip(0, end) for along, end in zip(nearest, high - low))]
    else:
        exact = np.promote_types(moving.dtype, np.float32)
        values = torch.from_numpy(np.array(source, dtype=exact, order="C")).movedim(-1, 0)
        cube = (index.to(values.dtype) + 0.5) * values.new_tensor(2 / (high - low + 1)).view(column)
        sampled = sampling.sample_cube(values, cube.sub_(1).flip(0))
        found = (sampled if moving.dtype.kind == "f" else sampled.round_()).movedim(0, -1).numpy()
    np.copyto(data, found, casting="unsafe", where=mask[..., None])
