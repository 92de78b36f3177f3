"""Taking annotated objects to another image, fit for QuPath to import."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, matrices
from napari_reg.io.annotations.objects import (
    DECIMALS,
    Annotations,
    Json,
    geometries,
    with_geometries,
    without_collection,
)
from napari_reg.transforms import Transform
from napari_reg.transforms.outlines import carry_outlines


def carry_annotations(
    annotations: Annotations, transform: Transform, source: Image | Grid, target: Image | Grid
) -> Annotations:
    """Take objects drawn on `source` to `target`, where `transform` maps the one to the other.

    So a result's transform carries from fixed to moving, and its `inverse()` back. Long edges gain
    vertices so that they bend. Objects that land outside `target` are kept, and counted.
    """
    if not isinstance(annotations, Annotations):
        raise InputError("Those are no annotations; pass read_annotations(path).")
    start, goal = (own.grid if isinstance(own, Image) else own for own in (source, target))
    if {start.ndim, goal.ndim, transform.ndim} != {2}:
        raise InputError("GeoJSON outlines are 2D, but these images are not; carry labels instead.")
    if transform.fixed_unit not in (None, start.unit) or (
        transform.moving_unit not in (None, goal.unit)
    ):
        raise InputError(
            f"The transform leads from {transform.fixed_unit} to {transform.moving_unit} but the "
            f"images are in {start.unit} and {goal.unit}; check its direction and the pixel sizes."
        )
    world = matrices.apply(pixels_to_world(start), annotations.vertices)
    world, ends = carry_outlines(transform, world, annotations.ends, start, goal)
    vertices = matrices.apply(np.linalg.inv(pixels_to_world(goal)), world).round(DECIMALS)
    if not len(ends):
        return annotations

    size = np.array(goal.shape[:: -1 if goal.frame == "raster" else 1])
    starts, owners, count = np.append(0, ends[:-1]), annotations.owners, len(annotations)
    low, high = (own.reduceat(vertices, starts) for own in (np.minimum, np.maximum))
    strays = np.bincount(owners, ((low < -0.5) | (high > size - 0.5)).any(axis=1), count)
    meets = np.bincount(owners, ((high >= -0.5) & (low < size - 0.5)).all(axis=1), count)
    carried = replace(
        annotations,
        vertices=vertices,
        ends=ends,
        outside=tuple(np.flatnonzero((strays > 0) & (meets == 0)).tolist()),
        partly_outside=tuple(np.flatnonzero((strays > 0) & (meets > 0)).tolist()),
        unreliable=(),
        mended=(),
    )
    with without_collection():
        return _mended(carried)


def pixels_to_world(grid: Grid) -> np.ndarray:
    """Return the matrix from x, y in pixels to the world of a 2D grid."""
    return grid.affine[:, [1, 0, 2]] if grid.frame == "raster" else grid.affine


def _mended(annotations: Annotations) -> Annotations:
    """Repair the polygons that cross themselves, any one of which makes QuPath refuse the file."""
    import shapely

    areas = [
        (number, geometry)
        for number, feature in enumerate(annotations.features)
        for geometry in geometries(feature)
        if geometry["type"].endswith("Polygon") and geometry["coordinates"]
    ]
    if not areas:
        return annotations
    parts = [[g["coordinates"]] if g["type"] == "Polygon" else g["coordinates"] for _, g in areas]
    polygons = list(itertools.chain.from_iterable(parts))
    rings = np.fromiter(itertools.chain.from_iterable(polygons), int)
    lengths = np.diff(annotations.ends, prepend=0)[rings]
    counts = lengths, list(map(len, polygons)), list(map(len, parts))
    offsets = [np.append(0, np.cumsum(own)) for own in counts]
    rows = np.arange(lengths.sum()) + np.repeat(annotations.ends[rings] - offsets[0][1:], lengths)
    kind = shapely.GeometryType.MULTIPOLYGON
    shapes = shapely.from_ragged_array(kind, annotations.vertices[rows], offsets)

    repairs: dict[int, Json] = {}
    added, owners = list[np.ndarray](), list[int]()
    for broken in np.flatnonzero(~shapely.is_valid(shapes)):
        number, geometry = areas[broken]
        whole = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
        pieces = shapely.get_parts(shapely.set_precision(whole, 10.0**-DECIMALS))
        numbers = []
        for piece in pieces[~shapely.is_empty(pieces)]:
            own = [shapely.get_coordinates(ring) for ring in shapely.get_rings(piece)]
            numbers.append([len(annotations.ends) + len(added) + n for n in range(len(own))])
            added += own
            owners += [number] * len(own)
        if numbers:
            name, paths = ("MultiPolygon", numbers) if numbers[1:] else ("Polygon", numbers[0])
            repairs[id(geometry)] = geometry | {"type": name, "coordinates": paths}
    if not added:
        return annotations
    features = list(annotations.features)
    for number in set(owners):
        features[number] = with_geometries(features[number], lambda g: repairs.get(id(g), g))
    return replace(
        annotations,
        features=features,
        vertices=np.concatenate([annotations.vertices, *added]),
        ends=np.append(annotations.ends, annotations.ends[-1] + np.cumsum(list(map(len, added)))),
        owners=np.append(annotations.owners, owners),
        mended=tuple(sorted(set(owners))),
    )
