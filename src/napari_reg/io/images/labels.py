"""Telling a label map from an image, when its file does not say."""

from __future__ import annotations

import re

import numpy as np

from napari_reg.geometry import Image, tiling


def looks_like_labels(image: Image) -> bool:
    """Whole numbers in flat patches. As an image, they would gain new values when carried over."""
    if image.channels > 1 and not (image.is_rgb and image.dtype == np.uint8):
        return False
    rows = _some_rows(image)
    rows = rows[..., :3] @ np.array([65536, 256, 1]) if image.channels > 1 else rows
    marked = (rows[..., 1:] != 0) & ~np.isnan(rows[..., 1:])
    values, before = rows[..., 1:][marked], rows[..., :-1][marked]
    is_flat = values == before
    if not values.size or is_flat.mean() < 0.5 or values.min() < 0 or (values % 1 != 0).any():
        return False
    kinds, counts = np.unique(values, return_counts=True)
    if len(kinds) <= 64:
        return True
    if image.channels > 1:
        return False
    if re.search("label|seg|mask", image.name, re.IGNORECASE):
        return True
    # A picture is flat only where it is saturated, or else so smooth that it climbs by ones.
    steps = np.abs(values[~is_flat].astype(float) - before[~is_flat])
    return bool(
        is_flat[values != kinds[counts.argmax()]].mean() > 0.7 and (steps > 1).mean() > 0.05
    )


def _some_rows(image: Image) -> np.ndarray:
    if isinstance(image.data, np.ndarray):
        return image.data[:: 1 + image.grid.size // 2**22]
    edges = np.minimum(image.grid.shape, (4, 256, 256)[-image.ndim :])
    tiles = tiling.boxes((image.grid.shape // edges * edges).tolist(), edges)
    picked = np.random.default_rng(0).permutation(len(tiles))[:32]
    return np.concatenate([np.asarray(image.data[tiles[number]]) for number in picked])
