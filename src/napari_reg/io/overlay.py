"""A picture of a pair before and after: fixed in green, moving in magenta, agreement in white."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_reg.geometry import Grid, Image, Pair, matrices
from napari_reg.geometry.image import to_numpy
from napari_reg.io.files import atomic
from napari_reg.transforms import Affine, Transform, resample

_PANEL_PIXELS = {2: 640, 3: 320}
_GAP, _CAPTION = 6, 26


def write_overlay(fixed: Image, moving: Image, transform: Transform, path: Path) -> None:
    """Write a PNG: two panels for 2D, and two rows of three central slices for volumes."""
    import PIL.Image
    from PIL import ImageDraw

    views = _views(fixed.grid)
    still = [_brightness(fixed, Affine.identity(fixed.ndim), view) for view in views]
    sheets = []
    before = Affine(Pair(fixed, moving).header_matrix)
    for title, mapping in (("Before", before), ("After", transform)):
        moved = [_brightness(moving, mapping, view) for view in views]
        sheet = PIL.Image.fromarray(_sheet(still, moved))
        caption = f"{title}: fixed in green, moving in magenta"
        if fixed.ndim == 3 and fixed.grid.frame == "ras":
            caption += ". Axial and coronal with the patient's right at the right; sagittal"
        ImageDraw.Draw(sheet).text((_GAP, 4), caption, fill="white", font_size=15)
        sheets.append(np.asarray(sheet))
    picture = np.concatenate(sheets, axis=1 if fixed.ndim == 2 else 0)
    with atomic(path) as draft:
        PIL.Image.fromarray(picture).save(draft, "PNG", compress_level=1)


def _views(grid: Grid) -> list[Grid]:
    """Return row, column grids along the world's axes, through the centre of `grid`."""
    extent = np.ptp(grid.corners, axis=0)
    step = extent.max() / _PANEL_PIXELS[grid.ndim]
    down = -1 if grid.frame == "ras" else 1  # so that anterior or superior is at the top
    views = []
    for order in [(1, 0)] if grid.ndim == 2 else [(1, 0, 2), (2, 0, 1), (2, 1, 0)]:
        shape = np.maximum(np.round(extent[list(order)] / step), 1).astype(int)
        shape[2:] = 1
        linear = step * np.eye(grid.ndim)[:, order] * [down, 1, 1][: grid.ndim]
        affine = matrices.homogeneous(linear, grid.centre - linear @ (shape - 1) / 2)
        views.append(Grid(tuple(shape), affine, grid.unit))
    return views


def _brightness(image: Image, transform: Transform, view: Grid) -> np.ndarray:
    """Return what `view` shows of `image`, from 0 to 255, with tissue bright on dark."""
    level = image.level_for(image.grid.extent.max() / _PANEL_PIXELS[2])
    seen = resample(level, transform, onto=view)
    shown = slice(3 if image.is_rgb else None)
    sign = -1 if image.is_bright_field else 1
    grey = sign * to_numpy(seen.data).reshape(*view.shape[:2], -1)[..., shown].mean(axis=-1)
    sample = sign * image.preview[..., shown].mean(axis=-1)
    sample = sample[np.isfinite(sample)]
    if image.is_bright_field:  # black padding around a slide is no tissue
        grey[grey == 0], sample = np.nan, sample[sample != 0]
    low = np.percentile(sample, 1) if sample.size else 0.0
    lit = sample[sample > low]
    high = np.percentile(lit, 99) if lit.size else low + 1
    scaled = np.nan_to_num((grey - low) / (high - low)).clip(0, 1)
    return (255 * scaled * np.asarray(seen.mask).reshape(scaled.shape)).astype(np.uint8)


def _sheet(fixed: list[np.ndarray], moving: list[np.ndarray]) -> np.ndarray:
    height = max(map(len, fixed))
    width = max(
        sum(panel.shape[1] + _GAP for panel in fixed) + _GAP, 320 if len(fixed) == 1 else 860
    )
    sheet = np.full((_CAPTION + height + _GAP, width, 3), 48, np.uint8)
    left = _GAP
    for green, magenta in zip(fixed, moving):
        rows, columns = magenta.shape
        top = _CAPTION + (height - rows) // 2
        sheet[top : top + rows, left : left + columns] = np.dstack([magenta, green, magenta])
        left += columns + _GAP
    return sheet
