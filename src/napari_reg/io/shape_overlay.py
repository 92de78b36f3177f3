"""A picture of two shapes before and after: fixed in green, moving in magenta."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_reg.io.files import atomic

_SIDE, _CAPTION = 400, 26


def write_shape_overlay(
    fixed: np.ndarray, moving: np.ndarray, moved: np.ndarray, path: Path
) -> None:
    """Write a PNG with a row before and one after; solids are seen along z, y and x."""
    import PIL.Image
    from PIL import ImageDraw

    planes = [(0, 1)] if fixed.shape[1] == 2 else [(0, 1), (0, 2), (1, 2)]
    sheets = []
    for title, other in (("Before", moving), ("After", moved)):
        panels = np.hstack([_panel(fixed, other, plane) for plane in planes])
        sheet = PIL.Image.fromarray(np.pad(panels, [(_CAPTION, 0), (0, 0), (0, 0)]))
        caption = f"{title}: fixed in green, moving in magenta"
        ImageDraw.Draw(sheet).text((6, 4), caption, fill="white", font_size=15)
        sheets.append(np.asarray(sheet))
    with atomic(path) as draft:
        PIL.Image.fromarray(np.concatenate(sheets, axis=int(len(planes) == 1))).save(draft, "PNG")


def _panel(fixed: np.ndarray, moving: np.ndarray, plane: tuple[int, int]) -> np.ndarray:
    from scipy import ndimage

    both = np.vstack([fixed, moving])
    middle, half = (both.min(axis=0) + both.max(axis=0)) / 2, 0.53 * np.ptp(both, axis=0).max()
    layers = []
    for points in (fixed, moving):
        across, down = ((points - middle) / half)[:, plane].T
        down = down if fixed.shape[1] == 2 else -down  # as in an image, or with z upwards
        counts = np.histogram2d(down, across, _SIDE, [(-1, 1)] * 2)[0]
        dots = ndimage.gaussian_filter(counts, 0.7)
        layers.append(255 * np.sqrt(dots / np.percentile(dots[counts > 0], 80)).clip(max=1))
    green, magenta = layers
    return np.dstack([magenta, green, magenta]).astype(np.uint8)
