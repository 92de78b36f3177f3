"""Simulated pairs: one scene, seen by two instruments. Lengths are pixels.

Values are as the "stains" contrast leaves them: optical density, or the root of a signal.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry.filters import gaussian

SIDE = 160
# Those of scikit-image's own files that are in the public domain or under CC0.
PHOTOGRAPHS = (
    *("astronaut", "brick", "camera", "cat", "cell", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "retina", "rocket"),
)
# Optical densities in red, green and blue.
_HAEMATOXYLIN, _EOSIN, _DAB = (0.65, 0.75, 0.32), (0.10, 0.90, 0.35), (0.30, 0.57, 0.78)


@dataclass(frozen=True)
class _Tissue:
    """How much of each thing lies in each pixel, and the x, y direction of the fibres."""

    stroma: Tensor
    cells: Tensor
    collagen: Tensor
    nuclei: Tensor
    flow: Tensor


class Simulator:
    """Draws pairs far more varied than they are lifelike, so that no one look can be learnt."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def pair(self) -> tuple[Tensor, Tensor]:
        """Return two aligned images, each (1 or 3, SIDE, SIDE)."""
        kind = self._rng.choice(5, p=(0.5, 0.15, 0.13, 0.07, 0.15))
        if kind == 0:
            tissue = self._tissue()
            views = [self._second_harmonic(tissue), self._stained(tissue)]
        elif kind == 1:
            tissue = self._tissue()
            views = [self._stained(tissue), self._immunostained(tissue)]
        else:
            parts = (self._tissue_parts, self._shapes, self._photograph)[kind - 2]()
            views = [self._any_contrast(parts), self._any_contrast(parts)]
        return self._degraded(views[0]), self._degraded(views[1])

    # Scenes

    def _tissue(self) -> _Tissue:
        between = self._between
        angle = between(0.4, 2) * self._clouds(between(8, 40)) + self._rng.uniform(0, np.pi)
        angle += between(0.05, 0.6) * self._clouds(between(1.5, 5))
        flow = torch.stack([angle.cos(), angle.sin()])
        size = between(1.2, 9)
        relief = self._streaks(flow, size, size * between(0.3, 4)) + 0.25 * self._clouds(size / 3)
        if self._chance(0.35):  # thin septa between nests of cells
            relief = relief.abs() - between(0.1, 0.7) + between(0.05, 0.3) * self._clouds(15)
        else:
            relief += between(0.2, 1.2) * self._clouds(20) + self._rng.uniform(-1.6, 0.6)
        nests = (relief * between(3, 12)).sigmoid()
        present = self._patches(between(15, 50), self._rng.uniform(-2.2, -0.3), rough=0.12)
        present = present * self._patches(between(1, 7), self._rng.uniform(-3, -1), rough=0.3)
        present = present * (8 * (self._streaks(flow, 0.8, 6) + between(1.3, 4))).sigmoid()
        lumen = (8 * (relief - between(0.6, 4))).sigmoid()
        stroma, cells = present * (1 - nests), present * nests * (1 - lumen)

        fibres = self._streaks(flow, between(0.5, 1.5), between(2, 10))
        fibres += between(0.2, 1.2) * self._clouds(between(4, 25))
        collagen = stroma * F.softplus(fibres + self._rng.uniform(-1.5, 1.5), beta=3)
        spindles = F.relu(self._streaks(flow, 0.6, between(1, 3)) - between(0.7, 2))
        nuclei = cells * self._specks() + stroma * between(0.2, 1.2) * spindles
        nuclei += present * self._specks() * self._patches(between(3, 12), between(0.8, 3))
        return _Tissue(stroma, cells, collagen / (collagen.amax() / 3 + 0.1), nuclei, flow)

    def _tissue_parts(self) -> Tensor:
        tissue = self._tissue()
        return torch.stack([tissue.stroma, tissue.cells, tissue.collagen, tissue.nuclei])

    def _shapes(self) -> Tensor:
        size = self._between(3, 16)
        fields = [self._clouds(size * self._between(0.5, 2)) for _ in range(5)]
        return (torch.stack(fields) * self._between(4, 20)).softmax(dim=0)

    def _photograph(self) -> Tensor:
        """Return a random crop, split into bands of brightness."""
        pixels = _photograph(str(self._rng.choice(PHOTOGRAPHS)))
        side = int(self._between(SIDE * 0.8, min(pixels.shape[1:])))
        top, left = (self._rng.integers(size - side + 1) for size in pixels.shape[1:])
        crop = pixels[None, :, top : top + side, left : left + side]
        crop = F.interpolate(crop, (SIDE, SIDE), mode="bilinear", antialias=True)[0]
        grey = _standard(crop[self._rng.integers(len(crop))])
        return torch.stack([grey, *((3 * (grey - cut)).sigmoid() for cut in (-0.8, 0, 0.8))])

    # Instruments

    def _second_harmonic(self, tissue: _Tissue) -> Tensor:
        """Collagen alone, and unevenly: only some fibres are ordered, in focus and polarised."""
        between = self._between
        uneven = between(0.2, 1.2) * self._streaks(tissue.flow, between(0.5, 1.2), between(1.5, 8))
        uneven += between(0.1, 0.9) * self._clouds(between(3, 25))
        signal = tissue.collagen ** between(0.8, 2) * uneven.exp()
        signal = signal / (signal.mean() + 3 * signal.std() + 1e-6)
        signal += between(0.001, 0.08) * (tissue.stroma + self._rng.random() * tissue.cells)
        signal = F.relu(signal - between(0.001, 0.1)).clamp(max=between(0.6, 4))
        return signal[None] ** self._rng.uniform(0.4, 0.8)

    def _stained(self, tissue: _Tissue) -> Tensor:
        between, uniform = self._between, self._rng.uniform
        other_fibres = self._streaks(tissue.flow, between(0.5, 1.2), between(1.5, 8))
        eosin = tissue.stroma * between(0.2, 0.7) * (1 + between(0.05, 0.4) * other_fibres)
        eosin += uniform(-0.08, 0.4) * tissue.collagen
        eosin += between(0.15, 0.8) * tissue.cells * (1 + between(0.1, 0.5) * self._clouds(0.8))
        eosin += uniform(0, 0.8) * self._patches(between(0.7, 3), between(2, 4))  # blood
        blue = between(0.15, 1) * tissue.nuclei + between(0.03, 0.5) * tissue.cells
        blue += between(0.02, 0.25) * tissue.stroma
        return self._absorbed((blue, _HAEMATOXYLIN), (eosin, _EOSIN))

    def _immunostained(self, tissue: _Tissue) -> Tensor:
        """The next section, so its nuclei are other ones."""
        between = self._between
        blue = tissue.cells * (between(0.1, 0.5) + between(0.1, 0.6) * self._specks())
        blue += tissue.stroma * (between(0.05, 0.4) + between(0.03, 0.3) * self._specks())
        target = (tissue.cells, tissue.stroma, tissue.cells + tissue.stroma)[self._rng.integers(3)]
        brown = target * between(0.1, 1) * self._patches(between(0.6, 8), between(0.2, 2), 0.6)
        return self._absorbed((blue, _HAEMATOXYLIN), (brown, _DAB))

    def _absorbed(self, *stains: tuple[Tensor, tuple[float, ...]]) -> Tensor:
        density = torch.zeros(3, SIDE, SIDE)
        for amount, colour in stains:
            shade = np.multiply(colour, self._rng.lognormal(0, 0.22, 3))
            amount = amount * (self._between(0.03, 0.25) * self._clouds(self._between(2, 20))).exp()
            density += amount * density.new_tensor(shade)[:, None, None]
        density = (density / self._between(0.8, 4)).tanh()
        return density.mean(dim=0, keepdim=True) if self._chance(0.12) else density

    def _any_contrast(self, parts: Tensor) -> Tensor:
        channels = 3 if self._chance(0.35) else 1
        mix = self._rng.normal(0.3, 1, (channels, len(parts))) + self._rng.normal(0, 1, len(parts))
        values = _standard(torch.tensordot(parts.new_tensor(mix), parts, dims=1))
        values += self._between(0.03, 0.5) * self._clouds(self._between(0.6, 20))
        return (self._between(0.3, 1.5) * (values + self._rng.normal(0, 0.7))).tanh()

    def _degraded(self, image: Tensor) -> Tensor:
        blur = self._between(0.6, 1.4) if self._chance(0.2) else self._between(0.2, 0.6)
        noise = self._noise(1) + self._between(0.1, 0.8) * self._noise(len(image))
        image = image + self._between(0.02, 0.35) * image.std() * noise
        return gaussian(image, [round(blur, 1)] * 2)

    # Random fields

    def _clouds(self, size: float) -> Tensor:
        """Return noise of unit variance, smooth over about `size`."""
        side = round(SIDE / max(size / 1.2, 1)) + 1
        coarse = torch.from_numpy(self._rng.standard_normal((side, side), np.float32))
        coarse = gaussian(coarse, [round(min(size, 1.2), 1)] * 2)
        if size > 1.2:
            coarse = F.interpolate(coarse[None, None], (SIDE, SIDE), mode="bicubic")[0, 0]
        return _standard(coarse[:SIDE, :SIDE])

    def _streaks(self, flow: Tensor, width: float, length: float) -> Tensor:
        """Return clouds smeared along `flow`."""
        taps = int(np.clip(1.5 * length / width, 3, 11))
        here = F.affine_grid(torch.eye(2, 3)[None], [1, 1, SIDE, SIDE], align_corners=False)
        along = torch.linspace(-1, 1, taps).view(-1, 1, 1, 1) * (2 * length / SIDE)
        clouds = self._clouds(width).expand(taps, 1, -1, -1)
        places = here + along * flow.permute(1, 2, 0)
        return _standard(F.grid_sample(clouds, places, "bilinear", "reflection", False).sum((0, 1)))

    def _patches(self, size: float, threshold: float, rough: float = 0.2) -> Tensor:
        relief = self._clouds(size) + rough * self._clouds(max(size / 8, 0.6))
        return ((relief - threshold) * (4 + 2 * size)).sigmoid()

    def _specks(self) -> Tensor:
        return F.relu(self._clouds(self._between(0.4, 1.3)) + self._rng.uniform(-0.8, 0.8))

    def _noise(self, channels: int) -> Tensor:
        return torch.from_numpy(self._rng.standard_normal((channels, SIDE, SIDE), np.float32))

    def _between(self, low: float, high: float) -> float:
        """Return a number whose logarithm is uniform."""
        return float(low * (high / low) ** self._rng.random())

    def _chance(self, probability: float) -> bool:
        return bool(self._rng.random() < probability)


def _standard(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.std() + 1e-6)


@cache
def _photograph(name: str) -> Tensor:
    from skimage import data

    return torch.from_numpy(np.atleast_3d(getattr(data, name)()).astype(np.float32)).movedim(-1, 0)
