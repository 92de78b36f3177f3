"""What a tomographic scan has in common with ultrasound, after LC2 (Wein et al., 2008)."""

from __future__ import annotations

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters
from napari_reg.geometry.level import Level

# A cavity is this dark beside the median echo. Its least radius, and its wall, are shares of the
# fan's width.
_ANECHOIC = 0.25
_CAVITY_RADIUS = 0.05
_WALL = 0.08


def echo_sources(scan: Level) -> Level:
    """Return what makes echoes, as channels: tissue itself, its interfaces, and thin sheets.

    The last two do not depend on which side is brighter, so T1, T2 and FLAIR give the same.
    """
    ndim, spacing = scan.grid.ndim, scan.grid.spacing
    slopes = [filters.differences(scan.values, axis + 1) / spacing[axis] for axis in range(ndim)]
    interfaces = torch.stack(slopes).square().sum(dim=0).sqrt().sqrt()
    sheets = (scan.values - scan.smooth(scan.values, 1.5 * spacing.min())).abs().sqrt()
    weight = scan.weight
    if weight is not None:  # the rim of a mask is no interface
        weight = weight * (filters.box_mean(weight, 1, ndim) > 0.9)
    return Level(torch.cat([scan.values, interfaces, sheets]), scan.grid, weight)


def echoes(ultrasound: Level) -> Level:
    """Return the echoes compressed, so that the few brightest do not decide everything."""
    return Level(ultrasound.values.sqrt(), ultrasound.grid, _outside_cavities(ultrasound))


def _outside_cavities(ultrasound: Level) -> Tensor:
    """Mask wide spaces with no echoes, and their bright walls: no earlier scan shows a cavity."""
    values, valid, ndim = (
        ultrasound.values.mean(dim=0, keepdim=True),
        ultrasound.valid,
        ultrasound.grid.ndim,
    )
    inside, width = valid > 0.5, float(valid.sum()) ** (1 / ndim)
    core, wall = (max(1, round(share * width)) for share in (_CAVITY_RADIUS, _WALL))
    dark = inside & (values < _ANECHOIC * values[inside].median())
    cores = filters.box_mean(dark.float(), core, ndim) > 0.95
    kept = valid * (filters.box_mean(cores.float(), core + wall, ndim) < 1e-6)
    return kept if kept.sum() > valid.sum() / 2 else valid
