"""One simulated brain in T1, and the same after a smooth bend, as if it were another person's."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Grid, Image, matrices
from napari_reg.samples.base import Sample
from napari_reg.samples.head import BRAIN_CENTRE, Head
from napari_reg.samples.mri_us import T1
from napari_reg.transforms import DisplacementField, resample

_EXTENT = np.array([160.0, 224.0, 192.0])
_STRIPPED = T1 | dict.fromkeys(("skin", "fat", "bone", "marrow"), 0)


def brains(ndim: int = 3, spacing: float = 1.0, seed: int = 0) -> Sample:
    """Return two volumes of 160×224×192 mm, or two axial slices, that differ by 3 mm on average."""
    from scipy import ndimage

    rng = np.random.default_rng(seed)
    shape = np.round(_EXTENT[:ndim] / spacing).astype(int)
    origin = BRAIN_CENTRE[:ndim] - (shape - 1) * spacing / 2
    grid = Grid(tuple(shape), matrices.homogeneous(spacing * np.eye(ndim), origin), "mm", "ras")
    points = grid.points().reshape(-1, ndim)
    points = np.pad(points, ((0, 0), (0, 3 - ndim)), constant_values=BRAIN_CENTRE[2])
    moving = Image(Head(rng).paint(points, _STRIPPED, 1.5 * spacing).reshape(shape), grid)

    lattice = grid.coarsened(8)
    noise = rng.normal(size=(ndim, *lattice.shape))
    vectors = ndimage.gaussian_filter(noise, (0, *[2] * ndim), mode="wrap")
    truth = DisplacementField(lattice, 3 * vectors / np.linalg.norm(vectors, axis=0).mean())
    fixed = resample(moving, truth, onto=grid, fill=0).replace(mask=None)
    return Sample.with_landmarks(fixed, moving, "brain", truth, where=fixed.data > 300)
