"""Finding where small tiles of the fixed image match the warped moving one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import Grid, Image, Pair, filters, lazy, matrices, tiling
from napari_reg.geometry.appearance import preparation_for
from napari_reg.transforms import Affine, Transform
from napari_reg.transforms.resampling import resample_tiles

# In pixels of a tile: its side with the margin, and the margin, which is how far it is slid.
SIDE = {2: 128, 3: 36}
REACH = {2: 16, 3: 6}
# The detail between these two blurs is compared. Finer is noise and JPEG, coarser is stain.
_FINE, _COARSE = 0.8, 3.0
# A peak counts if it is so many times the best score that is more than `_APART` pixels from it.
_CLEAR, _APART = 2.0, 4
_TILES_A_JOB = 24
# Below this share of a typical tile's contrast there is only glass, whose specks match at random.
_BLANK = 0.2


@dataclass(frozen=True, eq=False)
class Matches:
    """Each tile's move in the fixed world that makes a clear match, or NaN, and its contrast."""

    shifts: np.ndarray
    contrast: np.ndarray

    @classmethod
    def joined(cls, parts: list[Matches], ndim: int) -> Matches:
        shifts = np.concatenate([np.empty((0, ndim)), *(part.shifts for part in parts)])
        return cls(shifts, np.concatenate([[], *(part.contrast for part in parts)]))

    @property
    def has_structure(self) -> np.ndarray:
        return self.contrast > _BLANK * np.percentile([*self.contrast] or [0], 80)

    @property
    def clear_share(self) -> float:
        is_clear = np.isfinite(self.shifts[self.has_structure, 0])
        return float(is_clear.sum() / max(len(is_clear), 1))


@dataclass(frozen=True, eq=False)
class _Side:
    """One image at one level. `glass` is its brightness without tissue, if it is bright-field."""

    level: Image
    fill: float
    glass: float | None

    @classmethod
    def of(cls, image: Image, spacing: float) -> _Side:
        fill = image.background
        level = image.level_for(spacing).replace(levels=(), mask=None)
        return cls(level, fill, fill if image.is_bright_field else None)

    def tiles(
        self, transform: Transform, grids: list[Grid], is_mixed: bool
    ) -> tuple[Tensor, Tensor]:
        """Return amounts of tissue (tiles, channels, ...), and where there is data."""
        pixels, has_data = resample_tiles(self.level, transform, grids, self.fill)
        values = torch.from_numpy(np.moveaxis(pixels, -1, 1).astype(np.float32, order="C"))
        values = values[:, :3] if self.level.is_rgb else values
        if self.glass is not None:
            values = values.div_(self.glass).clamp_(min=0.02).log_().neg_()
        if is_mixed or values.shape[1] > 3:
            values = values.mean(dim=1, keepdim=True)
        return values.nan_to_num_(0, 0, 0), torch.from_numpy(has_data)[:, None]


