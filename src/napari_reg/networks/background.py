"""Networks find a subject by what is not black, so a noisy or bright background must go first."""

from __future__ import annotations

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import filters
from napari_reg.geometry.level import Level

# In median deviations of the smoothed background, which makes about six standard ones.
_NOISE_REACH = 9
# As shares of the image's range. A rim that varies by more than `_BUSY` is no background.
_FAINT, _BUSY = 0.02, 0.3


def without_background(level: Level) -> Level:
    """Return how far the grey values stand out from those at the rim, and zero within its noise."""
    grey = level.values.mean(dim=0, keepdim=True)
    is_seen = _rim(level.valid) > 0.5
    if not is_seen.any() or _rim(grey)[is_seen].median() < 1e-4:
        return level
    smooth = filters.gaussian(grey, [1.0] * level.grid.ndim)
    rim = _rim(smooth)[is_seen]
    background = rim.median()
    noise = _NOISE_REACH * (rim - background).abs().median() + _FAINT
    stands_out = (smooth - background).abs() > noise
    if noise > _BUSY or not stands_out.any():
        return level
    return level.with_values((grey - background).abs() * stands_out)


def _rim(values: Tensor) -> Tensor:
    sides = (values.select(axis, end) for axis in range(1, values.ndim) for end in (0, -1))
    return torch.cat([side.flatten() for side in sides])
