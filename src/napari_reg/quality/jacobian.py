"""Local change of size, and folding."""

from __future__ import annotations

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Grid, Image, units
from napari_reg.geometry.cells import corner_determinants, determinant
from napari_reg.transforms import Affine, Transform

_MAX_SAMPLES = 1_000_000


def jacobian_map(transform: Transform, grid: Grid) -> Image:
    """Return the moving size over the fixed size of each place on the fixed `grid`.

    Above 1 the structure is larger in the moving image, and at or below 0 the map folds. A mirror
    of the whole image is no fold. Units are converted where both sides are calibrated. The map
    covers `grid`, on a lattice only as fine as the transform needs.
    """
    lattice, mapped = _mapped_lattice(transform, grid)
    steps = torch.gradient(mapped, dim=tuple(range(1, grid.ndim + 1)))
    ratio = determinant(steps) / float(np.linalg.det(lattice.affine))
    scale = units.conversion(transform.moving_unit or "px", transform.fixed_unit or "px") or 1.0
    ratio *= ratio.sum().sign() * scale**grid.ndim
    return Image(ratio.numpy(), lattice, name="Jacobian")


def folded_share(transform: Transform, grid: Grid) -> float:
    """Return the share of `grid`'s cells that turn inside out at any of their corners."""
    if isinstance(transform, Affine):
        return 0.0
    corners = corner_determinants(_mapped_lattice(transform, grid)[1])
    first = next(corners)
    sign = first.sum().sign()
    least = first * sign
    for corner in corners:
        torch.minimum(least, corner.mul_(sign), out=least)
    return float((least <= 0).float().mean())


def non_diffeomorphic_volume(
    transform: Transform, grid: Grid, mask: np.ndarray | None = None
) -> float:
    """Return the volume that folds over, as a share of `grid` or of `mask`, at full resolution.

    As in Liu et al. (IJCV 2024), it is the mean over the two ways to cut each cell into triangles
    or tetrahedra.
    """
    mapped = transform.map_grid(grid, torch.empty(0))
    simplices = corner_determinants(mapped, central=True)
    first = next(simplices)
    sign = first.sum().sign()
    folded = (first * -sign).clamp_(min=0)
    for simplex in simplices:
        folded += simplex.mul_(-sign).clamp_(min=0)
    share = folded / (first.mean().abs() * (4 if grid.ndim == 2 else 12))
    if mask is None:
        return float(share.mean())
    return float(share.numpy()[mask[(slice(-1),) * grid.ndim] > 0].mean())


def _mapped_lattice(transform: Transform, grid: Grid) -> tuple[Grid, Tensor]:
    spacing = min(transform.detail, grid.extent.max() / 16)
    lattice = grid.coarsened(max(spacing, grid.spacing_for(_MAX_SAMPLES)))
    lattice = lattice.resized(np.maximum(lattice.shape, 2).tolist())
    return lattice, transform.map_grid(lattice, torch.empty(0)).contiguous()
