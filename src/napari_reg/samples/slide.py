"""A simulated pair of slides of any size, in two stains, made as it is read.

Both show one section, so they match down to the pixel, as a restained section does.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_reg.deferred import F, torch
from napari_reg.geometry import Grid, Image, lazy, matrices, tiling
from napari_reg.geometry.tiling import Box
from napari_reg.transforms import Affine, DisplacementField, Transform, resample

_PIXEL = 0.5  # µm
_SHRINK = 16  # of the map of the tissue's larger structure
_PERIOD = 1531  # pixels, after which the nuclei repeat
# Optical densities of red, green and blue: in nuclei, and in the tissue between them.
_HE = ((1.3, 1.5, 0.6), (0.15, 1.0, 0.45))
_IHC = ((0.9, 0.8, 0.35), (0.45, 0.7, 0.95))


@dataclass(frozen=True, eq=False)
class SlidePair:
    """`to_fixed` is the true map from the moving world to the fixed one."""

    fixed: Image
    moving: Image
    to_fixed: Transform
    density: np.ndarray  # of the fixed tissue, on a coarser grid

    def errors(self, transform: Transform, count: int = 4000) -> np.ndarray:
        """Return how far `transform` misses, in pixels, at random places on the tissue."""
        grid, density = self.fixed.grid, self.density
        places = np.random.default_rng(0).uniform(0, grid.extent, (count, 2))
        points = self.to_fixed(places)
        index = (grid.world_to_index(points) / _SHRINK).astype(int).clip(0, len(density) - 1)
        on_tissue = grid.contains(points) & (density[tuple(index.T)] > 0)
        return np.linalg.norm(transform(points) - places, axis=1)[on_tissue] / _PIXEL


def slide_pair(side: int, seed: int = 0, degrees: float = 25, mirrored: bool = False) -> SlidePair:
    """Return slides `side` pixels wide. The second is turned, and bent by up to 0.8 % of that."""
    random, grid = np.random.default_rng(seed), Grid.upright((side, side), _PIXEL, unit="um")
    tissue = _Section(side, random)
    section = Image(tissue, grid, is_rgb=False)
    width, lattice = grid.extent[0], grid.resized((256, 256))
    waves = random.normal(0, 1.3, (2, 2, 4)) * 2 * np.pi / width
    phases = np.einsum("ijk,akw->aijw", lattice.points(), waves) + random.uniform(
        0, 7, (2, 1, 1, 4)
    )
    bend = DisplacementField(lattice, torch.from_numpy(0.002 * width * np.sin(phases).sum(axis=-1)))
    flip = Affine(matrices.about(grid.centre, np.diag([1 - 2 * mirrored, 1])))
    to_fixed = Affine.similarity(degrees, 1.02, 0.02 * width, grid.centre) @ flip @ bend
    moved = resample(section, to_fixed, onto=grid, fill=0)
    fixed, moving = (
        Image(_Stained(own.data, stain, power, random), grid, name=name)
        for own, stain, power, name in ((section, _HE, 1, "H&E"), (moved, _IHC, 2, "IHC"))
    )
    return SlidePair(fixed, moving, to_fixed, tissue.density)


class _Section(lazy.LazyArray):
    """How much of nuclei and of other tissue there is, as two channels from 0 to 255."""

    def __init__(self, side: int, random: np.random.Generator) -> None:
        from scipy import ndimage

        super().__init__((side, side, 2), np.uint8, 2)
        size = side // _SHRINK + 1

        def clouds(cells: float) -> np.ndarray:
            noise = torch.from_numpy(random.normal(size=(1, 1, *[max(2, round(cells))] * 2)))
            return F.interpolate(noise.float(), (size, size), mode="bicubic")[0, 0].numpy()

        radius = np.hypot(*(np.indices((size, size), np.float32) / size - 0.5))
        inside = radius + 0.04 * clouds(7) + 0.012 * clouds(30) < 0.39
        layers = [clouds(cells) for cells in np.geomspace(12, size / 2, 6)]
        self.density = inside * (0.6 + 0.1 * np.sum(layers, axis=0)).clip(0.1, 1).astype(np.float32)
        nuclei, fibres = (
            ndimage.gaussian_filter(random.normal(size=(_PERIOD, _PERIOD)), sigma, mode="wrap")
            for sigma in (4, (1.5, 3))
        )
        fine = 4 * (nuclei / nuclei.std() - 1), 0.75 + 0.12 * fibres / fibres.std()
        self.fine = (255 * np.clip(fine, 0, 1)).astype(np.uint8)

    def read(self, box: Box) -> np.ndarray:
        low = [max(own.start // _SHRINK - 1, 0) for own in box[:2]]
        near = self.density[
            tuple(slice(first, own.stop // _SHRINK + 2) for first, own in zip(low, box))
        ]
        found = np.zeros((*tiling.sizes(box)[:2], 2), np.uint8)
        if near.any():
            density = F.interpolate(
                torch.from_numpy(near.copy())[None, None], scale_factor=_SHRINK, mode="bilinear"
            )
            crop = (
                slice(own.start - _SHRINK * first, own.stop - _SHRINK * first)
                for first, own in zip(low, box)
            )
            density = density[0, 0][tuple(crop)]
            rows, columns = (np.arange(own.start, own.stop) % _PERIOD for own in box[:2])
            for number, fine in enumerate(self.fine):
                found[..., number] = fine[rows].take(columns, axis=1) * density.numpy()
        return found[..., box[2]]


class _Stained(lazy.Derived):
    """The section in colour, with a scanner's noise. Written to a file, it becomes JPEG."""

    def __init__(self, section: Any, stain: Any, power: float, random: np.random.Generator) -> None:
        super().__init__(section, (*section.shape[:2], 3), np.uint8, 2)
        self.is_lossy = True
        tissue, nuclei = np.indices((256, 256)).reshape(2, -1, 1) / 255
        self.colours = (240 * np.exp(-nuclei * stain[0] - tissue**power * stain[1])).astype(
            np.uint8
        )
        self.noise = random.integers(0, 6, (2048, 2048, 3), np.uint8)

    def read(self, box: Box) -> np.ndarray:
        both = np.ascontiguousarray(lazy.read(self.source, (*box[:2], slice(0, 2))))
        pixels = self.colours.take(both.view("<u2")[..., 0], axis=0)
        pixels += self.noise[: pixels.shape[0], : pixels.shape[1]]
        return pixels[..., box[2]]
