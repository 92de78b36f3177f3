import gzip
import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
from scipy.spatial.transform import Rotation

import napari_reg as nr
from napari_reg.geometry import matrices
from napari_reg.io.images import looks_like_labels

OBLIQUE = matrices.homogeneous(
    Rotation.from_rotvec([0.3, -0.2, 0.4]).as_matrix() * [-0.8, 1.1, 2.5], [12, -30, 7]
)


def noise(*shape, dtype="uint8"):
    return np.random.default_rng(0).integers(1, 250, shape).astype(dtype)


def tiff(tmp_path, data, **options):
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    return tmp_path / "a.tif"


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("suffix", [".nii", ".Nii.GZ", ".NRRD", ".MHA"])
@pytest.mark.parametrize("shape", [(5, 6, 7), (5, 6, 7, 2)])
def test_volumes_round_trip(tmp_path, shape, suffix, dtype):
    image = nr.Image(noise(*shape, dtype=dtype), affine=OBLIQUE)
    back = nr.read_image(nr.write_image(image, tmp_path / f"bräin 1{suffix}"))
    np.testing.assert_array_equal(back.data, image.data, strict=True)
    np.testing.assert_allclose(back.grid.affine, OBLIQUE, atol=1e-5)
    assert (back.name, back.path) == ("bräin 1", tmp_path / f"bräin 1{suffix}")
    assert [file.name for file in tmp_path.iterdir()] == [back.path.name]


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_simpleitk_finds_our_voxels_at_the_same_place(tmp_path, suffix):
    image = nr.Image(noise(5, 6, 7), affine=OBLIQUE)
    theirs = sitk.ReadImage(nr.write_image(image, tmp_path / f"a{suffix}"))
    lps = image.grid.index_to_world([4, 1, 3]) * [-1, -1, 1]
    np.testing.assert_allclose(theirs.TransformIndexToPhysicalPoint([4, 1, 3]), lps, atol=1e-4)
    assert theirs[4, 1, 3] == image.data[4, 1, 3]


@pytest.mark.parametrize("spacing", [None, (0.25, 0.5, 3.0), (50.0, 50.0, 80.0)])
@pytest.mark.parametrize(
    ("shape", "ndim", "is_rgb", "dtype"),
    [
        ((8, 9), 2, False, "float32"),
        ((8, 9, 3), 2, True, "uint16"),
        ((8, 9, 3), 2, False, "uint8"),
        ((8, 9, 4), 2, False, "uint8"),
        ((3, 8, 9), 3, False, "int16"),
        ((4, 8, 3), 3, False, "uint8"),
        ((4, 8, 9, 2), 3, False, "uint16"),
        ((4, 8, 9, 3), 3, True, "uint8"),
    ],
)
def test_tiff_keeps_type_channels_colour_and_calibration(
    tmp_path, shape, ndim, is_rgb, dtype, spacing
):
    grid = nr.Grid.upright(shape[:ndim], *([spacing[:ndim], 0, "um"] if spacing else []))
    image = nr.Image(noise(*shape, dtype=dtype), grid, is_rgb=is_rgb)
    back = nr.read_image(nr.write_image(image, tmp_path / "a.TIF"))
    np.testing.assert_array_equal(back.data, image.data, strict=True)
    assert (back.is_rgb, back.grid.unit, back.mask) == (is_rgb, grid.unit, None)
    np.testing.assert_allclose(back.grid.affine, grid.affine)


@pytest.mark.parametrize(
    ("shape", "dtype", "suffix"),
    [
        ((8, 9), "uint16", ".png"),
        ((8, 9, 3), "uint16", ".png"),
        ((8, 9, 3), "uint8", ".nrrd"),
        ((8, 9), "int64", ".tif"),
    ],
)
def test_pictures_round_trip(tmp_path, shape, dtype, suffix):
    image = nr.Image(noise(*shape, dtype=dtype))
    back = nr.read_image(nr.write_image(image, tmp_path / f"a{suffix}"))
    np.testing.assert_array_equal(back.data, image.data, strict=True)
    assert back.is_rgb == image.is_rgb


