"""A picture of a pair before and after: fixed in green, moving in magenta, agreement in white."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_reg.geometry import Grid, Image, Pair, matrices
from napari_reg.geometry.image import to_numpy
from napari_reg.io.files import atomic
from napari_reg.transforms import Affine, Transform, resample

_PANEL_PIXELS = {2: 640, 3: 320}
_FEWEST_PIXELS = 400
_GAP, _CAPTION = 6, 26


@dataclass(frozen=True, eq=False)
class Overlay:
    """RGB panels of the fixed `grid`: one in 2D, and three central slices of a volume."""

    grid: Grid
    before: list[np.ndarray]
    after: list[np.ndarray]

    @classmethod
    def of(cls, fixed: Image, moving: Image, transform: Transform) -> Overlay:
        views = central_views(fixed.grid)
        (still,) = _brightness(fixed, [Affine.identity(fixed.ndim)], views)
        moved = _brightness(moving, [Affine(Pair(fixed, moving).header_matrix), transform], views)
        return cls(fixed.grid, *(list(map(two_colours, still, own)) for own in moved))

    def picture(self) -> np.ndarray:
        """Return all the panels under their captions."""
        is_medical = self.grid.ndim == 3 and self.grid.frame == "ras"
        note = ". Axial and coronal with the patient's right at the left; sagittal" * is_medical
        return before_and_after(self.before, self.after, note)

    def thumbnail(self, pixels: int) -> np.ndarray:
        """Return the first panel of the aligned pair, `pixels` across at most."""
        import PIL.Image

        picture = PIL.Image.fromarray(self.after[0])
        picture.thumbnail((pixels, pixels), PIL.Image.Resampling.BILINEAR)
        return np.asarray(picture)


def before_and_after(
    before: list[np.ndarray], after: list[np.ndarray], note: str = ""
) -> np.ndarray:
    """Lay out two rows of panels under their captions, or single panels beside each other."""
    import PIL.Image
    from PIL import ImageDraw

    sheets, is_single = [], len(before) == 1
    for title, panels in (("Before", before), ("After", after)):
        sheet = PIL.Image.fromarray(side_by_side(panels, _CAPTION, 320 if is_single else 860))
        caption = f"{title}: fixed in green, moving in magenta{note}"
        ImageDraw.Draw(sheet).text((_GAP, 4), caption, fill="white", font_size=15)
        sheets.append(np.asarray(sheet))
    return np.concatenate(sheets, axis=int(is_single))


def write_overlay(overlay: Overlay, path: Path) -> None:
    write_picture(overlay.picture(), path)


def write_picture(pixels: np.ndarray, path: Path) -> None:
    import imagecodecs

    with atomic(path) as draft:
        quick = {"filter": imagecodecs.PNG.FILTER.SUB, "strategy": imagecodecs.PNG.STRATEGY.RLE}
        draft.write_bytes(imagecodecs.png_encode(pixels, level=1, **quick))


def central_views(grid: Grid) -> list[Grid]:
    """Return row, column grids along the world's axes, through the centre of `grid`."""
    extent = np.ptp(grid.corners, axis=0)
    pixels = min(_PANEL_PIXELS[grid.ndim], max(*grid.shape, _FEWEST_PIXELS))
    step = extent.max() / pixels
    # As radiologists look: anterior or superior at the top, and the patient's right at the left.
    way = -1 if grid.frame == "ras" else 1
    views = []
    for order in [(1, 0)] if grid.ndim == 2 else [(1, 0, 2), (2, 0, 1), (2, 1, 0)]:
        shape = np.maximum(np.round(extent[list(order)] / step), 1).astype(int)
        shape[2:] = 1
        linear = step * np.eye(grid.ndim)[:, order] * [way, way, 1][: grid.ndim]
        affine = matrices.homogeneous(linear, grid.centre - linear @ (shape - 1) / 2)
        views.append(Grid(tuple(shape), affine, grid.unit))
    return views


def side_by_side(panels: list[np.ndarray], top: int = _GAP, width: int = 0) -> np.ndarray:
    """Lay RGB panels in a row on grey, below `top` free pixels."""
    height = max(map(len, panels))
    width = max(sum(panel.shape[1] + _GAP for panel in panels) + _GAP, width)
    sheet = np.full((top + height + _GAP, width, 3), 48, np.uint8)
    left = _GAP
    for panel in panels:
        rows, columns, _ = panel.shape
        first = top + (height - rows) // 2
        sheet[first : first + rows, left : left + columns] = panel
        left += columns + _GAP
    return sheet


def two_colours(green: np.ndarray, magenta: np.ndarray) -> np.ndarray:
    return np.dstack([magenta, green, magenta])


def _brightness(
    image: Image, transforms: list[Transform], views: list[Grid]
) -> Iterator[list[np.ndarray]]:
    """Yield for each transform what the views show, from 0 to 255, with tissue bright on dark."""
    level = image.level_for(image.grid.extent.max() / _PANEL_PIXELS[2])
    shown = min(3, image.channels) if image.is_rgb else image.channels
    weights = np.full(shown, (-1 if image.is_bright_field else 1) / shown, np.float32)
    sample = image.preview[..., :shown] @ weights
    # Black padding around a slide is no tissue.
    sample = sample[np.isfinite(sample) & ((sample != 0) | (not image.is_bright_field))]
    low = float(np.percentile(sample, 1)) if sample.size else 0.0
    lit = sample[sample > low]
    high = float(np.percentile(lit, 99)) if lit.size else low + 1

    def picture(transform: Transform, view: Grid) -> np.ndarray:
        seen = resample(level, transform, onto=view, fill=0)
        grey = to_numpy(seen.data).reshape(*view.shape[:2], -1)[..., :shown] @ weights
        has_data = np.asarray(seen.mask).reshape(grey.shape) & ~np.isnan(grey)
        if image.is_bright_field:
            has_data &= grey != 0
        scaled = ((grey - low) * (255 / (high - low))).clip(0, 255)
        return np.where(has_data, scaled, 0).astype(np.uint8)

    for transform in transforms:
        yield [picture(transform, view) for view in views]