@dataclass(frozen=True, eq=False)
class Matcher:
    """Compares tiles with pixels of `spacing` (fixed world). It can be sent to another machine."""

    fixed: _Side
    moving: _Side
    transform: Transform
    spacing: float
    is_mixed: bool

    @classmethod
    def of(cls, pair: Pair, transform: Transform, spacing: float) -> Matcher:
        """The images of `pair` should have pyramids."""
        moving = _Side.of(pair.moving, spacing * scale_of(transform, pair.fixed.grid))
        is_mixed = preparation_for(pair).contrast != "stains"
        return cls(_Side.of(pair.fixed, spacing), moving, transform, spacing, is_mixed)

    def at(self, points: np.ndarray) -> Matches:
        return Matches.joined([*self.stepwise(points)], points.shape[1])

    def stepwise(self, points: np.ndarray) -> Iterator[Matches]:
        """Yield the matches of a few points at a time."""
        jobs = np.array_split(points, -(-len(points) // _TILES_A_JOB)) if len(points) else []
        is_portable = all(lazy.is_portable(side.level.data) for side in (self.fixed, self.moving))
        return tiling.mapped(self, jobs, is_portable=is_portable)

    def __call__(self, points: np.ndarray) -> Matches:
        grid, ndim = self.fixed.level.grid, points.shape[1]
        side, reach = SIDE[ndim], REACH[ndim]
        steps = np.maximum(self.spacing / grid.spacing, 1)
        starts = grid.world_to_index(points) - steps * (side - 1) / 2
        grids = [grid.sublattice([side] * ndim, start, steps) for start in starts]
        fixed = _detail(*self.fixed.tiles(Affine.identity(ndim), grids, self.is_mixed))
        moving = _detail(*self.moving.tiles(self.transform, grids, self.is_mixed))
        core = fixed[(slice(None),) * 2 + (slice(reach, -reach),) * ndim]
        peaks = _clear_peaks(_scores(_evened(core), _evened(moving), self.is_mixed))
        # Not the mean, which one speck of dust would raise.
        contrast = np.percentile(core.flatten(1)[:, ::5].abs().numpy(), 90, axis=1)
        return Matches(peaks @ grids[0].affine[:-1, :-1].T, contrast)


def scale_of(transform: Transform, grid: Grid) -> float:
    """Return how many moving world units make a fixed one, in the middle of `grid`."""
    probes = (grid.corners + 3 * grid.centre) / 4
    return float(np.median(matrices.mean_scale(matrices.homogeneous(transform.jacobian(probes)))))


def _detail(values: Tensor, has_data: Tensor) -> Tensor:
    ndim = values.ndim - 2
    detail = filters.gaussian(values, [_FINE] * ndim) - filters.gaussian(values, [_COARSE] * ndim)
    if not has_data.all():  # the image's edge is no feature of the tissue
        detail *= filters.gaussian(has_data.float(), [_COARSE] * ndim) > 0.99
    return detail


def _evened(detail: Tensor) -> Tensor:
    """Return uncorrelated channels, in which no one fold or pen mark outvotes the rest."""
    rows = detail.flatten(2)
    if rows.shape[1] > 1:
        strength, axes = torch.linalg.eigh(rows @ rows.mT)
        rows = (axes.mT / (strength + 0.02 * strength[:, -1:] + 1e-20).sqrt()[..., None]) @ rows
    energy = rows.square().sum(dim=1, keepdim=True)
    return (rows * (energy + 2 * energy.mean(dim=2, keepdim=True) + 1e-20).rsqrt()).reshape(
        detail.shape
    )


def _scores(core: Tensor, moving: Tensor, is_mixed: bool) -> np.ndarray:
    """Return the squared correlation at each shift, summed over all pairs of channels."""
    size = moving.shape[2:]
    spectra = [torch.fft.rfftn(own, size) for own in (core, moving)]
    products = torch.fft.irfftn(spectra[0].conj()[:, :, None] * spectra[1][:, None], size)
    near = products[(..., *(slice(whole - own + 1) for whole, own in zip(size, core.shape[2:])))]
    # More tissue is more tissue in both, whereas a channel may be the reverse of another.
    return (near.clamp(min=0) if is_mixed else near).square().sum(dim=(1, 2)).numpy()


def _clear_peaks(scores: np.ndarray) -> np.ndarray:
    """Return each peak's place from the middle, to a fraction of a pixel, or NaN."""
    count, *shape = scores.shape
    flat, places = scores.reshape(count, -1), np.indices(shape).reshape(len(shape), -1).T
    best, rows = flat.argmax(axis=1), np.arange(count)
    peaks, heights = places[best], flat[rows, best]
    is_apart = np.square(places - peaks[:, None]).sum(axis=-1) > _APART**2
    is_clear = heights > _CLEAR * (flat * is_apart).max(axis=1)
    is_clear &= ((peaks > 0) & (peaks < np.subtract(shape, 1))).all(axis=1)
    strides = np.cumprod([1, *shape[:0:-1]])[::-1]
    before, after = (
        np.sqrt(flat[rows[:, None], (best[:, None] + way * strides) % flat.shape[1]])
        for way in (-1, 1)
    )
    between = (after - before) / (2 * (2 * np.sqrt(heights)[:, None] - before - after) + 1e-20)
    return np.where(is_clear[:, None], peaks + between - np.subtract(shape, 1) / 2, np.nan)