@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 3)])
def test_jpeg_is_close_and_never_calibrated(tmp_path, shape):
    path = nr.write_image(nr.Image(np.full(shape, 120, np.uint8)), tmp_path / "a.jpg")
    PIL.Image.open(path).convert("RGB" if len(shape) == 3 else "L").save(path, dpi=(9000, 9000))
    back = nr.read_image(path)
    np.testing.assert_allclose(back.data, np.full(shape, 120), atol=2)
    assert back.grid.unit == "px"


def test_a_colour_slice_stays_colour_in_nifti(tmp_path):
    image = nr.Image(noise(8, 9, 1, 3), affine=OBLIQUE, is_rgb=True)
    back = nr.read_image(nr.write_image(image, tmp_path / "a.nii"))
    assert back.is_rgb
    np.testing.assert_array_equal(back.data, image.data[:, :, 0])


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resolution": (72, 72), "resolutionunit": "INCH"}, None),
        ({"resolution": (600, 600), "resolutionunit": "INCH"}, None),
        ({"resolution": (28.35, 28.35), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (2e4, 1e4), "resolutionunit": "CENTIMETER"}, (0.5, 1)),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, None),
        ({"imagej": True, "resolution": (1, 1), "metadata": {"unit": "pixel"}}, None),
        ({"imagej": True, "resolution": (2, 4), "metadata": {"unit": "microns"}}, (0.5, 0.25)),
        ({"imagej": True, "resolution": (2, 4), "metadata": {"unit": "mm"}}, (500, 250)),
        ({"imagej": True, "resolution": (1, 2), "metadata": {"unit": r"\u00C5"}}, (1e-4, 5e-5)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 80, "PhysicalSizeXUnit": "nm"}}, (0.08, 0.08)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 352.77778}}, None),
    ],
)
def test_tiff_pixel_sizes(tmp_path, options, size):
    grid = nr.read_image(tiff(tmp_path, noise(8, 9), **options)).grid
    assert grid.unit == ("um" if size else "px")
    np.testing.assert_allclose(grid.index_to_world([1, 1]), size or (1, 1))


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True, "compression": "zlib"}, {}])
def test_a_tiff_time_point_has_channels_last(tmp_path, options):
    data = noise(3, 5, 2, 8, 9)
    path = tiff(tmp_path, data, metadata={"axes": "TZCYX"}, **options)
    np.testing.assert_array_equal(nr.read_image(path, time=2).data, np.moveaxis(data[2], 1, -1))
    with pytest.raises(nr.InputError, match="no time point 3; choose one from 0 to 2"):
        nr.read_image(path, time=3)


@pytest.mark.parametrize("metadata", [None, {}])
def test_pages_appended_one_by_one_are_a_stack(tmp_path, metadata):
    data = noise(5, 8, 9)
    for plane in data:
        path = tiff(tmp_path, plane, append=True, metadata=metadata)
    np.testing.assert_array_equal(nr.read_image(path).data, data)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_medical_time_point(tmp_path, suffix):
    data = noise(3, 5, 6, 7)
    sitk.WriteImage(sitk.GetImageFromArray(data, isVector=False), tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(nr.read_image(tmp_path / f"a{suffix}", time=1).data, data[1].T)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_transparent_pixels_become_the_mask(tmp_path, suffix, channels):
    data = noise(8, 9, channels + 1)
    data[:2, :, -1] = 0
    PIL.Image.fromarray(data).save(tmp_path / f"a{suffix}")
    image = nr.read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(image.data, data[..., :-1].squeeze())
    np.testing.assert_array_equal(image.mask, data[..., -1] > 0)
    assert image.is_rgb == (channels == 3)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_palette_gives_colours_or_labels(tmp_path, suffix):
    labels, colours = noise(8, 9) % 3, np.array([[0, 0, 0], [200, 10, 30], [5, 90, 255]], "uint8")
    picture = PIL.Image.fromarray(labels)
    picture.putpalette(colours.tobytes())
    picture.save(path := tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(nr.read_image(path).data, colours[labels])
    np.testing.assert_array_equal(nr.read_image(path, is_label=True).data, labels)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA"])
def test_a_mask_has_one_channel_however_it_was_saved(tmp_path, mode, suffix):
    mask = noise(8, 9) > 100
    PIL.Image.fromarray(mask).convert(mode).save(path := tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(nr.read_image(path, is_label=True).data > 0, mask)


def test_content_decides_over_a_wrong_suffix(tmp_path):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.png_encode(noise(8, 9)))
    np.testing.assert_array_equal(nr.read_image(tmp_path / "a.jpg").data, noise(8, 9))


def test_nifti_scaling_and_micrometres(tmp_path):
    file = nibabel.Nifti1Image(noise(5, 6, 7, dtype="int16"), OBLIQUE)
    file.header.set_slope_inter(0.5, -10)
    file.header.set_xyzt_units("micron")
    file.to_filename(tmp_path / "a.nii")
    image = nr.read_image(tmp_path / "a.nii")
    np.testing.assert_array_equal(image.data, noise(5, 6, 7, dtype="f4") / 2 - 10, strict=True)
    np.testing.assert_allclose(image.grid.affine[:3], OBLIQUE[:3] / 1000, atol=1e-8)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1), (1, 2, 0)])
