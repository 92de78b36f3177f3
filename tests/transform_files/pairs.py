"""Small pairs on awkward grids, saved as files, and transforms between them."""

import nibabel
import numpy as np
import tifffile
from scipy.spatial.transform import Rotation

import napari_reg as nr
from napari_reg.geometry import matrices
from napari_reg.transforms import SplineField


def pattern(world):
    return 100 + 30 * np.sin(world / 4 + np.roll(world, 1, axis=-1) / 7).sum(axis=-1)


def scan(path, shape, turn, spacing, centre):
    linear = Rotation.from_rotvec(turn).as_matrix() * spacing
    affine = matrices.homogeneous(linear, centre - linear @ np.subtract(shape, 1) / 2)
    file = nibabel.Nifti1Image(pattern(nr.Grid(shape, affine).points()).astype("f4"), affine)
    file.set_qform(affine, code=1)
    file.set_sform(affine, code=1)
    file.to_filename(path)
    return nr.read_image(path)


def picture(path, shape, micrometres=None):
    options = {}
    if micrometres:
        options = {"resolution": [1e4 / size for size in micrometres], "resolutionunit": 3}
    tifffile.imwrite(path, pattern(nr.Grid.upright(shape).points()).astype("f4"), **options)
    return nr.read_image(path)


PAIRS = {
    "oblique": lambda folder: (
        scan(folder / "f.nii", (24, 20, 18), (0.4, -0.3, 0.2), (-1, 1.3, 1.5), (20, -35, 9)),
        scan(folder / "m.nii", (32, 28, 24), (-0.2, 0.5, 1), (1.5, 1.7, 2), (21, -33, 8)),
    ),
    "one slice": lambda folder: (
        scan(folder / "f.nii", (40, 30, 1), (1.3, 0.2, 0.1), (-1, 1.3, 2), (20, -35, 9)),
        scan(folder / "m.nii", (44, 1, 50), (0.1, 0.3, 0), (1.4, 5, -1.2), (21, -20, 8)),
    ),
    "pixels": lambda folder: (
        picture(folder / "f.tif", (50, 60)),
        picture(folder / "m.tif", (70, 66)),
    ),
    "calibrated": lambda folder: (
        picture(folder / "f.tif", (50, 60), (0.9, 0.8)),
        picture(folder / "m.tif", (60, 66), (1.1, 1.1)),
    ),
}


def planted(kind, fixed, moving, seed=1, degrees=12):
    rng, fixed, moving = np.random.default_rng(seed), fixed.grid, moving.grid
    turn = degrees if fixed.ndim == 2 else np.multiply((0.6, -0.4, 0.7), degrees)
    affine = nr.Affine.similarity(turn, 1.05, moving.centre - fixed.centre, fixed.centre)
    nodes = fixed.resized([4] * fixed.ndim).padded(2)
    vectors = rng.normal(0, 0.4, (fixed.ndim, *nodes.shape))
    knots = fixed.index_to_world(rng.uniform(0, fixed.shape, (8, fixed.ndim)))
    bend = {
        "affine": nr.Affine.identity(fixed.ndim),
        "field": nr.DisplacementField(nodes, vectors),
        "b-spline": SplineField(nodes, vectors),
        "thin-plate": nr.ThinPlateSpline(knots, knots + rng.normal(0, 0.3, knots.shape)),
    }[kind]
    return (affine @ bend).with_units(fixed.unit, moving.unit)


def pixels_apart(first, second, source, target):
    """The largest distance, in pixels of `target`, between two maps of every pixel of `source`."""
    points = source.grid.points()
    index = [target.grid.world_to_index(transform(points)) for transform in (first, second)]
    return np.linalg.norm(index[0] - index[1], axis=-1).max()
