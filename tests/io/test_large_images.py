"""Lazy reading and tiled writing, on files that the tests declare large."""

import pickle

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from scipy import ndimage
from skimage.measure import block_reduce

import napari_reg as nr
from napari_reg.geometry import lazy
from napari_reg.io.images import ome_zarr, tiff
from napari_reg.io.images.pyramid_blocks import reporting

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    for module in (tiff, ome_zarr):
        monkeypatch.setattr(module, "LARGE_BYTES", 8)


class Held(lazy.Derived):
    def __init__(self, array, space):
        super().__init__(array, array.shape, array.dtype, space)

    def read(self, box):
        return lazy.read(self.source, box)


def some_keys(shape, count=12):
    rng = np.random.default_rng(1)
    for _ in range(count):
        ends = np.sort(rng.integers(0, np.add(shape, 3), (2, len(shape))), axis=0).T.tolist()
        key = [slice(*own, int(rng.choice([1, 1, 3]))) for own in ends]
        key[rng.integers(len(shape))] = [0, -1, np.s_[::-2], np.s_[:]][rng.integers(4)]
        yield tuple(key[: rng.integers(1, len(shape) + 1)])
    yield from (..., (..., 0))


@pytest.mark.parametrize(
    ("axes", "shape", "options"),
    [
        ("YXS", (70, 90, 3), {"tile": (32, 16), "compression": "zlib"}),
        ("YXS", (70, 90, 3), {"rowsperstrip": 9, "compression": "lzw", "predictor": True}),
        ("YXS", (70, 90, 3), {}),
        ("SYX", (3, 70, 90), {"tile": (32, 32), "photometric": "rgb", "planarconfig": "separate"}),
        ("SYX", (3, 70, 90), {"photometric": "rgb", "planarconfig": "separate"}),
        ("YX", (70, 90), {"byteorder": ">"}),
        ("CYX", (5, 70, 90), {"ome": True, "tile": (48, 48)}),
        ("TZCYX", (2, 5, 2, 30, 40), {"imagej": True}),
        ("TCZYX", (2, 2, 5, 30, 40), {"ome": True, "compression": "zstd"}),
    ],
)
def test_a_lazy_tiff_slices_like_the_array_in_it(tmp_path, axes, shape, options):
    data, path = RNG.integers(0, 9999, shape, np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, data, metadata={"axes": axes}, **options)
    image = nr.read_image(path, time=int("T" in axes))
    data = data.transpose([axes.index(axis) for axis in "TZYXCS" if axis in axes])
    data = data[1] if "T" in axes else data
    assert image.is_large
    assert image.is_rgb == ("S" in axes)
    elsewhere = pickle.loads(pickle.dumps(image.data))
    for key in some_keys(data.shape):
        np.testing.assert_array_equal(elsewhere[key], data[key], strict=True)


