"""Telling a label map from an image, when its file does not say."""

from __future__ import annotations

import re

import numpy as np

from napari_reg.geometry import Image, tiling


def looks_like_labels(image: Image) -> bool:
    """Whole numbers in flat patches. As an image, they would gain new values when carried over."""
    if image.channels > 1:
        return False
    rows = _some_rows(image)
    marked = rows[..., 1:] != 0
    values = rows[..., 1:][marked]
    if not values.size or (values == rows[..., :-1][marked]).mean() < 0.5:
        return False
    is_named_so = re.search("label|seg|mask", image.name, re.IGNORECASE)
    is_whole = values.min() > 0 and (values % 1 == 0).all()
    return bool(is_whole and (is_named_so or len(np.unique(values)) <= 64))


def _some_rows(image: Image) -> np.ndarray:
    if isinstance(image.data, np.ndarray):
        return image.data[:: 1 + image.grid.size // 2**22]
    edges = np.minimum(image.grid.shape, (4, 256, 256)[-image.ndim :])
    tiles = tiling.boxes((image.grid.shape // edges * edges).tolist(), edges)
    picked = np.random.default_rng(0).permutation(len(tiles))[:32]
    return np.concatenate([np.asarray(image.data[tiles[number]]) for number in picked])
