"""From what a caller passes to a checked Pair, its landmarks and its starting transform."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_reg.errors import InputError, LandmarkError
from napari_reg.geometry import Image, Landmarks, Pair, units
from napari_reg.geometry.image import to_numpy
from napari_reg.transforms import Affine, Transform, resample


def contrasts(moving: Any) -> list[Image]:
    given = moving if isinstance(moving, list | tuple) else [moving]
    return [image for image in given if image is not None]


def make_pair(fixed: Image, moving: Sequence[Image], masks: tuple[Any, Any], device: str) -> Pair:
    if not moving or not all(isinstance(image, Image) for image in (fixed, *moving)):
        raise InputError("Fixed and moving must be images; use read_image(path) or Image(array).")
    if not isinstance(masks, list | tuple) or len(masks) != 2:
        raise InputError(
            "The masks are not a pair; pass (fixed_mask, moving_mask), or None for one."
        )
    return Pair(_masked(fixed, masks[0]), _masked(_as_channels(moving), masks[1]), device=device)


def usable_landmarks(landmarks: Landmarks | None, pair: Pair) -> Landmarks:
    if landmarks is not None and not isinstance(landmarks, Landmarks):
        raise LandmarkError("The landmarks are not pairs; use read_landmarks(path) or Landmarks().")
    fixed, moving = pair.fixed.grid, pair.moving.grid
    landmarks = (landmarks or Landmarks.empty(pair.ndim)).on_grids(fixed, moving)
    used = landmarks.having("fit", "check")
    for side, grid, points in (("fixed", fixed, used.fixed), ("moving", moving, used.moving)):
        if used and not grid.contains(points).any():
            raise LandmarkError(
                f"No landmark lies inside the {side} image; check that they belong to this pair, "
                f"are in {units.symbol(grid.unit)}, and that fixed and moving are not swapped."
            )
    return landmarks


def header_transform(pair: Pair) -> Affine:
    return Affine(pair.header_matrix).with_units(pair.fixed.grid.unit, pair.moving.grid.unit)


def start(pair: Pair, initial: Transform | None) -> Transform:
    """Return `initial`, or else what the headers imply, with both units named."""
    own = pair.fixed.grid.unit, pair.moving.grid.unit
    if initial is None:
        return header_transform(pair)
    if not isinstance(initial, Transform) or initial.ndim != pair.ndim:
        raise InputError(f"The initial transform does not suit this pair; give a {pair.ndim}D one.")
    for stated, unit in zip((initial.fixed_unit, initial.moving_unit), own):
        if stated not in (None, unit):
            raise InputError(
                f"The initial transform is in {stated} but its image in {unit}; "
                "use the pixel sizes that it was made with."
            )
    return initial.with_units(*own)


def _as_channels(images: Sequence[Image]) -> Image:
    """Stack contrasts on the first one's grid. Where one has no data it is flat, so has no say."""
    first, *others = images
    if not others:
        return first
    channels = [to_numpy(first.data).reshape(*first.grid.shape, -1)]
    for image in others:
        if image.ndim != first.ndim:
            raise InputError("The moving contrasts mix 2D and 3D; give images of one kind.")
        aligned = _on_grid_of(first, image)
        values = to_numpy(aligned.data).reshape(*first.grid.shape, -1)
        if aligned.mask is not None:
            if not aligned.mask.any():
                raise InputError(
                    "The moving contrasts do not overlap; give ones that their headers align."
                )
            values = np.where(aligned.mask[..., None], values, values[aligned.mask].mean(axis=0))
        channels.append(values)
    stacked = np.concatenate(channels, axis=-1, dtype=np.float32)
    return first.replace(data=stacked, levels=(), is_rgb=False)


def _masked(image: Image, mask: Any) -> Image:
    if mask is None:
        return image
    # A mask with a medical header may be stored in another order, or at another resolution.
    if (
        isinstance(mask, Image)
        and mask.grid.frame == image.grid.frame == "ras"
        and mask.ndim == image.ndim
    ):
        mask = _on_grid_of(image, mask.replace(is_label=True))
    masked = image.replace(mask=mask)
    return masked if image.mask is None else image.replace(mask=masked.mask & image.mask)


def _on_grid_of(reference: Image, image: Image) -> Image:
    if image.grid.matches(reference.grid):
        return image
    return resample(image, Affine(Pair(reference, image).header_matrix), onto=reference.grid)
