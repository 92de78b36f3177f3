"""Working copies of an image: checked, normalised, and at any resolution."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from napari_reg.deferred import F, torch
from napari_reg.errors import InputError
from napari_reg.geometry.image import Image, to_numpy
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation, is_flat, prepared

# Larger images are averaged down to this before any work; output always uses the original.
MAX_WORKING_PIXELS = {2: 2048**2, 3: 256**3}
MIN_SIDE = 4


@dataclass(frozen=True, eq=False)
class Pyramid:
    finest: Level
    _levels: dict[tuple[int, ...], Level] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, image: Image, preparation: Preparation, device: str, side: str) -> Pyramid:
        """Prepare `image`, or say what is wrong with it, calling it the `side` image."""
        if min(image.grid.shape) < MIN_SIDE:
            raise InputError(
                f"The {side} image is only {'x'.join(map(str, image.grid.shape))} pixels; "
                f"give one with at least {MIN_SIDE} along each axis, or a single 2D slice."
            )
        if image.mask is not None and not image.mask.any():
            raise InputError(
                f"The {side} mask is empty; paint the region to align, or use no mask."
            )
        level = _load(image, device)
        if not level.values.sum().isfinite():  # many tools write NaN where they have no data
            known = level.values.sum(dim=0, keepdim=True).isfinite()
            level = Level(level.values.where(known, 0), level.grid, level.valid * known)
            if not level.valid.any():
                raise InputError(f"The {side} image has only NaN pixels; check the file.")
        if is_flat(level):
            where = "" if image.mask is None else " inside its mask"
            raise InputError(f"The {side} image is blank{where}; check the file and its channel.")
        return cls(prepared(level, image, preparation))

    def at(self, spacing: float) -> Level:
        """Return the image with pixels of about `spacing` world units, or its own if larger."""
        shape = self.finest.grid.coarsened(spacing).shape
        if shape not in self._levels:
            finer = [
                level for level in self._levels.values() if level.grid.spacing.max() < spacing / 1.9
            ]
            source = min(finer, key=lambda level: level.grid.size, default=self.finest)
            self._levels[shape] = source.coarsened(spacing)
        return self._levels[shape]


def _load(image: Image, device: str) -> Level:
    """Read the image a slab at a time, averaging whole blocks of pixels if it is too large."""
    spacing = image.grid.spacing_for(MAX_WORKING_PIXELS[image.ndim])
    source = image.level_for(spacing * 1.5)
    grid, ndim = source.grid, image.ndim
    block = np.clip(np.round(spacing / grid.spacing), 1, np.array(grid.shape) // 2).astype(int)
    shape = np.array(grid.shape) // block
    rows = block[0] * max(1, 2**23 // (block[0] * math.prod(grid.shape[1:])))
    channels = 3 if image.is_rgb else image.channels
    pool = F.avg_pool2d if ndim == 2 else F.avg_pool3d
    mask = image.mask
    if mask is not None and mask.shape != grid.shape:
        steps = np.divide(mask.shape, grid.shape)
        mask = mask[
            np.ix_(*(((np.arange(n) + 0.5) * s).astype(int) for n, s in zip(grid.shape, steps)))
        ]
    slabs = []
    for top in range(0, shape[0] * block[0], rows):
        pixels = to_numpy(source.data[top : top + rows])
        pixels = np.moveaxis(pixels.reshape(*pixels.shape[:ndim], -1)[..., :channels], -1, 0)
        slab = torch.from_numpy(np.array(pixels, np.float32, order="C"))
        if mask is not None:
            valid = torch.from_numpy(mask[None, top : top + rows].copy())
            slab = torch.cat([slab.where(valid, 0), valid])
        slabs.append(pool(slab, block.tolist()) if block.max() > 1 else slab)
    values = (torch.cat(slabs, dim=1) if len(slabs) > 1 else slabs[0]).to(device)
    grid = grid.sublattice(shape.tolist(), (block - 1) / 2, block)
    if mask is None:
        return Level(values, grid)
    return Level(values[:-1] / values[-1:].clamp(min=1e-6), grid, values[-1:])
