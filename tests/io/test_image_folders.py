"""MINC, MGZ, and the formats that are folders: DICOM series and OME-Zarr."""

import json
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from scipy.spatial.transform import Rotation

import napari_reg as nr
from napari_reg.geometry import matrices


def volume(seed=0, dtype="int16"):
    rng = np.random.default_rng(seed)
    turn = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 3, 3) * rng.choice([-1, 1], 3)
    data = rng.integers(0, 250, rng.integers(5, 12, 3)).astype(dtype)
    return nr.Image(data, affine=matrices.homogeneous(turn, rng.normal(0, 80, 3)))


@pytest.mark.parametrize("suffix", [".mnc", ".MGZ", ".mgh", ".dcm"])
@pytest.mark.parametrize(("seed", "dtype"), [*enumerate(["uint8", "int16", "int16", "uint8"])])
def test_volumes_round_trip(tmp_path, suffix, seed, dtype):
    image = volume(seed, dtype)
    back = nr.read_image(nr.write_image(image, tmp_path / f"bräin{suffix}"))
    if suffix == ".dcm" and np.linalg.det(image.grid.affine) < 0:  # sorted along their normal
        flipped = image.grid.sublattice(
            image.grid.shape, [0, 0, image.grid.shape[2] - 1], [1, 1, -1]
        )
        image = nr.Image(image.data[..., ::-1], flipped)
    np.testing.assert_array_equal(back.data, image.data, strict=True)
    np.testing.assert_allclose(back.grid.affine, image.grid.affine, atol=1e-4)
    assert back.name == "bräin"


def test_other_readers_open_our_minc_and_dicom(tmp_path):
    image = volume(1)
    theirs = sitk.ReadImage(nr.write_image(image, tmp_path / "a.mnc"))  # through libminc
    assert theirs[4, 1, 3] == image.data[4, 1, 3]
    stored = nibabel.load(tmp_path / "a.mnc")
    np.testing.assert_allclose(stored.affine[:, [2, 1, 0, 3]], image.grid.affine)
    folder = nr.write_image(image, tmp_path / "a.dcm")
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    lps = image.grid.index_to_world([4, 1, 3]) * [-1, -1, 1]
    assert theirs[theirs.TransformPhysicalPointToIndex(lps)] == image.data[4, 1, 3]
    with pytest.raises(nr.InputError, match="never written over"):
        nr.write_image(image, folder)


def test_fractions_survive_minc(tmp_path):
    image = volume().replace(data=volume().data / np.float32(7) - 3)
    back = nr.read_image(nr.write_image(image, tmp_path / "a.mnc"))
    np.testing.assert_array_equal(back.data, image.data, strict=True)


def test_a_folder_of_two_series_names_them(tmp_path):
    first, second = (nr.write_image(volume(n), tmp_path / f"{n}.dcm") for n in (1, 2))
    for file in second.iterdir():
        shutil.copy(file, first / f"IM{file.stem}")
    (first / "notes.txt").write_text("two scans")
    with pytest.raises(nr.InputError, match=r"2 DICOM series.*'IM0001'"):
        nr.read_image(first)
    assert nr.read_image(first / "IM0003").grid.shape == volume(2).grid.shape


def test_a_series_with_a_lost_or_damaged_slice_is_refused(tmp_path, capfd):
    folder = nr.write_image(volume(), tmp_path / "a.dcm")
    whole = (last := max(folder.iterdir())).read_bytes()
    for size in range(260, len(whole) - 2, 37):
        last.write_bytes(whole[:size])
        with pytest.raises(nr.InputError):
            nr.read_image(folder)
    last.write_bytes(whole)
    (folder / "0002.dcm").unlink()
    with pytest.raises(nr.InputError, match="some are missing"):
        nr.read_image(folder)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("shape", "ndim", "kind"),
    [
        ((8, 9), 2, {"is_label": True}),
        ((600, 9, 3), 2, {"is_rgb": True}),
        ((8, 9, 3), 2, {"is_rgb": False}),
        ((5, 8, 300, 2), 3, {}),
    ],
)
def test_ome_zarr_keeps_type_channels_colour_and_place(tmp_path, shape, ndim, kind):
    grid = nr.Grid.upright(shape[:ndim], (0.25, 0.5, 3)[:ndim], (7, -2, 1)[:ndim], "um")
    image = nr.Image(np.random.default_rng(0).integers(0, 255, shape, np.uint8), grid, **kind)
    back = nr.read_image(nr.write_image(image, tmp_path / "a.ome.zarr"))
    np.testing.assert_array_equal(back.data, image.data, strict=True)
    assert (back.is_rgb, back.is_label, back.name) == (image.is_rgb, image.is_label, "a")
    np.testing.assert_allclose(back.grid.affine, grid.affine)


def test_ome_zarr_0_5_with_time_and_nanometres(tmp_path):
    data = np.arange(2 * 3 * 4 * 5, dtype=np.uint16).reshape(2, 1, 3, 4, 5)
    group = zarr.create_group(tmp_path / "a.zarr")
    group.create_array("s0", data=data)
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    level = {
        "path": "s0",
        "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 900, 200, 100]}],
    }
    group.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    image = nr.read_image(tmp_path / "a.zarr", time=1)
    np.testing.assert_array_equal(image.data, data[1, 0], strict=True)
    np.testing.assert_allclose(image.grid.spacing, [0.9, 0.2, 0.1])


def test_a_zarr_that_would_be_unpickled_is_refused(tmp_path):
    folder = nr.write_image(nr.Image(np.ones((8, 9), np.uint8)), tmp_path / "a.zarr")
    header = folder / "0" / ".zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"compressor": {"id": "pickle"}}))
    with pytest.raises(nr.InputError, match=r"Python objects|not an image"):
        nr.read_image(folder)


def test_a_folder_of_other_files_is_no_image(tmp_path):
    with pytest.raises(nr.InputError, match="folder without DICOM"):
        nr.read_image(tmp_path)
