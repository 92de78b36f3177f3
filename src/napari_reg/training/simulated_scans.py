"""Simulated scans, drawn from label maps as in SynthMorph (Hoffmann et al., IEEE TMI 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters, sampling
from napari_reg.training.chance import clouds


class Tissue(IntEnum):
    AIR, WHITE, CORTEX, DEEP, VENTRICLE, FLUID, HEAD, LESION = range(8)


# By FreeSurfer's numbers. Those not listed are deep grey matter or, from 500, the rest of the head.
_FREESURFER = {
    Tissue.AIR: (0,),
    Tissue.WHITE: (2, 41, 7, 46, 16, 28, 60, 13, 52, 85, 77, 251, 252, 253, 254, 255),
    Tissue.CORTEX: (3, 42, 8, 47, 17, 53, 18, 54),
    Tissue.VENTRICLE: (4, 43, 5, 44, 14, 15, 72),
    Tissue.FLUID: (24,),
}
# Ranges of brightness, in the order of `Tissue`.
_T1 = (0, 0), (0.75, 1), (0.4, 0.65), (0.5, 0.8), (0.05, 0.25), (0.05, 0.3), (0, 1), (0.2, 0.7)
_ECHO = (0, 0), (0.2, 0.4), (0.15, 0.45), (0.2, 0.5), (0, 0.3), (0.3, 1), (0, 1), (0.35, 0.9)


class Anatomy:
    """What the labels of a data set stand for. Only FreeSurfer's are known to be tissues."""

    def __init__(self, values: np.ndarray) -> None:
        self.is_brain = {2, 3, 41, 42} <= set(values.tolist())
        self.lesion = len(values)  # one more code, for what simulations add
        tissues = np.where(values >= 500, Tissue.HEAD, Tissue.DEEP)
        tissues[(values >= 1000) & (values < 3000)] = Tissue.CORTEX
        for tissue, members in _FREESURFER.items():
            tissues[np.isin(values, members)] = tissue
        self.tissues = np.append(tissues, Tissue.LESION)

    def mask_of(self, *tissues: Tissue) -> Tensor:
        """Return for each code whether it is one of `tissues`."""
        return torch.from_numpy(np.isin(self.tissues, tissues) & self.is_brain)

    def contrast(self, rng: np.random.Generator, like_t1: float = 0.5) -> np.ndarray:
        """Return a random brightness for each code; for brains, by the chance `like_t1`, as T1."""
        if not self.is_brain:
            return np.append(0, rng.random(self.lesion))
        means = (
            rng.uniform(*np.transpose(_T1)) if rng.random() < like_t1 else rng.random(len(Tissue))
        )
        spread = np.where(self.tissues == Tissue.HEAD, 0.3, 0.04)
        return np.abs(rng.normal(means[self.tissues], spread)) * (self.tissues != Tissue.AIR)

    def scan(self, codes: Tensor, contrast: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Return an image (1, *shape) from `codes` (samples of each pixel, *shape)."""
        shape = codes.shape[1:]
        varied = contrast * rng.lognormal(0, 0.03, len(contrast)) / contrast.max()
        image = _painted(codes, varied)
        if self.is_brain:
            fluid = contrast[self.tissues == Tissue.VENTRICLE].sum() / contrast.max()
            fluid /= max((self.tissues == Tissue.VENTRICLE).sum(), 1)
            image = image.lerp(image.new_tensor(fluid), rng.uniform(0, 0.5) * self._sulci(codes))
        shading = rng.uniform(0, 0.12) * clouds(rng, shape, max(shape) * rng.uniform(0.1, 0.4))
        noise = rng.uniform(0, 0.05) * clouds(rng, shape, 0) * (image > 0)
        return _blurred(image * shading.exp() + noise, rng.uniform(0, 0.6)).clamp_(0, 1.2)

    def ultrasound(self, codes: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return echoes, from tissue and from interfaces, and the fan in which they are seen."""
        shape, ndim = codes.shape[1:], codes.ndim - 1
        means, impedances = rng.uniform(*np.transpose(_ECHO)), rng.uniform(0, 0.3, len(Tissue))
        impedances[[Tissue.VENTRICLE, Tissue.FLUID]] = rng.uniform(0.5, 1.5, 2)
        image = _painted(codes, means[self.tissues] if self.is_brain else self.contrast(rng))
        impedance = _painted(
            codes, impedances[self.tissues] if self.is_brain else self.contrast(rng)
        )
        beam = rng.normal(size=ndim)
        beam /= np.linalg.norm(beam)
        slopes = torch.cat([filters.differences(impedance, axis + 1) for axis in range(ndim)])
        facing = torch.tensordot(slopes.new_tensor(beam), slopes, dims=1).abs()
        walls = rng.uniform(0, 1) * slopes.square().sum(dim=0).sqrt() + rng.uniform(0, 1.5) * facing
        sheets = walls + rng.uniform(0.2, 1.2) * self._sulci(codes)
        image = image + sheets * (0.8 * clouds(rng, shape, rng.uniform(2, 6)) - 0.3).exp()
        speckle = rng.uniform(0.05, 0.3) * clouds(rng, shape, rng.uniform(0.3, 0.9))
        speckle += rng.uniform(0.1, 0.3) * clouds(rng, shape, rng.uniform(1.2, 4))
        speckle += rng.uniform(0, 0.4) * clouds(rng, shape, rng.uniform(8, 20))
        image = _blurred(image * speckle.exp(), rng.uniform(0.4, 1.1))
        fan = field_of_view(rng, shape, 0.25)
        in_head = _painted(codes[:1], self.mask_of(Tissue.AIR, Tissue.HEAD).numpy()) == 0
        seen = (fan & in_head).float()
        # Where the probe touches, there is a bright rim that no scan shows.
        rim = (1 - _blurred(seen, 1.5)) * clouds(rng, shape, max(shape) / 4).clamp(min=0)
        return ((image + rng.uniform(0, 2) * rim) / 1.5).clamp_(0, 1), seen

    def _sulci(self, codes: Tensor) -> Tensor:
        """Label maps close narrow sulci, which lie where cortex is far from the white matter."""
        white = _blurred(_painted(codes[:1], self.mask_of(Tissue.WHITE).numpy()), 1.3)
        return _painted(codes, self.mask_of(Tissue.CORTEX).numpy()) * (1 - 6 * white).clamp_(min=0)


def field_of_view(rng: np.random.Generator, shape: Sequence[int], least: float) -> Tensor:
    """Return a mask (1, *shape) of flat sides, at least `least` of the width from the middle."""
    ndim, normals = len(shape), rng.normal(size=(6, len(shape)))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    cube = sampling.lattice(sampling.index_to_cube(shape), shape, torch.empty(0)).view(ndim, -1)
    reach = cube.new_tensor(rng.uniform(2 * least, 1.3, (len(normals), 1)))
    return (cube.new_tensor(normals) @ cube < reach).all(dim=0).view(1, *shape)


def _painted(codes: Tensor, values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32).take(codes).mean(dim=0, keepdim=True)


def _blurred(image: Tensor, sigma: float) -> Tensor:
    return filters.gaussian(image, [round(sigma, 1)] * (image.ndim - 1))
