"""Someone else's transform: how well each reading of its file fits the pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Landmarks, Pair
from napari_reg.geometry.image import to_numpy
from napari_reg.io.transforms import Reading
from napari_reg.quality import target_registration_error
from napari_reg.transforms import Affine, Transform, resample
from napari_reg.workspace.views.navigation import Viewpoint
from napari_reg.workspace.views.scene import Look, Painter, natural_blend

THUMBNAIL = 170
_SAMPLES, _BINS = 16_000, 16


@dataclass(frozen=True, eq=False)
class Trial:
    """A reading's mean `tre`, if there are landmarks, the images' `similarity`, and its overlay."""

    reading: Reading
    tre: float | None
    similarity: float
    pixels: np.ndarray

    def beats(self, other: Trial) -> bool:
        """Whether this fits so much better that `other` is probably a misreading."""
        if self.tre is not None and other.tre is not None:
            return self.tre < other.tre / 2
        return self.similarity > 1.1 * other.similarity + 0.005


def stated(readings: Sequence[Reading]) -> Reading | None:
    """Return the reading that the file itself settles on, if it does."""
    likely = [own for own in readings if own.is_likely and not own.is_inverted]
    return likely[0] if len(likely) == 1 else None


def try_readings(readings: Sequence[Reading], pair: Pair, landmarks: Landmarks) -> list[Trial]:
    """Return the readings that differ on this pair, the best first."""
    grid, pairs = pair.fixed.grid, landmarks.having("fit", "check")
    lattice, probes = grid.coarsened(grid.spacing_for(_SAMPLES)), grid.resized([3] * grid.ndim)
    fixed = _grey(pair.fixed, Affine.identity(grid.ndim), lattice)
    look = Look(natural_blend(pair), is_draft=True)
    plane = Viewpoint.of_whole(grid).plane(0, (THUMBNAIL, THUMBNAIL))
    trials, seen, faults = [], list[np.ndarray](), []
    for reading in sorted(readings, key=lambda own: (own.is_inverted, not own.is_likely)):
        try:
            transform = reading.make()
        except InputError as fault:
            faults.append(fault)
            continue
        landed = pair.moving.grid.world_to_index(transform(probes.points()))
        if any(np.abs(landed - other).max() < 0.01 for other in seen):
            continue
        seen.append(landed)
        tre = float(target_registration_error(transform, pairs).mean()) if pairs else None
        similarity = _similarity(fixed, _grey(pair.moving, transform, lattice))
        # A painter of its own, as one would keep every reading's field in memory.
        pixels = Painter(pair).scene("overlay", plane, transform, look).pixels
        trials.append(Trial(reading, tre, similarity, pixels))
    if not trials:
        raise faults[0]
    return sorted(trials, key=lambda own: -own.similarity if own.tre is None else own.tre)


def _grey(image: Image, transform: Transform, onto: Grid) -> np.ndarray:
    """Return one value for each pixel of `onto`; NaN where the image has none."""
    seen = resample(image.level_for(image.grid.extent.max() / 512), transform, onto=onto)
    grey = to_numpy(seen.data).reshape(onto.size, -1).mean(axis=1, dtype=float)
    return grey if seen.mask is None else np.where(seen.mask.ravel(), grey, np.nan)


def _similarity(fixed: np.ndarray, moving: np.ndarray) -> float:
    """Return the share of the fixed image's entropy that the moving one explains, from 0 to 1."""
    from scipy.stats import entropy

    both = np.isfinite(fixed + moving)
    if both.sum() < _BINS**2:
        return 0.0
    joint = np.histogram2d(fixed[both], moving[both], _BINS)[0]
    shared = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1)) - entropy(joint.ravel())
    whole = entropy(np.histogram(fixed[np.isfinite(fixed)], _BINS)[0])
    return float(np.clip(shared * both.mean() / max(whole, 1e-9), 0, 1))
