"""Files that leave something unsaid, files as people save them, and damaged files."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import torch
from transform_files.pairs import PAIRS, pixels_apart, planted

import napari_reg as nr
from napari_reg import io
from napari_reg.io.transforms import AmbiguousTransform


@pytest.fixture
def pair(tmp_path):
    return PAIRS["oblique"](tmp_path)


def test_a_bare_matrix_names_the_cause_and_the_option(pair, tmp_path):
    transform = planted("affine", *pair)
    path = nr.write_transform(transform, tmp_path / "t.mat", *pair, "fsl")
    with pytest.raises(AmbiguousTransform, match=r"bare matrix.*--format.*'fsl'.*\+inverse"):
        nr.read_transform(path, *pair)
    with pytest.raises(nr.InputError, match="depends on the two images"):
        nr.read_transform(path, format="fsl")
    with pytest.raises(nr.InputError, match="cannot be read as 'elastix'"):
        nr.read_transform(path, *pair, "elastix")
    readings = io.transform_readings(path, *pair)
    right = [own for own in readings if pixels_apart(own.make(), transform, *pair) < 0.01]
    assert [own.format for own in right] == ["fsl"]
    for own in readings:
        assert pixels_apart(own.make(), nr.read_transform(path, *pair, own.format), *pair) == 0


def bare_arrays(transform, fixed, moving):
    world = fixed.points()
    index = moving.world_to_index(transform(world))
    voxels = index - fixed.world_to_index(world)
    cube = ((2 * index + 1) / moving.shape - 1)[..., ::-1]
    return {
        "voxels": np.moveaxis(voxels, -1, 0)[None],
        "voxels+reversed": voxels[..., ::-1],
        "voxels+positions": index,
        "ras": transform(world) - world,
        "lps+transposed": ((transform(world) - world) * (-1, -1, 1)).transpose(2, 1, 0, 3),
        "torch+positions": cube[None],
        "torch+corners+positions": (2 * index / np.subtract(moving.shape, 1) - 1)[..., ::-1],
    }


def test_a_bare_array_is_offered_and_read_in_every_convention(pair, tmp_path):
    transform, path = planted("field", *pair), tmp_path / "t.npy"
    for format, array in bare_arrays(transform, pair[0].grid, pair[1].grid).items():
        np.save(path, array)
        with pytest.raises(AmbiguousTransform, match="bare array") as refusal:
            nr.read_transform(path, *pair)
        assert f"'{format}'" in str(refusal.value)
        assert pixels_apart(nr.read_transform(path, *pair, format), transform, *pair) < 0.01


def test_a_sampling_grid_gives_pytorchs_image(tmp_path):
    fixed, moving = PAIRS["pixels"](tmp_path)
    turn = torch.tensor([[[0.7, 0.2, 0.05], [-0.1, 0.6, 0.0]]])
    grid = torch.nn.functional.affine_grid(turn, (1, 1, *fixed.grid.shape), False)
    pixels = torch.tensor(moving.data)[None, None]
    theirs = torch.nn.functional.grid_sample(pixels, grid, align_corners=False)
    np.save(tmp_path / "t.npy", grid)
    ours = nr.read_transform(tmp_path / "t.npy", fixed, moving, "torch+positions")
    np.testing.assert_allclose(nr.resample(moving, ours, onto=fixed.grid).data, theirs[0, 0], 1e-4)


def test_older_learn2reg_fields_are_at_half_resolution(pair, tmp_path):
    half = np.indices(np.floor_divide(pair[0].grid.shape, 2)).astype("f2")
    np.savez_compressed(tmp_path / "disp_0001_0002.npz", half)
    transform = nr.read_transform(tmp_path / "disp_0001_0002.npz", pair[0], pair[0])
    last = np.subtract(pair[0].grid.shape, 1)
    landed = pair[0].grid.world_to_index(transform(pair[0].grid.index_to_world(last)))
    np.testing.assert_allclose(landed - last, half[:, -1, -1, -1], atol=1e-4)


def test_a_field_of_another_shape_or_an_image_is_refused(pair, tmp_path):
    np.save(tmp_path / "t.npy", np.zeros((5, 6, 7, 3)))
    with pytest.raises(nr.InputError, match=r"fixed image has \(24, 20, 18, 3\)"):
        nr.read_transform(tmp_path / "t.npy", *pair, "learn2reg")
    with pytest.raises(nr.InputError, match="image with no vectors"):
        nr.read_transform(pair[0].path, *pair)


def test_a_field_made_for_the_swapped_pair_is_not_taken_in_silence(pair, tmp_path):
    transform = planted("field", *pair)
    path = nr.write_transform(transform, tmp_path / "t.nii", *pair, inverse=True)
    with pytest.raises(AmbiguousTransform, match="fixed image of another size"):
        nr.read_transform(path, *pair)
    back = nr.read_transform(path, *pair, "inverse")
    np.testing.assert_allclose(back(pair[0].grid.centre), transform(pair[0].grid.centre), atol=0.02)


def test_fnirt_positions_are_told_from_displacements(pair, tmp_path):
    fixed = pair[0]  # its affine has a negative determinant, so FSL mirrors nothing
    positions = np.moveaxis(np.indices(fixed.grid.shape), 0, -1) * fixed.grid.spacing
    file = nibabel.Nifti1Image(positions, fixed.grid.affine)
    file.header.set_intent(2006)
    file.to_filename(path := tmp_path / "t.nii")
    with pytest.raises(AmbiguousTransform, match="displacements or positions"):
        nr.read_transform(path, fixed, fixed)
    still = nr.read_transform(path, fixed, fixed, "fnirt+positions")
    assert pixels_apart(still, nr.Affine.identity(3), fixed, fixed) < 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (72, 72), "resolutionunit": 2},
        {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}},
    ],
)
def test_pictures_whose_pixel_size_itk_reads_otherwise(tmp_path, options):
    data = PAIRS["pixels"](tmp_path)[0].data
    tifffile.imwrite(tmp_path / "own.tif", data, **options)
    image, theirs = nr.read_image(tmp_path / "own.tif"), sitk.ReadImage(tmp_path / "own.tif")
    shift = sitk.TranslationTransform(2, np.multiply(theirs.GetSpacing(), (3, -2)))
    sitk.WriteTransform(shift, tmp_path / "t.tfm")
    field = sitk.TransformToDisplacementField(
        shift, size=theirs.GetSize(), outputSpacing=theirs.GetSpacing()
    )
    sitk.WriteImage(field, tmp_path / "t.mha")
    sitk.WriteTransform(sitk.DisplacementFieldTransform(field), tmp_path / "t.h5")
    expected = nr.Affine.translation(image.grid.spacing * (3, -2))
    with pytest.raises(AmbiguousTransform, match="pixels or in lengths"):
        nr.read_transform(tmp_path / "t.tfm", image, image)
    # A field's own extent settles it, and so does the note in a file of ours.
    ours = [nr.write_transform(expected, tmp_path / n, image, image) for n in ("o.tfm", "o.h5")]
    files = [(tmp_path / "t.tfm", "itk+header")]
    ours += [tmp_path / "t.mha", tmp_path / "t.h5"]
    for path, format in files + [(path, None) for path in ours]:
        found = nr.read_transform(path, image, image, format)
        assert pixels_apart(found, expected, image, image) < 0.01


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1.5 0 2\r\n0 1 -3\r\n0 0 1",
        "Matrix of 3 May\n\n1.5,0,2\n0,1,-3\n\n0,0,1\n",
        "1,5;0;2\n0;1;-3\n0;0;1\n",
        "1,5\t0\t2\n0\t1\t−3\n",
        "array([[ 1.5,  0. ,  2. ],\n       [ 0. ,  1. , -3. ],\n       [ 0. ,  0. ,  1. ]])",
        "# a note\n1.5E0 0 2 % and another\n0 1 -3\n",
        ",0,1,2\n0,1.5,0.0,2.0\n1,0.0,1.0,-3.0\n2,0.0,0.0,1.0\n",
        "0,1,2\n1.5,0.0,2.0\n0.0,1.0,-3.0\n0.0,0.0,1.0\n",
        "[[1.5, 0, 2], [0, 1, -3], [0, 0, 1]]",
        "[1.5 0 2; 0 1 -3; 0 0 1]",
    ],
)
def test_matrices_as_people_save_them(tmp_path, text):
    (tmp_path / "t.txt").write_text(text, encoding="utf-8", newline="")
    transform = nr.read_transform(tmp_path / "t.txt", format="matrix")
    assert transform.matrix.tolist() == [[1.5, 0, 2], [0, 1, -3], [0, 0, 1]]


def test_a_flow_saved_as_tiff_is_a_bare_array(tmp_path):
    pair = PAIRS["pixels"](tmp_path)
    flow = np.stack([np.full(pair[0].grid.shape, shift, "f4") for shift in (3, -2)])
    tifffile.imwrite(tmp_path / "flow.tif", flow, imagej=True)
    transform = nr.read_transform(tmp_path / "flow.tif", *pair, "voxels")
    np.testing.assert_allclose(transform([10, 10]), [8, 13])


def test_slicers_thin_plate_spline_gives_itks_point(tmp_path):
    (tmp_path / "t.tfm").write_text(
        "#Transform 0\nTransform: ThinPlateSplineKernelTransform_double_3_3\n"
        "Parameters: 0 0 0 10 0 0 0 10 0 0 0 10 10 10 10 4 5 3\n"
        "FixedParameters: 0 0 1 11 0 0 0 10 0 0 1 10 10 10 12 5 4 3\n"
    )
    landed = nr.read_transform(tmp_path / "t.tfm")([-2, -7, 5])
    np.testing.assert_allclose(landed, [-2.38388, -6.65683, 5.26994], atol=1e-5)  # ITK's answer


def test_without_images_no_other_unit_passes_for_mm(tmp_path):
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 2, 3)), tmp_path / "t.tfm")
    stack = nr.Image(np.ones((5, 6, 7)), spacing=0.5)
    with pytest.raises(nr.InputError, match="leads to mm"):
        nr.resample(stack, nr.read_transform(tmp_path / "t.tfm"), onto=stack.grid)
    shift = nr.Affine.translation([1, 2, 3]).with_units("um", "um")
    with pytest.raises(nr.InputError, match="depends on the two images"):
        nr.write_transform(shift, tmp_path / "t.mat", format="greedy")
    with pytest.raises(nr.InputError, match="no transform"):
        nr.write_transform(shift.matrix, tmp_path / "t.txt")


@pytest.mark.parametrize("name", ["t.h5", "t.TFM"])
def test_our_itk_files_know_their_images_units(tmp_path, name):
    pair = PAIRS["calibrated"](tmp_path)
    transform = planted("affine", *pair)
    path = io.write_itk_transform(transform, pair[0].grid, pair[1].grid, tmp_path / name)
    for images in (pair, ()):
        assert pixels_apart(nr.read_transform(path, *images), transform, *pair) < 1e-6
    with pytest.raises(nr.InputError, match="made for images in um and um, but these are in px"):
        nr.read_transform(path, *PAIRS["pixels"](tmp_path))


def test_a_field_in_voxels_is_not_chained_with_a_transform_in_mm(pair, tmp_path):
    first = nr.write_transform(planted("field", *pair), tmp_path / "disp_1_2.npy", *pair)
    then = nr.write_transform(nr.Affine.identity(3), tmp_path / "t.tfm")
    with pytest.raises(nr.InputError, match="image between them is unknown"):
        nr.read_transform([first, then], *pair)


def test_elastix_in_toml_with_an_itk_file_before_it(tmp_path):
    sitk.WriteTransform(sitk.TranslationTransform(2, (1, 2)), tmp_path / "first.tfm")
    (tmp_path / "first.txt").write_text('(Transform "File")\n(TransformFileName "first.tfm")')
    (tmp_path / "t.toml").write_text(
        'Transform = "SimilarityTransform"\nFixedImageDimension = 2\nNumberOfParameters = 4\n'
        "TransformParameters = [2, 0, 0, 0]\nCenterOfRotationPoint = [1, 1]\n"
        "InitialTransformParameterFileName = 'C:\\gone\\first.txt'\n"
    )
    np.testing.assert_allclose(nr.read_transform(tmp_path / "t.toml")([0, 0]), [1, 3])


def test_elastix_files_that_name_each_other(tmp_path):
    for own, other in ("ab", "ba"):
        (tmp_path / f"{own}.txt").write_text(
            '(Transform "TranslationTransform") (FixedImageDimension 2) (NumberOfParameters 2)\n'
            f'(TransformParameters 1 2) (InitialTransformParametersFileName "{other}.txt")'
        )
    with pytest.raises(nr.InputError, match="circle"):
        nr.read_transform(tmp_path / "a.txt")


def damaged(content, rng):
    """Yield the content cut short, and with stretches of it overwritten."""
    for share in (0, 0.02, 0.3, 0.55):
        yield True, content[: int(share * len(content))]
    for _ in range(6):
        start = rng.integers(len(content))
        yield False, content[:start] + rng.bytes(16) + content[start + 16 :]


def check_damage(path, arguments, rng):
    for must_fail, content in damaged(path.read_bytes(), rng):
        path.write_bytes(content)
        try:
            transform = nr.read_transform(path, *arguments)
        except nr.InputError as error:
            message = str(error)
        else:
            # Noise can land in a comment or among raw numbers, where nothing could tell.
            assert not must_fail, (path.name, len(content))
            assert transform.ndim in (2, 3)
            continue
        assert message.endswith(".")
        assert "\n" not in message


def test_damaged_exports_end_in_one_sentence(pair, tmp_path):
    rng = np.random.default_rng(0)
    for kind, name, format in (
        *(("affine", "t.tfm", None), ("affine", "t.mat", None), ("affine", "t.txt", "niftyreg")),
        *(("field", "t.h5", None), ("field", "t.nii.gz", None), ("field", "t.mha", None)),
        *(("field", "t.npy", "learn2reg"), ("field", "t.npz", "learn2reg")),
        *(("b-spline", "own.npz", None), ("field", "t.nii", "niftyreg")),
    ):
        path = nr.write_transform(planted(kind, *pair), tmp_path / name, *pair, format)
        check_damage(path, (*pair, format), rng)


def test_damaged_real_files_end_in_one_sentence(shared_data, tmp_path):
    rng = np.random.default_rng(0)
    for name in ("elastix-euler-3d.txt", "freesurfer-vox2vox.lta", "ants-composite-affine.h5"):
        path = tmp_path / name
        path.write_bytes((shared_data / "formats" / "transforms" / name).read_bytes())
        check_damage(path, (), rng)


def test_a_zeroed_stretch_of_hdf5_does_not_hang(pair, tmp_path):
    path = nr.write_transform(planted("affine", *pair), tmp_path / "t.h5", *pair)
    content = path.read_bytes()
    start = content.index(b"GCOL") + 16
    path.write_bytes(content[:start] + bytes(64) + content[start + 64 :])
    with pytest.raises(nr.InputError, match="damaged"):
        nr.read_transform(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,(0.2),2\n0,1,3\n", r"Line 1 .* '\(0.2\)'"),
        ("1 0 2\n0 1 nan\n0 0 1\n", "Line 2 .* 'nan'"),
        ("1.5,0,2\n0,1,1,019.25\n0,0,1\n", "Line 2 .* 4 numbers"),
        ("1 0 0\n0 1 0\n5 6 1\n", "transpose it"),
        ("1 0 5\n0 1 6\n0.001 0 1\n", "perspective"),
        ("1 0 5\n0 1 6", "add the last row"),
        ("MATLAB 5.0 MAT-file", "writematrix"),
    ],
)
def test_a_bad_cell_of_a_matrix_is_named(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(nr.InputError, match=message):
        nr.read_transform(tmp_path / "t.csv", format="matrix")
