"""From a transform in a file's own coordinates to one between the worlds of two images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, matrices
from napari_reg.io.spaces import padded
from napari_reg.io.transforms import frames
from napari_reg.io.transforms.frames import End, Frame
from napari_reg.io.transforms.readings import Reading
from napari_reg.io.transforms.tidying import flattened, tidied
from napari_reg.transforms import Affine, Transform

_UNITS = "does not say whether it counts in pixels or in lengths, which differ for these images"
_OTHER_FIXED = "was made for a fixed image of another size or position"


@dataclass(frozen=True, eq=False)
class Ends:
    """The two images that a file is read for or written for."""

    fixed: End
    moving: End

    def swapped(self) -> Ends:
        return Ends(self.moving, self.fixed)

    def matrices(self, frame: Frame, ndim: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each side's matrix from its world into `frame`."""
        self._check_dimensions(ndim)
        fixed, moving = self.fixed, self.moving
        if frame is frames.lps or frame is frames.ras:  # an image not given is of the other's kind
            fixed, moving = fixed if fixed.known else moving, moving if moving.known else fixed
        return frame(fixed, ndim), frame(moving, ndim)

    def placed(self, raw: Transform, frame: Frame) -> Transform:
        """Return `raw`, which maps fixed to moving within `frame`, as a map between the worlds."""
        fixed, moving = self.fixed.known, self.moving.known
        from_fixed, from_moving = self.matrices(frame, raw.ndim)
        whole = tidied(Affine(np.linalg.inv(from_moving)) @ raw @ Affine(from_fixed), fixed)
        if (flat := fixed or moving) and flat.ndim < raw.ndim:
            whole = flattened(whole, self.fixed.grid)
        if not (fixed or moving) and raw.ndim == 3 and frame in (frames.lps, frames.ras):
            return whole.with_units("mm", "mm")  # so that it is refused for a stack in µm or pixels
        return whole.with_units(self.fixed.unit, self.moving.unit)

    def physical(
        self,
        raw: Transform,
        tools: Sequence[str],
        title: str,
        *,
        is_ras: bool = False,
        lattice: Grid | None = None,
    ) -> list[Reading]:
        """Return the readings of a transform in physical space: one, if the images settle its unit.

        `lattice` is the fixed image as the tool saw it, where the file tells.
        """
        ndim, fixed = raw.ndim, self.fixed.known
        self._check_dimensions(ndim)
        ways: list[tuple[list[str], str, Frame]] = [(["", "+mm"], "", frames.lps)]
        if fixed and self.moving.known:
            others = [("+pixels", "in pixels", frames.pixels)]
            others += [("+header", "with the geometry that ITK reads", frames.header)]
            others += [("+um", "in µm", frames.micrometres)] * (fixed.frame == "raster")
            for word, how, frame in others:
                same = [words for words, _, own in ways if self._agree(own, frame, ndim)]
                if same:
                    same[0].append(word)
                else:
                    ways.append(([word], how, frame))

        likely, doubt = ["+mm" in words or "+header" in words for words, _, _ in ways], _UNITS
        if fixed and lattice:
            fits = [_spans(lattice, self.fixed, frame) for _, _, frame in ways]
            if fixed.frame == "ras":  # a volume's headers hold for any part of it
                fits = [fit and is_likely for fit, is_likely in zip(fits, likely)]
            if any(fits):
                likely = fits
            elif fixed.frame == "raster" or _spans(lattice, self.moving, frames.lps):
                likely, doubt = fits, _OTHER_FIXED

        own_unit = "in pixels" if fixed and fixed.unit == "px" else "in mm"
        return [
            Reading(
                tuple(tool + word for tool in tools for word in words),
                f"{title} {how or own_unit}",
                partial(self.placed, raw, frames.as_ras(frame) if is_ras else frame),
                is_likely,
                doubt=doubt,
            )
            for (words, how, frame), is_likely in zip(ways, likely)
        ]

    def _check_dimensions(self, ndim: int) -> None:
        own = {end.known.ndim for end in (self.fixed, self.moving) if end.known}
        if len(own) > 1:
            raise InputError("One image is 2D and the other 3D; choose two of one kind.")
        if max(own, default=ndim) > ndim:
            raise InputError("The transform is 2D but its image 3D; choose one made for this pair.")

    def _agree(self, first: Frame, second: Frame, ndim: int) -> bool:
        """Say whether two frames put both images in the same place, to a hundredth of a pixel."""
        for end in (self.fixed, self.moving):
            corners = padded(end.grid.corners, ndim)
            back = matrices.apply(np.linalg.inv(first(end, ndim)) @ second(end, ndim), corners)
            if np.abs(back - corners).max() > 0.01 * end.grid.spacing.min():
                return False
        return True


def _spans(lattice: Grid, end: End, frame: Frame) -> bool:
    """Say whether `lattice` has about the extent that an image has in `frame`."""
    if not end.known or end.known.ndim > lattice.ndim:
        return False
    corners = matrices.apply(frame(end, lattice.ndim), padded(end.grid.corners, lattice.ndim))
    index, shape = lattice.world_to_index(corners), np.array(lattice.shape)
    gaps = np.abs([index.min(axis=0) + 0.5, index.max(axis=0) + 0.5 - shape])
    return bool((gaps <= 1 + 0.02 * shape).all())
