"""Ways to show two pictures as one. None relies on telling red from green."""

from __future__ import annotations

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.workspace.views.picture import Picture


def two_colours(fixed: Picture, moving: Picture, mix: float) -> Tensor:
    """Fixed in green and moving in magenta, so that what they share is white."""
    green, magenta = fixed.signal * min(1, 2 - 2 * mix), moving.signal * min(1, 2 * mix)
    return torch.stack([magenta, green, magenta])


def blend(fixed: Picture, moving: Picture, mix: float) -> Tensor:
    """A grey image in green over the other as it is; two colour images fade into each other."""
    if len(fixed.colour) == len(moving.colour) == 3:
        return torch.lerp(fixed.colour, moving.colour, mix)
    top, under, share = (fixed, moving, 1 - mix) if len(fixed.colour) == 1 else (moving, fixed, mix)
    # With any blue in it, green on pink is grey on grey to red-green colour-blind eyes.
    ink = under.colour.new_tensor([0.0, 0.8, 0.0])[:, None, None]
    if len(under.colour) == 1:  # dimmed, as green on light grey is hard to read
        dimmed = under.colour * min(1, 1.2 - 1.2 * share)
        return (dimmed + ink * top.signal * (2 * share)).clamp_(max=1)
    cover = (top.signal * (3 * share)).clamp_(max=1)
    return torch.lerp(under.colour if share <= 0.5 else under.colour * (2 - 2 * share), ink, cover)


def checkerboard(fixed: Picture, moving: Picture, mix: float) -> Tensor:
    shape = fixed.inside.shape
    edge = max(1, round(max(shape) / 2 ** (4.5 - 3 * mix)))
    rows, columns = (torch.arange(size) // edge % 2 for size in shape)
    return fixed.colour.where(rows[:, None] == columns, moving.colour)


def swipe(fixed: Picture, moving: Picture, mix: float) -> Tensor:
    width = fixed.inside.shape[1]
    return fixed.colour.where(torch.arange(width) < mix * width, moving.colour)


def flicker(fixed: Picture, moving: Picture, mix: float) -> Tensor:
    return moving.colour if mix > 0.5 else fixed.colour


def difference(fixed: Picture, moving: Picture, mix: float) -> Tensor:
    """Orange where the fixed image is the stronger, blue where the moving one is."""
    both = fixed.inside * moving.inside
    first, second = fixed.signal * both, moving.signal * both
    gap = (first - second * (first.sum() / second.sum().clamp(min=1e-6))) * (0.5 + 4 * mix)
    more, less = gap.clamp(0, 1), gap.neg().clamp_(0, 1)
    return torch.stack([more + 0.2 * less, 0.6 * (more + less), less])


def edges(fixed: Picture, moving: Picture, mix: float) -> Tensor:
    """The moving image's strongest edges, in yellow, over the fixed image."""
    smooth = F.avg_pool2d(F.pad(moving.signal[None], (3, 3, 3, 3), "replicate"), 5, 1)[0]
    down, right = smooth[2:, 1:-1] - smooth[:-2, 1:-1], smooth[1:-1, 2:] - smooth[1:-1, :-2]
    strength = torch.hypot(down, right) * moving.inside
    some = strength[::4, ::4].numpy()
    strong = float(np.percentile(some[some > 0], 99 - 50 * mix)) if some.any() else 1.0
    # Only the crest across each edge, as in Canny's detector, so that the lines are thin.
    crests = [
        (strength >= strength.roll(1, d)) & (strength >= strength.roll(-1, d)) for d in (0, 1)
    ]
    is_crest = torch.where(down.abs() > right.abs(), crests[0], crests[1])
    cover = (strength / strong - 0.7).mul_(2.5).clamp_(0, 1) * is_crest
    ink = cover.new_tensor([1.0, 0.85, 0.0])[:, None, None]
    return torch.lerp((0.8 * fixed.signal).expand(3, -1, -1), ink, cover)


def to_pixels(colour: Tensor) -> np.ndarray:
    """Return opaque RGBA bytes, shape (rows, columns, 4)."""
    pixels = np.full((*colour.shape[1:], 4), 255, np.uint8)
    levels = (colour * 255.49).to(torch.uint8).numpy()
    for channel in range(3):
        pixels[..., channel] = levels[channel % len(levels)]
    return pixels
