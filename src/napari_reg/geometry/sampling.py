"""Linear interpolation of channel-first tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import matrices
from napari_reg.geometry.grid import Grid

Outside = Literal["zeros", "border"]

_CHUNK = 2**16


def constant(numbers: ArrayLike, like: Tensor) -> Tensor:
    """Return a few `numbers` as a tensor like `like`, which must not be changed.

    A copy to a GPU makes the host wait for it, so what every step needs is sent only once.
    """
    array = np.asarray(numbers, float)
    return _sent(array.tobytes(), array.shape, like.dtype, like.device)


@lru_cache(maxsize=64)
def _sent(data: bytes, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(np.frombuffer(data).reshape(shape), dtype=dtype, device=device)


def index_to_cube(shape: Sequence[int]) -> np.ndarray:
    """Return the matrix from array index to torch's coordinates: reversed, and from -1 to 1."""
    sizes = np.array(shape, dtype=float)
    return matrices.homogeneous(np.diag(2 / sizes)[::-1], (1 / sizes - 1)[::-1])


def world_to_cube(grid: Grid) -> np.ndarray:
    return index_to_cube(grid.shape) @ grid.inverse_affine


def lattice(matrix: np.ndarray, shape: Sequence[int], like: Tensor) -> Tensor:
    """Return every index of `shape` mapped through `matrix`, as (..., ndim, *shape)."""
    ndim = len(shape)
    rows = constant(matrix[..., :-1, :], like)
    columns = rows.reshape(*rows.shape, *[1] * ndim).unbind(-ndim - 1)
    points = columns[-1]
    for axis, size in enumerate(shape):
        steps = torch.arange(size, dtype=like.dtype, device=like.device)
        points = points + columns[axis] * steps.reshape(-1, *[1] * (ndim - axis - 1))
    return points


def add_lattice(vectors: Tensor, matrix: np.ndarray) -> Tensor:
    """Add `lattice(matrix, ...)` to `vectors` (ndim, *shape) in place, without building it."""
    ndim, first, *rest = vectors.shape
    vectors += lattice(matrix, (1, *rest), vectors)
    along_first = matrix * np.eye(ndim + 1)[0]
    return vectors.add_(lattice(along_first, (first, *[1] * len(rest)), vectors))


def sample_cube(values: Tensor, cube: Tensor, outside: Outside = "border") -> Tensor:
    """Interpolate `values` (C, *shape) at `cube` (ndim, ...), and return (C, ...)."""
    ndim, flat = len(cube), cube.reshape(len(cube), -1)
    count = flat.shape[1]
    # On a CPU torch runs only the batch axis in parallel, so the points are dealt into batches.
    parts = torch.get_num_threads() if values.device.type == "cpu" and count > 8192 else 1
    if count % parts:
        flat = F.pad(flat, (0, -count % parts))
    grid = flat.T.reshape(parts, *[1] * (ndim - 1), flat.shape[1] // parts, ndim)
    if outside == "border" and values.device.type == "mps":  # which pads with zeros alone
        limit = 1 - 1 / constant(values.shape[:0:-1], values)
        grid, outside = grid.clamp(-limit, limit), "zeros"
    batch = values.expand(parts, *values.shape)
    found = F.grid_sample(batch, grid, padding_mode=outside, align_corners=False)
    found = found.transpose(0, 1).reshape(len(values), -1)[:, :count]
    return found.reshape(len(values), *cube.shape[1:])


def sample_working(values: Tensor, cube: Tensor) -> Tensor:
    """As `sample_cube`, but quicker on volumes, and there exact to only about 0.01 pixels.

    On a CPU torch vectorises only 2D sampling. So the slices are laid one below another as one
    tall picture, with the next slice as a further channel, and the two are blended.
    """
    if len(cube) == 2 or not values.is_cpu or cube.numel() < _CHUNK or min(values.shape[1:]) < 2:
        return sample_cube(values, cube)
    channels, depth, height, _ = values.shape
    rows = (depth - 1) * height
    tall = values.flatten(1, 2).unfold(1, rows, height).mT
    limit = 1 - (1 + 2.5e-7 * rows) / height  # so that rounding cannot reach the next slice
    points = cube.flatten(1)
    found = values.new_empty(channels, points.shape[1])
    for (x, y, z), out in zip(points.split(2 * _CHUNK, 1), found.split(2 * _CHUNK, 1)):
        z = z.mul(depth / 2).add_((depth - 1) / 2).clamp_(0, depth - 1)
        below = z.floor().clamp_(max=depth - 2)
        y = y.clamp(-limit, limit).add_(2 - depth).add_(below, alpha=2)
        places, share = torch.stack([x, y.div_(depth - 1)]), z.sub_(below)
        for picture, row in zip(tall, out):
            lower, upper = sample_cube(picture, places)
            torch.lerp(lower, upper, share, out=row)
    return found.view(channels, *cube.shape[1:])


def sample(values: Tensor, grid: Grid, world: Tensor, outside: Outside = "border") -> Tensor:
    """Interpolate `values` (C, *grid.shape) at `world` (..., ndim), and return (C, ...)."""
    cube = matrices.apply(world_to_cube(grid), world).to(values.dtype)
    return sample_cube(values, cube.movedim(-1, 0), outside)


def sample_posed(
    values: Tensor, grid: Grid, poses: np.ndarray, onto: Grid, outside: Outside = "border"
) -> Tensor:
    """Return `values` on the grid `onto` under each of K world matrices, as (K, C, *shape)."""
    cube = lattice(world_to_cube(grid) @ poses @ onto.affine, onto.shape, values)
    if len(poses) == 1:
        return sample_cube(values, cube[0], outside)[None]
    return sample_cube(values, cube.transpose(0, 1), outside).transpose(0, 1)