def test_parallel_slices_share_a_world_in_any_array_order(tmp_path, order):
    data = noise(6, 7, 1)
    nibabel.Nifti1Image(data, OBLIQUE).to_filename(tmp_path / "a.nii")
    # Flipped, reordered, and three slices further on.
    reindex = matrices.homogeneous(np.diag([-1, 1, 1]), [5, 0, 3])[:, [*order, 3]]
    other = nibabel.Nifti1Image(data[::-1].transpose(order), OBLIQUE @ reindex)
    other.to_filename(tmp_path / "b.nii")
    first, second = nr.read_image(tmp_path / "a.nii"), nr.read_image(tmp_path / "b.nii")
    same = nr.resample(second, nr.Affine.identity(2), onto=first.grid)
    np.testing.assert_array_equal(same.data, data[..., 0])
    np.testing.assert_allclose(first.grid.spacing, [0.8, 1.1], rtol=1e-6)
    written = nibabel.load(nr.write_image(first, tmp_path / "c.nii"))
    assert written.shape == (6, 7, 1)
    np.testing.assert_allclose(written.affine, OBLIQUE, atol=1e-5)


def write_with_simpleitk(compressed):
    return lambda path, data: sitk.WriteImage(sitk.GetImageFromArray(data), path, compressed)


WRITERS = {
    "plain.tif": lambda path, data: tifffile.imwrite(path, data, metadata=None),
    "imagej.tif": lambda path, data: tifffile.imwrite(path, data, imagej=True),
    "ome.tif": lambda path, data: tifffile.imwrite(path, data, ome=True),
    "zlib.tif": lambda path, data: tifffile.imwrite(path, data, compression="zlib", metadata=None),
    "jpeg.tif": lambda path, data: tifffile.imwrite(path, data[0], compression="jpeg"),
    "lzw.tif": lambda path, data: tifffile.imwrite(path, data[0], compression="lzw", tile=(16, 16)),
    "a.png": lambda path, data: PIL.Image.fromarray(data[0]).save(path),
    "a.jpg": lambda path, data: PIL.Image.fromarray(data[0]).save(path),
    **dict.fromkeys(["a.nii", "a.nii.gz", "zip.nrrd", "zip.mha"], write_with_simpleitk(True)),
    **dict.fromkeys(["a.mgz", "a.mnc"], lambda path, data: nr.write_image(nr.Image(data), path)),
    **dict.fromkeys(["raw.nrrd", "raw.mha"], write_with_simpleitk(False)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_anywhere_is_refused_quietly(tmp_path, name, capfd, caplog):
    WRITERS[name](path := tmp_path / name, noise(6, 40, 50))
    whole = path.read_bytes()
    for share in np.linspace(0, 0.94, 30):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(nr.InputError, match="cut short"):
            nr.read_image(path)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


@pytest.mark.parametrize("name", ["a.nii.gz", "a.png"])
def test_damaged_compressed_data_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name, noise(6, 40, 50))
    content = bytearray(path.read_bytes())
    content[-900:-880] = bytes(20)
    path.write_bytes(content)
    with pytest.raises(nr.InputError, match="damaged"):
        nr.read_image(path)


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
def test_a_header_without_its_data_says_so(tmp_path, suffix):
    write_with_simpleitk(False)(tmp_path / f"a{suffix}", noise(4, 5, 6))
    (tmp_path / "a.raw").unlink()
    with pytest.raises(nr.InputError, match="data file"):
        nr.read_image(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.Spm2AnalyzeImage])
