import dask.array
import numpy as np
import pytest
import torch
from geometry.examples import oblique_grid
from numpy.testing import assert_allclose, assert_array_equal

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image


@pytest.mark.parametrize(
    ("shape", "options", "ndim", "channels", "is_rgb", "unit"),
    [
        ((8, 9), {}, 2, 1, False, "px"),
        ((8, 9, 3), {}, 2, 3, True, "px"),
        ((8, 9, 4), {}, 2, 4, True, "px"),
        ((8, 9, 1), {}, 2, 1, False, "px"),
        ((8, 9, 5), {}, 3, 1, False, "px"),
        ((8, 9, 3), {"is_rgb": False}, 3, 1, False, "px"),
        ((8, 9, 5, 2), {}, 3, 2, False, "px"),
        ((8, 9), {"spacing": 0.5}, 2, 1, False, "um"),
        ((8, 9), {"spacing": 0.5, "unit": "mm"}, 2, 1, False, "mm"),
        ((8, 9, 5), {"spacing": (1, 2)}, 2, 5, False, "um"),
        ((8, 9, 3), {"spacing": (1, 2, 3)}, 3, 1, False, "um"),
        ((8, 9, 3), {"affine": np.eye(4)}, 3, 1, False, "mm"),
        ((8, 9, 3), {"affine": np.eye(3)}, 2, 3, True, "um"),
    ],
)
def test_axes_and_units_follow_from_the_arguments(shape, options, ndim, channels, is_rgb, unit):
    image = Image(np.zeros(shape), **options)

    assert image.grid.shape == shape[:ndim]
    assert (image.channels, image.is_rgb, image.grid.unit) == (channels, is_rgb, unit)


def test_a_volumes_affine_is_ras_as_in_nibabel():
    grid = oblique_grid(3)

    image = Image(np.zeros(grid.shape), affine=grid.affine)

    assert image.grid.frame == "ras"
    assert_array_equal(image.grid.affine, grid.affine)


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, dask.array.from_array])
def test_data_is_kept_as_it_is_given(wrap):
    data = wrap(np.arange(12, dtype=np.int16).reshape(3, 4))

    image = Image(data)

    assert image.data is data
    assert image.dtype == np.int16
    assert_array_equal(image.preview[..., 0], np.arange(12).reshape(3, 4))


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros(5), {}, "2D or 3D"),
        (np.zeros((2, 2, 2, 2, 2)), {}, "2D or 3D"),
        (np.zeros((5, 5), complex), {}, "real numbers"),
        (np.zeros((5, 5)), {"spacing": 1, "affine": np.eye(3)}, "twice"),
        (np.zeros((5, 5)), {"spacing": (1, 2, 3)}, "one value per axis"),
        (np.zeros((5, 5)), {"spacing": 0}, "zero"),
        (np.zeros((3, 5, 6)), {"grid": Grid.upright((5, 6))}, "last axis"),
        (np.zeros((5, 6)), {"mask": np.ones((6, 5))}, "same size"),
    ],
)
def test_an_impossible_image_is_refused(data, options, cause):
    with pytest.raises(InputError, match=cause):
        Image(data, **options)


def test_any_positive_value_in_a_mask_is_valid():
    image = Image(np.zeros((2, 2)), mask=Image(np.array([[0, 255], [1, 0]], np.uint8)))

    assert image.mask.tolist() == [[False, True], [True, False]]


def test_replacing_one_thing_keeps_the_rest():
    image = Image(np.zeros((4, 4), int), spacing=2.0, mask=np.eye(4), is_label=True, name="cells")

    renamed = image.replace(name="nuclei")

    assert (image.name, renamed.name, renamed.is_label) == ("cells", "nuclei", True)
    assert renamed.grid is image.grid
    assert_array_equal(renamed.mask, image.mask)


@pytest.mark.parametrize(("spacing", "rows"), [(0.1, 64), (0.9, 64), (1.0, 32), (50.0, 16)])
def test_the_pyramid_level_is_never_coarser_than_asked(spacing, rows):
    data = np.zeros((64, 48))
    image = Image(data, spacing=0.5, levels=[data[::2, ::2], data[::4, ::4]])

    level = image.level_for(spacing)

    assert len(level.data) == rows
    assert_allclose(level.grid.corners, image.grid.corners)


@pytest.mark.parametrize(
    ("around", "inside", "dtype", "background"),
    [
        ((240, 240, 240), (200, 120, 180), np.uint8, 255),  # stained tissue on glass
        (60_000, 30_000, np.uint16, 65_535),
        ((0, 0, 0), (20, 200, 0), np.uint8, 0),  # fluorescence
        (100, 3000, np.uint16, 0),  # on a camera's offset
        (-1000, 40, np.int16, -1000),  # CT
    ],
)
def test_the_background_is_white_only_in_bright_field(around, inside, dtype, background):
    data = np.full((40, 40, *np.shape(around)), around, dtype)
    data[10:30, 10:30] = inside

    assert Image(data).background == background
