"""One simulated head, imaged by T1 MRI and by ultrasound through an opening in the skull."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Grid, Image, matrices
from napari_reg.samples.base import Sample
from napari_reg.samples.head import Head
from napari_reg.transforms import Affine

# Each tissue's brightness in T1, and in ultrasound.
_TISSUES = {
    "skin": (330, 0.5),
    "fat": (850, 0.5),
    "bone": (60, 1.0),
    "marrow": (330, 0.6),
    "sulcus": (130, 0.95),
    "grey": (430, 0.17),
    "white": (660, 0.25),
    "nucleus": (530, 0.2),
    "lining": (560, 0.7),
    "ventricle": (110, 0.03),
    "oedema": (540, 0.33),
    "tumour": (350, 0.55),
    "necrosis": (220, 0.3),
}
T1, _ECHO = ({name: both[side] for name, both in _TISSUES.items()} for side in (0, 1))


def mri_us(seed: int = 0) -> Sample:
    """Return a simulated ultrasound sweep (fixed) and a T1 MRI, with headers 7 mm and 5° off."""
    rng = np.random.default_rng(seed)
    head = Head(rng)
    axial = matrices.homogeneous(np.diag([1.2, 1.2, 1.4]), (-82.2, -115.2, -24.0))
    mri = Grid((138, 168, 80), axial, "mm", "ras")

    # The probe's own frame has the beam's apex at the origin, and looks down z.
    local = matrices.homogeneous(0.6 * np.eye(3), (-40.5, -29.7, -97.0))
    from_the_right = Affine.similarity((0.0, 68.0, 6.0), shift=(87.0, 9.0, 52.0))
    probe = Affine(from_the_right.matrix @ Affine.similarity((0.0, 0.0, 78.0)).matrix)
    fan = Grid((136, 100, 104), local, "mm")
    centre = probe(fan.centre)
    truth = Affine.similarity((3.0, -2.4, 3.2), shift=(4.2, -4.6, 3.2), centre=centre)
    # The tracker reports the probe in the wrong place, by just what the truth undoes.
    ultrasound = Grid(fan.shape, truth.inverse().matrix @ probe.matrix @ local, "mm", "ras")

    echoes, well_inside = _sweep(rng, head, fan, probe)
    return Sample.with_landmarks(
        Image(echoes, ultrasound, name="Ultrasound (simulated)"),
        Image(_t1(rng, head, mri), mri, name="T1 MRI (simulated)"),
        "mri-us",
        truth,
        where=well_inside,
    )


def _t1(rng: np.random.Generator, head: Head, grid: Grid) -> np.ndarray:
    points = grid.points().reshape(-1, 3)
    coil_bias = 1 + points @ (0.0005, -0.0007, 0.0004)
    signal = head.paint(points, T1, blur=1.6) * coil_bias
    noisy = abs(signal + 14 * rng.standard_normal(len(signal), np.float32))
    return noisy.astype(np.int16).reshape(grid.shape)


def _sweep(
    rng: np.random.Generator, head: Head, grid: Grid, probe: Affine
) -> tuple[np.ndarray, np.ndarray]:
    """Return the echoes on `grid`, which is in the probe's frame, and the fan less a margin."""
    from scipy import ndimage

    points = grid.points()
    x, y, z = np.moveaxis(points.astype(np.float32), -1, 0)
    reach = np.sqrt(x**2 + y**2 + z**2)
    sides = np.minimum(-0.46 * z - abs(x), -0.32 * z - abs(y))
    in_fan = np.minimum(sides, np.minimum(reach - 39, 96 - reach))

    scatter = np.zeros(grid.shape, np.float32)
    scatter[in_fan > -1] = head.paint(probe(points[in_fan > -1]), _ECHO, blur=1.2)
    # Interfaces reflect most where the beam meets them head on.
    facing = sum(slope * along for slope, along in zip(np.gradient(scatter), (x, y, z))) / reach
    echo = ndimage.gaussian_filter(scatter + 1.2 * abs(facing), (0.9, 1.1, 0.5))

    # Speckle is the interference of many scatterers, and finer along the beam than across it.
    waves = rng.standard_normal((2, *grid.shape), np.float32)
    speckle = np.hypot(*ndimage.gaussian_filter(waves, (0, 0.9, 0.9, 0.4)))
    echo *= (0.5 + 0.5 * speckle / speckle.mean()) * np.exp(-(reach - 39) / 110)
    shown = (235 * echo**0.8).clip(1, 255) * (in_fan > 0)
    return shown.astype(np.uint8), in_fan > 6