@pytest.mark.parametrize("name", ["a.hdr", "a.img", "A.IMG", "a.img.gz"])
def test_either_file_of_a_pair_opens_the_volume(tmp_path, kind, name):
    kind(data := noise(4, 5, 6, dtype="int16"), OBLIQUE).to_filename(tmp_path / name)
    image = nr.read_image(tmp_path / name)
    np.testing.assert_array_equal(image.data, data)
    np.testing.assert_allclose(image.grid.affine, OBLIQUE, atol=1e-5)
    assert image.name == name[0]


def test_plain_analyze_is_stored_from_right_to_left(tmp_path):
    nibabel.AnalyzeImage(noise(4, 5, 6), np.diag([2, 3, 4, 1])).to_filename(tmp_path / "a.hdr")
    assert nr.read_image(tmp_path / "a.hdr").grid.affine.diagonal().tolist() == [-2, 3, 4, 1]
    (tmp_path / "a.img").unlink()
    with pytest.raises(nr.InputError, match=r"\.img file"):
        nr.read_image(tmp_path / "a.hdr")


@pytest.mark.parametrize(("saved", "name"), [("a.jpg", "a.mrxs"), ("a.tif", "a.vsi")])
def test_a_scanners_overview_does_not_pass_for_its_slide(tmp_path, saved, name):
    nr.write_image(nr.Image(noise(8, 8)), tmp_path / saved).rename(tmp_path / name)
    with pytest.raises(nr.InputError, match="OME-TIFF"):
        nr.read_image(tmp_path / name)


def huge_headers(folder):
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    (folder / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(400)))
    (folder / "a.mha").write_text(
        "NDims = 3\nDimSize = 900 900 900\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    png = bytearray(imagecodecs.png_encode(noise(8, 9)))
    png[16:24] = struct.pack(">II", 90_000, 90_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "a.png").write_bytes(png)
    with tifffile.TiffFile(tiff(folder, noise(8, 9), metadata=None), mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(900_000)
    return list(folder.iterdir())


def test_a_header_past_the_limit_is_refused(tmp_path):
    for path in huge_headers(tmp_path):
        with pytest.raises(nr.InputError, match=r"over the limit of (2|256) GiB"):
            nr.read_image(path)


@pytest.mark.parametrize(
    ("image", "name", "message"),
    [
        (nr.Image(noise(5, 6, 7), affine=OBLIQUE), "a.tif", "orientation"),
        (nr.Image(noise(5, 6, dtype="f4")), "a.png", "save this as .tif"),
        (nr.Image(noise(5, 6), is_label=True), "a.jpg", "save this as .tif"),
        (nr.Image(noise(5, 6)), "a.mhd", "save as .mha"),
        (nr.Image(noise(5, 6)), "a.hdr", "save as .nii.gz"),
        (nr.Image(noise(5, 6)), "a.svs", "save this as .ome.tif"),
        (nr.Image(noise(5, 6) / 7), "a.dcm", "cannot hold these float64"),
        (nr.Image(noise(5, 6, 3)), "a.mgz", "one channel"),
        (nr.Image(noise(5, 6)), "a.bmp", "known image format"),
    ],
)
def test_a_format_that_would_lose_something_is_refused(tmp_path, image, name, message):
    with pytest.raises(nr.InputError, match=message):
        nr.write_image(image, tmp_path / "new" / name)
    assert not list(tmp_path.iterdir())


def test_an_image_is_not_written_over_its_own_file(tmp_path):
    path = tiff(tmp_path, noise(8, 9))
    with pytest.raises(nr.InputError, match="is an input"):
        nr.write_image(nr.read_image(path), path)


def test_label_maps_are_told_from_pictures():
    cells = np.pad(np.arange(1, 121, dtype="uint16").reshape(10, 12).repeat(9, 0).repeat(9, 1), 5)
    saturated = np.pad(noise(40, 40), 40, constant_values=255)
    ramp = np.add.outer(np.arange(90), np.arange(400) // 5).astype("uint16")
    images = cells, noise(121, 3)[cells % 5], saturated, ramp, noise(121, 3)[cells]
    assert [looks_like_labels(nr.Image(own)) for own in images] == [True, True, False, False, False]
