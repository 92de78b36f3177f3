"""Local change of size, and folding."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Grid, Image, units
from napari_reg.geometry.cells import corner_determinants, determinant
from napari_reg.transforms import Affine, Transform

_MAX_SAMPLES = 1_000_000
_MAX_PIXELS, _SLAB = 20_000_000, 400_000
_ROUND_TRIPS = 4_000


def jacobian_map(transform: Transform, grid: Grid) -> Image:
    """Return the moving size over the fixed size of each place on the fixed `grid`.

    Above 1 the structure is larger in the moving image, and at or below 0 the map folds. A mirror
    of the whole image is no fold. Units are converted where both sides are calibrated. The map
    covers `grid`, on a lattice only as fine as the transform needs.
    """
    lattice, mapped = _mapped_lattice(transform, grid, _MAX_SAMPLES)
    steps = torch.gradient(mapped, dim=tuple(range(1, grid.ndim + 1)))
    ratio = determinant(steps) / float(np.linalg.det(lattice.affine))
    scale = units.conversion(transform.moving_unit or "px", transform.fixed_unit or "px") or 1.0
    ratio *= ratio.sum().sign() * scale**grid.ndim
    return Image(ratio.numpy(), lattice, name="Jacobian")


def folded_share(
    transform: Transform,
    grid: Grid,
    where: Callable[[np.ndarray], np.ndarray] | None = None,
    samples: int = _MAX_SAMPLES,
) -> float:
    """Return the share of `grid`'s cells that turn inside out at any of their corners.

    `where` picks the cells that count, by their centres in the world.
    """
    if isinstance(transform, Affine):
        return 0.0
    lattice, mapped = _mapped_lattice(transform, grid, samples)
    corners = corner_determinants(mapped)
    first = next(corners)
    sign = first.sum().sign()
    least = first * sign
    for corner in corners:
        torch.minimum(least, corner.mul_(sign), out=least)
    folds = (least <= 0).numpy()
    if where and folds.any():
        folds = folds[where(lattice.sublattice(folds.shape, 0.5).points())]
    return float(folds.mean()) if folds.size else 0.0


class Regularity(NamedTuple):
    """How evenly a transform changes size.

    sd_log_jacobian: the standard deviation of the log determinant, where that is above 0.
    folded_volume: the non-diffeomorphic volume, in the moving world's unit cubed (in 2D, squared).
    folded_fraction: the same as a share of the volume looked at.
    """

    sd_log_jacobian: float
    folded_volume: float
    folded_fraction: float


def regularity(transform: Transform, grid: Grid, mask: np.ndarray | None = None) -> Regularity:
    """Measure `transform` over `grid` or `mask`, at every pixel of up to 20 million.

    As in Liu et al. (IJCV 2024), the folded volume is the mean over the two ways to cut each cell
    into triangles or tetrahedra. A mirror of the whole image is no fold.
    """
    if isinstance(transform, Affine):
        return Regularity(0.0, 0.0, 0.0)
    lattice = grid.coarsened(grid.spacing_for(_MAX_PIXELS)) if grid.size > _MAX_PIXELS else grid
    lattice = lattice.resized(np.maximum(lattice.shape, 3).tolist())
    counted = None
    if mask is not None:
        nearest = ((np.arange(n) + 0.5) * size // n for n, size in zip(lattice.shape, grid.shape))
        picked = np.ix_(*(along.astype(int) for along in nearest))
        counted = torch.from_numpy((mask if lattice.shape == grid.shape else mask[picked]) > 0)
    coarse = transform.map_grid(grid.resized([8] * grid.ndim), torch.empty(0, dtype=torch.float32))
    mean_cell = float(next(corner_determinants(coarse)).mean()) * 8**grid.ndim / lattice.size
    inner, cells = (slice(1, -1),) * grid.ndim, (slice(-1),) * grid.ndim
    moments, folded, whole = np.zeros(3), 0.0, 0.0
    for rows, mapped in _slabs(transform, lattice):
        mapped[0] *= np.sign(mean_cell)
        here = None if counted is None else counted[rows]
        ratios = central_determinant(mapped).div_(abs(mean_cell) or 1).numpy()
        logs = np.log(ratios[(ratios > 0) if here is None else (ratios > 0) & here[inner].numpy()])
        moments += len(logs), logs.sum(dtype=float), np.square(logs).sum(dtype=float)
        if rows.stop < lattice.shape[0]:  # whose last layer of cells is the next slab's first
            mapped, here = mapped[:, :-1], None if here is None else here[:-1]
        for index, simplex in enumerate(corner_determinants(mapped, central=True)):
            whole += 0 if index else float(simplex.sum())
            if simplex.min() < 0:
                folded -= float(simplex.clamp_(max=0)[... if here is None else here[cells]].sum())
    mean, mean_square = moments[1:] / max(moments[0], 1)
    volume = folded / (4 if grid.ndim == 2 else 12)
    share = 1.0 if counted is None else float(counted[cells].float().mean())
    fraction = volume / (abs(whole) * share) if volume else 0.0
    return Regularity(float(np.sqrt(max(mean_square - mean**2, 0))), volume, fraction)


def non_diffeomorphic_volume(
    transform: Transform, grid: Grid, mask: np.ndarray | None = None
) -> float:
    """Return the volume that folds over, as a share of `grid` or of `mask`."""
    return regularity(transform, grid, mask).folded_fraction


def central_determinant(positions: Tensor) -> Tensor:
    """Return the determinant by central differences, for all but the outermost pixels."""
    ndim = len(positions)

    def step(axis: int) -> Tensor:
        ahead, behind = ([slice(None), *[slice(1, -1)] * ndim] for _ in range(2))
        ahead[axis + 1], behind[axis + 1] = slice(2, None), slice(-2)
        return positions[tuple(ahead)] - positions[tuple(behind)]

    return determinant([step(axis) for axis in range(ndim)]).div_(2**ndim)


def inverse_consistency_errors(
    forward: Transform, backward: Transform, fixed: Grid, moving: Grid, mask: np.ndarray | None
) -> np.ndarray:
    """Return how far from home a trip there and back ends, in the fixed world's unit.

    The trips start from evenly spread pixels of `fixed` or `mask`, and stay inside both images.
    """
    count = fixed.size if mask is None else np.count_nonzero(mask)
    step = max(1, round((count / _ROUND_TRIPS) ** (1 / fixed.ndim)))
    spread = (slice(step // 2, None, step),) * fixed.ndim
    chosen = (np.broadcast_to(True, fixed.shape) if mask is None else mask)[spread]
    home = fixed.index_to_world(np.argwhere(chosen) * step + step // 2)
    there = forward(home)
    reached = moving.contains(there)
    if not reached.any():
        return np.empty(0)
    return np.linalg.norm(backward(there[reached]) - home[reached], axis=1)


def _slabs(transform: Transform, grid: Grid) -> Iterator[tuple[slice, Tensor]]:
    """Yield the mapped grid in slabs that fit the processor's cache, and share two layers."""
    layers, *rest = grid.shape
    step = max(6, _SLAB * layers // grid.size)
    # float32 would turn a slide's large coordinates into noise in the differences.
    is_far = np.abs(grid.corners).max() / grid.spacing.min() > 1024
    like = torch.empty(0, dtype=torch.float64 if is_far else torch.float32)
    for start in range(0, layers - 2, step):
        stop = min(start + step + 2, layers)
        slab = grid.sublattice((stop - start, *rest), start * np.eye(grid.ndim)[0])
        yield slice(start, stop), transform.map_grid(slab, like).contiguous()


def _mapped_lattice(transform: Transform, grid: Grid, samples: int) -> tuple[Grid, Tensor]:
    spacing = min(transform.detail, grid.extent.max() / 16)
    lattice = grid.coarsened(max(spacing, grid.spacing_for(samples)))
    lattice = lattice.resized(np.maximum(lattice.shape, 2).tolist())
    return lattice, transform.map_grid(lattice, torch.empty(0)).contiguous()
