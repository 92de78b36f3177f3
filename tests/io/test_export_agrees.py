"""The exported image, the mapped points and transform_itk.h5 in SimpleITK tell one story."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scipy.spatial.transform import Rotation

import napari_reg as nr
from napari_reg.geometry import matrices
from napari_reg.io import write_itk_transform


def waves(shape):
    index = np.indices(shape)
    return sum(np.sin(along / (3 + axis)) for axis, along in enumerate(index)).astype("f4")


def medical(path, shape, turn, spacing, centre):
    linear = Rotation.from_rotvec(turn).as_matrix() * spacing
    affine = matrices.homogeneous(linear, centre - linear @ np.subtract(shape, 1) / 2)
    nibabel.Nifti1Image(waves(shape), affine).to_filename(path.with_suffix(".nii"))
    sitk.WriteImage(sitk.ReadImage(path.with_suffix(".nii")), path)
    return path


def raster(path, shape, micrometres=None):
    options = {}
    if micrometres:
        options = {"resolution": [1e4 / size for size in micrometres], "resolutionunit": 3}
    tifffile.imwrite(path, waves(shape), **options)
    return path


PAIRS = {
    "oblique": lambda folder: (
        medical(folder / "f.nii.gz", (24, 20, 14), (0.4, -0.3, 0.2), (-1, 1.3, 2), (20, -35, 9)),
        medical(folder / "m.mha", (30, 26, 22), (-0.2, 0.5, 1), (1.5, -1.7, 2.2), (21, -33, 8)),
    ),
    "one slice": lambda folder: (
        medical(folder / "f.nrrd", (40, 30, 1), (1.3, 0.2, 0.1), (-1, 1.3, 2), (20, -35, 9)),
        medical(folder / "m.nii.gz", (44, 1, 50), (0.1, 0.3, 0), (1.4, 5, -1.2), (21, -20, 8)),
    ),
    "calibrated": lambda folder: (
        raster(folder / "f.tif", (50, 60), (0.5, 0.7)),
        raster(folder / "m.tif", (70, 56), (0.9, 0.8)),
    ),
    "half calibrated": lambda folder: (
        raster(folder / "f.tif", (50, 60), (0.9, 0.8)),
        raster(folder / "m.tif", (60, 66)),
    ),
}


def planted(kind, fixed, moving):
    rng, ndim = np.random.default_rng(1), fixed.ndim
    turn = 12 if ndim == 2 else (8, -5, 10)
    affine = nr.Affine.similarity(turn, 1.05, moving.centre - fixed.centre, fixed.centre)
    # Coarser than the fixed grid, and over only a part of it.
    patch = fixed.sublattice([4] * ndim, np.divide(fixed.shape, 4), np.divide(fixed.shape, 7))
    field, flow = (
        kind(patch, rng.normal(0, 0.6, (ndim, *patch.shape)))
        for kind in (nr.DisplacementField, nr.VelocityField)
    )
    knots = fixed.index_to_world(rng.uniform(0, fixed.shape, (8, ndim)))
    return {
        "affine": affine,
        "field": affine @ field,
        "fields": nr.Affine.translation([1] * ndim) @ field @ affine @ flow,
        "spline": affine @ nr.ThinPlateSpline(knots, knots + rng.normal(0, 0.4, knots.shape)),
    }[kind].with_units(fixed.unit, moving.unit)


def itk_index(image, index):
    """Return our array indices in the x, y[, z] order of the file, with a slice's own axis."""
    if image.grid.frame == "raster":
        return index[:, ::-1].tolist()
    size = sitk.ReadImage(image.path).GetSize()
    return (np.insert(index, size.index(1), 0, axis=1) if 1 in size else index).tolist()


@pytest.mark.parametrize("kind", ["affine", "field", "fields", "spline"])
@pytest.mark.parametrize("pair", PAIRS)
def test_image_points_and_itk_transform_agree(tmp_path, pair, kind):
    fixed, moving = map(nr.read_image, PAIRS[pair](tmp_path))
    transform = planted(kind, fixed.grid, moving.grid)
    result = nr.Result(
        transform=transform,
        status="ok",
        reason="Planted.",
        fixed_grid=fixed.grid,
        moving_grid=moving.grid,
        fixed=fixed,
        moving=moving,
    )
    out = result.save(tmp_path / "out")
    itk_fixed, itk_moving = sitk.ReadImage(fixed.path), sitk.ReadImage(moving.path)
    itk_transform = sitk.ReadTransform(str(out / "transform_itk.h5"))
    tolerance = 0.05 if kind == "spline" else 1e-3  # pixels; a spline is sampled

    ends = np.subtract(fixed.grid.shape, 0.5)
    index = np.random.default_rng(2).uniform(-0.5, ends, (300, fixed.ndim))
    ours = moving.grid.world_to_index(
        nr.load_result(out).transform(fixed.grid.index_to_world(index))
    )
    points = map(itk_fixed.TransformContinuousIndexToPhysicalPoint, itk_index(fixed, index))
    mapped = map(itk_transform.TransformPoint, points)
    theirs = list(map(itk_moving.TransformPhysicalPointToContinuousIndex, mapped))
    np.testing.assert_allclose(theirs, itk_index(moving, ours), atol=tolerance)

    exported = sitk.ReadImage(next(out.glob("warped.*")))
    resampled = sitk.Resample(itk_moving, itk_fixed, itk_transform, sitk.sitkLinear, np.nan)
    difference = sitk.GetArrayFromImage(exported - resampled)  # which needs equal geometry
    assert np.isfinite(difference).mean() > 0.5
    assert np.nanmax(np.abs(difference)) < tolerance

    stated = json.loads((out / "report.json").read_text())["itk_geometry"]["fixed"]
    np.testing.assert_allclose(stated["spacing"], itk_fixed.GetSpacing(), rtol=1e-5)
    np.testing.assert_allclose(stated["origin"], itk_fixed.GetOrigin(), atol=1e-4)


def test_a_coarse_field_stays_coarse(tmp_path):
    grid = nr.Grid.upright((4000, 4000))
    field = nr.DisplacementField(grid.resized((20, 20)), np.ones((2, 20, 20)))
    path = write_itk_transform(field, grid, grid, tmp_path / "t.h5")
    assert sitk.ReadTransform(str(path)).TransformPoint((3999, 0)) == pytest.approx((4000, 1))
    assert path.stat().st_size < 100_000
