"""One simulated tissue core, imaged by second-harmonic generation and then stained with H&E."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Grid, Image
from napari_reg.samples.base import Sample
from napari_reg.transforms import Affine

# Optical densities in red, green and blue.
_HAEMATOXYLIN = (0.70, 0.95, 0.38)
_EOSIN = (0.08, 0.80, 0.42)
_BLOOD = (0.10, 1.00, 0.90)


def shg_bf(seed: int = 0) -> Sample:
    """Return a simulated SHG image (fixed) and its H&E, which is turned by 35° and has shrunk."""
    from scipy import ndimage

    from napari_reg.samples.tissue_core import clouds, grow_core

    rng = np.random.default_rng(seed)
    fixed = Grid.upright((512, 512), spacing=1.3, unit="um")
    moving = Grid.upright((700, 760), spacing=0.92, unit="um")
    shift = moving.centre - fixed.centre + (9.0, -7.0)
    truth = Affine.similarity(35.0, scale=0.97, shift=shift, centre=fixed.centre)
    core = grow_core(rng, (700, 760), radius=315)

    grain = 1 + 0.3 * clouds(rng, moving.shape, 2) + 0.12 * clouds(rng, moving.shape, 40)
    eosin = grain * (0.2 * core.stroma + 0.42 * core.epithelium) + 0.85 * core.collagen
    haematoxylin = grain * (0.04 * core.stroma + 0.24 * core.epithelium) + 0.85 * core.nuclei
    density = np.dstack([haematoxylin, eosin, core.blood]) @ [_HAEMATOXYLIN, _EOSIN, _BLOOD]
    light = 243 * np.exp(-density) + 1.5 * rng.standard_normal(density.shape, np.float32)

    seen_at = np.moveaxis(moving.world_to_index(truth(fixed.points())), -1, 0)
    # The signal grows with the square of the collagen, and only where fibres lie in focus.
    in_focus = np.exp(0.25 * clouds(rng, fixed.shape, 25))
    signal = in_focus * ndimage.map_coordinates(core.collagen, seen_at, order=1) ** 2
    photons = rng.poisson(90 * signal + 0.05)

    well_inside = ndimage.minimum_filter(core.outline, 50) * core.stroma
    return Sample.with_landmarks(
        Image((photons * 64).astype(np.uint16), fixed, name="SHG (simulated)"),
        Image(light.clip(0, 255).astype(np.uint8), moving, name="H&E (simulated)"),
        "shg-bf",
        truth,
        where=ndimage.map_coordinates(well_inside, seen_at, order=0) > 0.9,
    )
