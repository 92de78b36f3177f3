"""One image as it appears on a plane."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import Image, sampling
from napari_reg.geometry.image import to_numpy
from napari_reg.transforms import Transform
from napari_reg.workspace.views.plane import Plane

# A volume of up to this many voxels is kept whole, so that any slice of it is at hand.
_WHOLE = 40_000_000
_KEPT_BLOCKS, _KEPT_PIXELS = 4, 4_000_000


@dataclass(frozen=True, eq=False)
class Picture:
    """`colour` is (1 or 3, rows, columns) from 0 to 1, and 0 where there is no data.

    `glass` is the brightness of the empty slide in a bright-field image, and None in any other.
    `gain` brings a faint stain up to the strength of a dark one.
    """

    colour: Tensor
    inside: Tensor
    glass: float | None
    gain: float

    @cached_property
    def signal(self) -> Tensor:
        """How much tissue there is, (rows, columns): bright on black whatever the instrument."""
        grey = self.colour.mean(dim=0) if len(self.colour) > 1 else self.colour[0]
        if self.glass is None:
            return grey
        return (self.gain - grey * (self.gain / self.glass)).clamp_(0, 1) * self.inside


@dataclass(frozen=True, eq=False)
class _Block:
    """Every `stride`th pixel of a pyramid level, from `low` up to `high`, channels first.

    `missing` is 1 where a pixel is not a number, if any is not.
    """

    level: tuple[int, ...]
    stride: np.ndarray
    low: np.ndarray
    high: np.ndarray
    values: Tensor
    missing: Tensor | None


class Source:
    """Draws an image, and keeps the latest pictures and parts read. For one thread at a time."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.limits: tuple[float, float] | None = None
        self._blocks: list[_Block] = []
        self._pictures: dict[object, Picture] = {}

    @cached_property
    def natural_limits(self) -> tuple[float, float]:
        return contrast_limits(self.image)

    @cached_property
    def _glass(self) -> float | None:
        grey = self.image.preview[..., :3].mean(axis=-1)
        return float(np.nanpercentile(grey, 98)) if self.image.is_bright_field else None

    @cached_property
    def _gain(self) -> float:
        if not self._glass:
            return 1.0
        darkest = np.nanpercentile(self.image.preview[..., :3].mean(axis=-1), 2)
        return float(1 / np.clip(1 - darkest / self._glass, 0.15, 0.625))

    def still(self, plane: Plane) -> Picture:
        """Return the image where it is, on a plane in its own world."""
        return self._picture(plane, None, lambda: plane.knots(np.inf).points())

    def warped(self, plane: Plane, transform: Transform, knots: int) -> Picture:
        """Return the image seen through `transform`, on a plane in the fixed world.

        The transform is evaluated at about `knots` places at most, and interpolated between them.
        """
        needed = transform.detail / plane.spacing.max() / 2
        gap = max(1, needed, np.sqrt(np.prod(plane.shape) / knots))
        return self._picture(plane, (transform, gap), lambda: transform(plane.knots(gap).points()))

    def _picture(self, plane: Plane, how: object, world: Callable[[], np.ndarray]) -> Picture:
        key = plane.key, self.limits, how
        picture = self._pictures.pop(key, None) or self._draw(plane, world())
        room = int(np.clip(_KEPT_PIXELS // np.prod(plane.shape), 1, 8))
        self._pictures = dict(list(self._pictures.items())[-room:]) | {key: picture}
        return picture

    def _draw(self, plane: Plane, world: np.ndarray) -> Picture:
        image, world = self.image, np.nan_to_num(world)
        across = np.linalg.norm([world[-1, 0] - world[0, 0], world[0, -1] - world[0, 0]], axis=1)
        pixel = float((across / np.maximum(np.array(plane.shape) - 1, 1)).max())
        level = image.level_for(pixel)
        index = level.grid.world_to_index(world)
        block = self._block(level, np.moveaxis(index, -1, 0).reshape(image.ndim, -1).copy(), pixel)

        size = np.array(block.values.shape[1:])

        def to_cube(at: np.ndarray) -> np.ndarray:
            return (((at - block.low) / block.stride + 0.5) * 2 / size - 1)[..., ::-1]

        knots = torch.from_numpy(np.moveaxis(to_cube(index), -1, 0).astype(np.float32, order="C"))
        cube = F.interpolate(knots[None], plane.shape, mode="bilinear", align_corners=True)[0]
        ends = to_cube(np.array([np.zeros(image.ndim), level.grid.shape]) - 0.5)
        inside = np.ones(plane.shape, bool)
        for along, first, last in zip(cube.numpy(), *ends.tolist()):
            inside &= (along >= first) & (along < last)
        if block.missing is not None:
            inside &= sampling.sample_cube(block.missing, cube)[0].numpy() < 0.01
        mask = torch.from_numpy(inside.astype(np.float32))
        low, high = self.limits or self.natural_limits
        colour = sampling.sample_cube(block.values, cube).sub_(low).mul_(1 / (high - low))
        glass = self._glass and float(np.clip((self._glass - low) / (high - low), 0.05, 1))
        return Picture(colour.clamp_(0, 1).mul_(mask), mask, glass, self._gain)

    def _block(self, level: Image, index: np.ndarray, pixel: float) -> _Block:
        shape = np.array(level.grid.shape)
        whole = level.ndim == 3 and level.grid.size <= _WHOLE and isinstance(level.data, np.ndarray)
        coarser = np.maximum(0 if whole else pixel / level.grid.spacing, np.ones(level.ndim))
        stride = 2 ** np.floor(np.log2(coarser) + 0.01).astype(int)
        low = (np.floor(index.min(axis=1)) - stride).clip(0, shape - 1).astype(int)
        high = (np.ceil(index.max(axis=1)) + stride + 1).clip(1, shape).astype(int)
        for block in self._blocks:
            covers = (block.low <= low).all() and (block.high >= high).all()
            if covers and block.level == level.grid.shape and (block.stride == stride).all():
                return block
        margin = shape if whole else (high - low) // 4
        low, high = (low - margin).clip(0) // stride * stride, np.minimum(high + margin, shape)
        pixels = to_numpy(level.data[tuple(map(slice, low, high, stride))])
        channels = np.moveaxis(pixels.reshape(*pixels.shape[: level.ndim], -1), -1, 0)
        values = (channels[:3] if level.is_rgb else channels).astype(np.float32, order="C")
        if not level.is_rgb and len(values) > 1:
            values = np.fmax.reduce(values, keepdims=True)
        missing = None
        if level.dtype.kind == "f" and not (known := np.isfinite(values)).all():
            missing = torch.from_numpy(~known.all(axis=0, keepdims=True)).float()
            np.nan_to_num(values, copy=False, posinf=0, neginf=0)
        block = _Block(level.grid.shape, stride, low, high, torch.from_numpy(values), missing)
        self._blocks = [block, *self._blocks[: _KEPT_BLOCKS - 1]]
        return block


def contrast_limits(image: Image) -> tuple[float, float]:
    """Return limits at which sparse signal shows, and 8-bit colour stays true."""
    if image.is_rgb and image.dtype == np.uint8:
        return 0.0, 255.0
    values = image.preview[np.isfinite(image.preview)]
    low = float(values.min()) if values.size else 0.0
    lit = values[values > low]
    return (low, float(np.percentile(lit, 99.5))) if lit.size else (low, low + 1)
