"""From a transform in a file's own coordinates to one between the worlds of two images."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, matrices, sampling
from napari_reg.io.transforms import frames
from napari_reg.io.transforms.frames import End, Frame
from napari_reg.io.transforms.readings import Reading
from napari_reg.transforms import Affine, DisplacementField, Transform
from napari_reg.transforms.approximation import nearest_affine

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
        whole = _tidied(Affine(np.linalg.inv(from_moving)) @ raw @ Affine(from_fixed), fixed)
        if (flat := fixed or moving) and flat.ndim < raw.ndim:
            whole = _flattened(whole, self.fixed.grid)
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
            corners = _padded(end.grid.corners, ndim)
            back = matrices.apply(np.linalg.inv(first(end, ndim)) @ second(end, ndim), corners)
            if np.abs(back - corners).max() > 0.01 * end.grid.spacing.min():
                return False
        return True


def in_turn(steps: Iterable[Transform]) -> Transform:
    """Compose transforms that are listed in the order in which a point meets them."""
    return reduce(operator.matmul, reversed(list(steps)))


def finite(values: object) -> np.ndarray:
    """Return numbers as an array, within `reading`."""
    array = np.asarray(values)
    array = array if array.dtype.kind in "fiu" else array.astype(float)
    if not np.isfinite(array).all():
        raise ValueError("not a number")
    return array


def as_vectors(values: np.ndarray) -> Tensor:
    """Return values as float32, within `reading`. A copy in another order would take longer."""
    with np.errstate(over="ignore"):
        return torch.from_numpy(finite(np.require(values, np.float32, "W")))


def from_positions(field: DisplacementField) -> DisplacementField:
    """Mend a field whose vectors say where each node lands, not how far it moves."""
    nodes = sampling.lattice(field.grid.affine, field.grid.shape, field.vectors)
    return replace(field, vectors=nodes.neg_().add_(field.vectors))


def _padded(points: np.ndarray, ndim: int) -> np.ndarray:
    return np.pad(points, [(0, 0), (0, ndim - points.shape[1])])


def _spans(lattice: Grid, end: End, frame: Frame) -> bool:
    """Say whether `lattice` has about the extent that an image has in `frame`."""
    if not end.known or end.known.ndim > lattice.ndim:
        return False
    corners = matrices.apply(frame(end, lattice.ndim), _padded(end.grid.corners, lattice.ndim))
    index, shape = lattice.world_to_index(corners), np.array(lattice.shape)
    gaps = np.abs([index.min(axis=0) + 0.5, index.max(axis=0) + 0.5 - shape])
    return bool((gaps <= 1 + 0.02 * shape).all())


def _tidied(transform: Transform, fixed: Grid | None) -> Transform:
    """Let fields go on smoothly beyond the fixed image, which inverses and outlines need.

    A field that ends within the image keeps its edge, so that the picture is the tool's own.
    """
    if isinstance(transform, Affine):
        return transform
    reached = None
    if fixed:
        probes = fixed.sublattice([5] * fixed.ndim, 0, np.subtract(fixed.shape, 1) / 4 + 1e-9)
        reached = _padded(probes.points().reshape(-1, fixed.ndim), transform.ndim)
    steps = []
    for part in reversed(transform.parts):
        if isinstance(part, DisplacementField) and (
            reached is None or not part.is_bounded or part.covers(reached).all()
        ):
            part = _unfolded(replace(part, is_bounded=False))
        steps.append(part)
        reached = None if reached is None else part(torch.from_numpy(reached).float()).numpy()
    return in_turn(steps)


def _unfolded(field: DisplacementField) -> Transform:
    """Take out any marked turn or scaling, which a field would not carry on beyond its edge.

    A field that holds nothing else becomes the affine that it is, and is judged as one.
    """
    grid, ndim = field.grid, field.ndim
    step = np.maximum(np.array(grid.shape) // 8, 1)
    few = field.vectors[(slice(None), *(slice(None, None, each) for each in step))]
    coarse = DisplacementField(grid.sublattice(few.shape[1:], 0, step), few)
    affine = nearest_affine(coarse, coarse.grid)
    nodes, nothing = coarse.grid.points(), 1e-4 * field.detail
    may_be_affine = np.abs(coarse(nodes) - affine(nodes)).max() < nothing
    if np.abs(affine.matrix[:-1, :-1] - np.eye(ndim)).max() < 0.1 and not may_be_affine:
        return field
    back = np.linalg.inv(affine.matrix)
    turned = field.vectors.new_tensor(back[:-1, :-1]) @ field.vectors.flatten(1)
    rest = sampling.add_lattice(
        turned.view(field.vectors.shape), (back - np.eye(ndim + 1)) @ grid.affine
    )
    if may_be_affine and rest.abs().max() < nothing:
        return affine
    return affine @ replace(field, vectors=rest)


def _flattened(transform: Transform, fixed: Grid) -> Transform:
    """Return what a 3D transform does within the plane z = 0."""
    if np.ptp(transform(_padded(fixed.padded(-0.5).corners, 3))[:, 2]) > fixed.spacing.max():
        raise InputError(
            "The transform is 3D and tilts the plane of the 2D images; "
            "choose one made for this pair."
        )
    if isinstance(transform, Affine):
        return Affine(transform.matrix[np.ix_([0, 1, 3], [0, 1, 3])])
    grid = fixed.coarsened(fixed.spacing_for(2**22))
    points = grid.points().reshape(-1, 2)
    shifts = transform(_padded(points, 3))[:, :2] - points
    return _unfolded(DisplacementField(grid, torch.tensor(shifts.T.reshape(2, *grid.shape))))
