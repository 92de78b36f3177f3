"""What is written is read back as the same map, in either direction."""

import nibabel
import numpy as np
import pytest
from geometry.examples import quick, seeds
from hypothesis import given
from hypothesis import strategies as st
from transform_files.pairs import PAIRS, pixels_apart, planted

import napari_reg as nr
from napari_reg.io.transforms.arrays import read_voxel_field, voxel_field

MATRICES = [
    *(("t.tfm", "itk"), ("t.mat", "ants"), ("T.H5", "itk"), ("t.txt", "matrix")),
    *(("t.csv", "matrix"), ("t.txt", "niftyreg"), ("t.mat", "greedy"), ("t.mat", "fsl")),
    ("t.csv", "bigwarp"),
]
FIELDS = [
    *(("t.h5", None), ("t.nii.gz", "itk"), ("t.mha", "itk"), ("t.nrrd", "itk"), ("t.npz", None)),
    *(("t.nii", "niftyreg"), ("disp_0001_0002.nii.gz", None), ("t.npz", "learn2reg")),
    ("t.npy", "learn2reg"),
]


@pytest.fixture(scope="module", params=PAIRS)
def pair(request, tmp_path_factory):
    return PAIRS[request.param](tmp_path_factory.mktemp("pair"))


def check_round_trip(transform, pair, path, format, is_inverse):
    nr.write_transform(transform, path, *pair, format, inverse=is_inverse)
    pair = pair[::-1] if is_inverse else pair
    expected = transform.inverse() if is_inverse else transform
    assert pixels_apart(nr.read_transform(path, *pair, format), expected, *pair) < 0.01


@pytest.mark.parametrize("is_inverse", [False, True])
@pytest.mark.parametrize(("name", "format"), MATRICES)
def test_matrices(pair, tmp_path, name, format, is_inverse):
    check_round_trip(planted("affine", *pair), pair, tmp_path / name, format, is_inverse)


@pytest.mark.parametrize(("name", "format"), FIELDS)
def test_fields(pair, tmp_path, name, format):
    check_round_trip(planted("field", *pair), pair, tmp_path / name, format, False)


@quick
@given(
    seeds,
    st.sampled_from(["field", "b-spline", "thin-plate"]),
    st.sampled_from(FIELDS),
    st.floats(-180, 180),
    st.booleans(),
)
def test_any_deformation_at_any_turn(tmp_path_factory, seed, kind, file, degrees, is_inverse):
    folder = tmp_path_factory.mktemp("any")
    pair = PAIRS["calibrated"](folder)
    transform = planted(kind, *pair, seed, degrees)
    check_round_trip(transform, pair, folder / file[0], file[1], is_inverse)


def test_a_field_that_holds_a_large_turn_can_be_inverted(pair, tmp_path):
    transform = planted("field", *pair, degrees=140)
    path = nr.write_transform(transform, tmp_path / "t.npy", *pair)
    back = nr.read_transform(path, *pair[::-1], "learn2reg+inverse")
    assert pixels_apart(back @ transform, lambda points: points, pair[0], pair[0]) < 0.01


def test_a_field_that_is_only_an_affine_is_read_as_one(pair, tmp_path):
    path = nr.write_transform(planted("affine", *pair, degrees=2), tmp_path / "t.nii", *pair)
    assert isinstance(nr.read_transform(path, *pair), nr.Affine)


def test_a_spline_goes_to_bigwarp_as_its_own_pairs(tmp_path):
    pair = PAIRS["calibrated"](tmp_path)
    check_round_trip(planted("thin-plate", *pair), pair, tmp_path / "t.csv", "bigwarp", False)
    assert len((tmp_path / "t.csv").read_text().splitlines()) == 8


def test_learn2reg_counts_voxels_along_the_arrays_axes(tmp_path):
    fixed, moving = (image.grid for image in PAIRS["oblique"](tmp_path))
    shift = nr.Affine.translation([1, -2, 3])
    transform = nr.Affine(moving.affine) @ shift @ nr.Affine(fixed.inverse_affine)
    path = nr.write_transform(transform, tmp_path / "disp_0001_0002.nii.gz", fixed, moving)
    expected = np.broadcast_to([1, -2, 3], (*fixed.shape, 3))
    np.testing.assert_allclose(nibabel.load(path).get_fdata(), expected, atol=1e-6)
    np.testing.assert_array_equal(read_voxel_field(path), voxel_field(transform, fixed, moving))


def test_what_cannot_be_written_says_why(tmp_path):
    pair = PAIRS["oblique"](tmp_path)
    before, bent = sorted(tmp_path.iterdir()), planted("field", *pair)
    for name, format, message in (
        ("t.tfm", None, "only a matrix"),
        ("t.txt", None, "only a matrix"),
        ("t.png", "itk", "does not suit itk"),
        ("t.txt", "elastix", "cannot be written"),
        ("m.nii", None, "is an input"),
    ):
        with pytest.raises(nr.InputError, match=message):
            nr.write_transform(bent, tmp_path / name, *pair, format)
    with pytest.raises(nr.InputError, match="depends on the two images"):
        nr.write_transform(bent, tmp_path / "t.h5")
    assert sorted(tmp_path.iterdir()) == before
