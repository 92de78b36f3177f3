"""What a tomographic scan has in common with ultrasound, after LC2 (Wein et al., 2008)."""

from __future__ import annotations

from napari_reg.deferred import torch
from napari_reg.geometry import filters
from napari_reg.geometry.level import Level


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
    return ultrasound.with_values(ultrasound.values.sqrt())
