"""BigWarp's landmarks, through which it lays a thin-plate spline."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from napari_reg.geometry import Grid, Landmarks
from napari_reg.io.landmarks import AmbiguousFile, read_landmarks, write_landmarks
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.transforms import Affine, ThinPlateSpline, Transform

_MAX_PAIRS = 1000


def read(path: Path, ends: Ends) -> list[Reading]:
    fixed, moving = ends.fixed.known, ends.moving.known

    def spline(format: str) -> Transform:
        pairs = read_landmarks(path, fixed=fixed, moving=moving, format=format)
        pairs = pairs.on_grids(fixed, moving) if fixed and moving else pairs
        pairs = pairs.having("fit", "check")
        made = ThinPlateSpline(pairs.fixed, pairs.moving, flat_kernel=True)
        return made.with_units(ends.fixed.unit, ends.moving.unit)

    is_clear = True
    try:
        spline("bigwarp")
    except AmbiguousFile:
        is_clear = False
    doubt = "puts points outside the images, so it may count in pixels"
    return [
        Reading(("bigwarp",), "BigWarp", partial(spline, "bigwarp,scaled"), is_clear, doubt=doubt),
        Reading(("bigwarp+pixels",), "BigWarp in pixels", partial(spline, "bigwarp,pixels"), False),
    ]


def write(transform: Transform, fixed: Grid, moving: Grid, path: Path) -> None:
    """Write pairs whose spline is `transform`, or else follows it at a lattice of points."""
    *outer, first = transform.parts
    is_spline = isinstance(first, ThinPlateSpline) and (first.ndim == 2 or first.flat_kernel)
    if isinstance(transform, Affine):
        points = fixed.corners
    elif is_spline and all(isinstance(part, Affine) for part in outer):
        points = first.fixed  # type: ignore[attr-defined]
    else:
        shape = [max(2, size) for size in fixed.coarsened(fixed.spacing_for(_MAX_PAIRS)).shape]
        steps = [max(own - 1, 1) / (size - 1) for own, size in zip(fixed.shape, shape)]
        points = fixed.sublattice(shape, 0, steps).points().reshape(-1, fixed.ndim)
    pairs = Landmarks(points, transform(points), roles=["fit"] * len(points))
    write_landmarks(pairs, path, fixed=fixed, moving=moving, format="bigwarp")