@pytest.mark.parametrize("suffix", [".ome.tif", ".ome.zarr"])
@pytest.mark.parametrize(
    ("shape", "ndim", "dtype"),
    [((37, 4203, 3), 2, "uint8"), ((1100, 530, 2), 2, "float32"), ((19, 9, 1300), 3, "uint16")],
)
def test_a_pyramid_is_written_tile_by_tile(tmp_path, suffix, shape, ndim, dtype):
    data = RNG.integers(0, 255, shape).astype(dtype)
    grid = nr.Grid.upright(shape[:ndim], 0.25, unit="um")
    path = nr.write_image(nr.Image(Held(data, ndim), grid), tmp_path / f"a{suffix}")
    back = nr.read_image(path)
    np.testing.assert_array_equal(back.data[...], data, strict=True)
    assert back.grid.matches(grid)
    assert back.is_rgb == (shape[-1] == 3)
    assert len(back.levels) >= 2
    for number, level in enumerate(back.levels, 1):
        block = [2**number if ndim - 2 <= axis < ndim else 1 for axis in range(len(shape))]
        whole = tuple(slice(size // step) for size, step in zip(shape, block))
        means = block_reduce(data, tuple(block), np.mean)[whole]
        np.testing.assert_allclose(level[whole], means, atol=0.5 * number)
    theirs = tifffile.imread(path) if suffix == ".ome.tif" else zarr.open(path)["0"][...]
    assert sorted(theirs.squeeze().shape) == sorted(shape)
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_a_jpeg_slide_stays_jpeg_with_true_colours(tmp_path):
    data = ndimage.zoom(RNG.integers(0, 255, (6, 9, 3), np.uint8), (100, 100, 1), order=1)
    tifffile.imwrite(tmp_path / "a.tif", data, tile=(256, 256), compression="jpeg")
    path = nr.write_image(nr.read_image(tmp_path / "a.tif"), tmp_path / "b.ome.tif")
    with tifffile.TiffFile(path) as file:
        assert file.is_ome
        assert file.pages[0].is_tiled
        assert file.pages[0].compression == tifffile.COMPRESSION.JPEG
        assert np.abs(file.asarray() - data.astype(int)).mean() < 1.5
    assert np.abs(np.asarray(PIL.Image.open(path)) - data.astype(int)).mean() < 1.5  # by libtiff


def test_an_image_without_a_pyramid_gets_one_in_its_place(tmp_path):
    ramp = np.add.outer(np.arange(1501), 2 * np.arange(1603)).astype(np.float32)
    tifffile.imwrite(tmp_path / "a.tif", ramp)
    level = nr.read_image(tmp_path / "a.tif").level_for(2)
    assert level.grid.shape == (751, 802)
    x, y = level.grid.index_to_world([749, 800])
    assert level.data[749, 800] == y + 2 * x


def test_writing_reports_its_progress_and_leaves_nothing_if_stopped(tmp_path):
    image, shares = nr.Image(Held(np.zeros((9, 5000), np.uint8), 2)), []

    def stop_halfway(share):
        shares.append(share)
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), reporting(stop_halfway):
        nr.write_image(image, tmp_path / "a.tif")
    assert shares == [1 / 3, 2 / 3]
    assert not list(tmp_path.iterdir())


def test_labels_gain_no_new_values_in_a_pyramid(tmp_path):
    labels = nr.Image(Held(RNG.choice(np.uint8([0, 7, 200]), (40, 1100)), 2), is_label=True)
    back = nr.read_image(nr.write_image(labels, tmp_path / "a.tif"), is_label=True)
    assert set(np.unique(back.levels[-1][...])) == {0, 7, 200}


def test_labels_are_not_warped_from_an_averaged_pyramid():
    data = RNG.choice(np.uint8([0, 7, 200]), (64, 64))
    labels = nr.Image(Held(data, 2), levels=[lazy.halved(data, (0, 1), False)], is_label=True)
    coarser = nr.resample(labels, nr.Affine.identity(2), onto=labels.grid.resized((20, 20)))
    assert set(np.unique(coarser.data)) == {0, 7, 200}


def test_labels_of_64_bits_are_narrowed_if_they_fit(tmp_path):
    data = RNG.integers(0, 10**9, (20, 30))
    path = nr.write_image(nr.Image(Held(data, 2), is_label=True), tmp_path / "a.tif")
    np.testing.assert_array_equal(tifffile.imread(path), data)
    with pytest.raises(nr.InputError, match="such large numbers"):
        nr.write_image(nr.Image(Held(data * 9, 2), is_label=True), tmp_path / "b.tif")


def test_a_slide_in_lossless_jpeg_2000_loses_nothing(tmp_path):
    data = RNG.integers(0, 255, (40, 50, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", data, tile=(32, 32), compression="jpeg2000")
    path = nr.write_image(nr.read_image(tmp_path / "a.tif"), tmp_path / "b.ome.tif")
    np.testing.assert_array_equal(tifffile.imread(path), data)


@pytest.mark.parametrize("second", [(2, 40, 40), (1, 10, 10)])
def test_zarr_levels_that_are_no_pyramid_are_refused(tmp_path, second):
    group = zarr.create_group(tmp_path / "a.zarr")
    for name, shape in (("0", (2, 20, 20)), ("1", second)):
        group.create_array(name, shape=shape, dtype="uint8")
    group.attrs["multiscales"] = [{"axes": [*"cyx"], "datasets": [{"path": "0"}, {"path": "1"}]}]
    with pytest.raises(nr.InputError, match="damaged"):
        nr.read_image(tmp_path / "a.zarr")


@pytest.mark.parametrize("options", [{}, {"tile": (16, 16), "compression": "jpeg"}])
def test_a_large_file_that_is_cut_short_is_refused_when_opened(tmp_path, options):
    tifffile.imwrite(
        path := tmp_path / "a.tif", RNG.integers(0, 255, (90, 90), np.uint8), **options
    )
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(nr.InputError, match="cut short"):
        nr.read_image(path)


def test_a_damaged_tile_is_reported_when_it_is_reached(tmp_path):
    data, path = RNG.integers(0, 255, (90, 90), np.uint8), tmp_path / "a.tif"
    tifffile.imwrite(path, data, tile=(16, 16), compression="zlib")
    path.write_bytes(path.read_bytes()[:-90] + bytes(90))
    image = nr.read_image(path)
    np.testing.assert_array_equal(image.data[:16], data[:16])
    with pytest.raises(nr.InputError, match="damaged"):
        image.data[80:]


def test_what_needs_the_whole_of_a_huge_image_refuses_at_once(tmp_path):
    huge = nr.Image(Held(np.broadcast_to(np.uint8(1), (90_000, 90_000)), 2))
    with pytest.raises(nr.InputError, match=r"over 2 GiB.*ome\.tif"):
        nr.write_image(huge, tmp_path / "a.png")


@pytest.mark.parametrize("limit", [8, 2**28])
def test_a_header_that_claims_more_tiles_than_there_are_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(tiff, "LARGE_BYTES", limit)
    data, path = RNG.integers(0, 255, (32, 32), np.uint8), tmp_path / "a.tif"
    tifffile.imwrite(path, data, tile=(16, 16), compression="jpeg", metadata=None)
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags["ImageLength"].overwrite(64)
    with pytest.raises(nr.InputError, match="cut short"):
        nr.read_image(path)
