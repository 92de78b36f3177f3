"""Real files from other programs, against the answers recorded with them."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import napari_reg as nr
from napari_reg.io.images import count_time_points


@pytest.fixture(scope="module")
def samples(shared_data):
    folder = shared_data / "formats"
    rows = [line.split("\t") for line in (folder / "expected.tsv").read_text().splitlines()]
    return [
        (nr.read_image(folder / name), json.loads(expected))
        for name, *_, expected in rows
        if name.startswith(("images/", "wsi/")) and not name.endswith(".raw")
    ]


def having(samples, key):
    found = [(image, expected) for image, expected in samples if key in expected]
    assert found
    return found


def test_volumes_lie_where_their_headers_say(samples):
    for image, expected in having(samples, "size_xyz"):
        grid = image.grid
        assert list(image.data.shape) == expected["size_xyz"], image
        ends = grid.index_to_world([[0, 0, 0], np.subtract(grid.shape, 1)])
        stated = [expected["first_voxel_ras"], expected["last_voxel_ras"]]
        np.testing.assert_allclose(ends, stated, atol=2e-3, err_msg=image.name)
        assert (grid.unit, grid.frame) == ("mm", "ras")


def test_time_points_are_counted(samples):
    for image, expected in samples:
        assert count_time_points(image.path) == expected.get("volumes", 1), image


def test_minc_values_and_dicom_slices_are_those_of_other_readers(shared_data):
    folder = shared_data / "formats/images"
    for name in ("minc1.mnc", "minc2.mnc"):
        theirs = nibabel.load(folder / name).get_fdata().T
        np.testing.assert_allclose(nr.read_image(folder / name).data, theirs, rtol=1e-6)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder / "dicom-series"))
    ours = nr.read_image(folder / "dicom-series" / "2693")
    np.testing.assert_array_equal(ours.data, sitk.GetArrayFromImage(theirs).T, strict=True)


def test_pictures_have_their_size_type_and_levels(samples):
    for image, expected in having(samples, "size_xy"):
        assert list(image.grid.shape[:-3:-1]) == expected["size_xy"], image
        assert image.dtype == expected.get("dtype", image.dtype), image
        assert image.data.size == np.prod(expected.get("shape", image.grid.shape)), image
        assert len(image.levels) + 1 == expected.get("levels", 1), image
    for image, expected in having(samples, "axes"):
        assert image.is_rgb == ("S" in expected["axes"]), image
    for image, expected in having(samples, "value_at_x20_y10"):
        assert image.data[10, 20].tolist() == expected["value_at_x20_y10"], image


def test_only_real_calibrations_count(samples):
    for image, expected in having(samples, "pixel_um_xy"):
        stated = expected["pixel_um_xy"]
        assert image.grid.unit == ("um" if stated else "px"), image
        sizes = [*(stated or (1, 1)), expected.get("z_step_um")][: image.ndim]
        np.testing.assert_allclose(image.grid.spacing[::-1], sizes, rtol=1e-3)


def test_a_real_slice_is_2d_and_returns_to_its_place(shared_data, tmp_path):
    source = shared_data / "brain-2d" / "0174.nii.gz"
    image = nr.read_image(source)
    assert image.data.shape == (160, 192)
    written = sitk.ReadImage(nr.write_image(image, tmp_path / "slice.nrrd"))
    assert not sitk.GetArrayFromImage(written - sitk.ReadImage(source)).any()  # checks geometry
