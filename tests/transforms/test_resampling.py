import numpy as np
import pytest
import SimpleITK as sitk
import torch
from geometry.examples import (
    field_of,
    in_2d_and_3d,
    ndims,
    oblique_grid,
    quick,
    ripple,
    seeds,
    sheared,
)
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.transforms import Affine, resample


def noise_on(grid, channels=(), dtype=np.float32, **options):
    data = np.random.default_rng(0).uniform(0, 100, (*grid.shape, *channels))
    return Image(data.astype(dtype), grid, **options)


def itk_image(data, grid):
    """Put the data in the same world coordinates, so that no convention is involved."""
    reverse = (*reversed(range(grid.ndim)), *range(grid.ndim, data.ndim))
    image = sitk.GetImageFromArray(data.transpose(reverse), isVector=data.ndim > grid.ndim)
    image.SetOrigin(grid.affine[:-1, -1].tolist())
    image.SetSpacing(grid.spacing.tolist())
    image.SetDirection((grid.affine[:-1, :-1] / grid.spacing).ravel().tolist())
    return image


def itk_transform(transform):
    if isinstance(transform, Affine):
        rows = transform.matrix[:-1]
        return sitk.AffineTransform(rows[:, :-1].ravel().tolist(), rows[:, -1].tolist())
    vectors = transform.vectors.movedim(0, -1).double().numpy()
    return sitk.DisplacementFieldTransform(itk_image(vectors, transform.grid))


def by_simpleitk(moving, transform, onto, fill=0):
    result = sitk.Resample(
        itk_image(moving.data, moving.grid),
        itk_image(np.zeros(onto.shape, np.uint8), onto),
        sitk.CompositeTransform([itk_transform(part) for part in transform.parts]),
        sitk.sitkNearestNeighbor if moving.is_label else sitk.sitkLinear,
        fill,
    )
    return sitk.GetArrayFromImage(result).swapaxes(0, onto.ndim - 1)


def test_resampling_pulls_from_where_the_transform_points():
    grid = Grid.upright((9, 12), spacing=(0.5, 2.0), origin=(-3.0, 10.0))
    spot, expected = np.zeros((2, *grid.shape))
    spot[5, 8] = expected[3, 5] = 1

    warped = resample(Image(spot, grid), Affine.translation((1.5, 4.0)), onto=grid)

    assert_allclose(warped.data, expected, atol=1e-6)
    assert_array_equal(warped.mask, np.outer(np.arange(9) < 7, np.arange(12) < 9))


@quick
@given(ndims, seeds)
def test_oblique_flipped_anisotropic_grids_agree_with_simpleitk(ndim, seed):
    moving, transform = noise_on(oblique_grid(ndim, seed)), sheared(ndim, seed)
    onto = oblique_grid(ndim, seed + 1, shape=(14, 19, 11))

    warped = resample(moving, transform, onto=onto, fill=-1)

    expected = by_simpleitk(moving, transform, onto, fill=-1)
    assert warped.grid is onto
    assert_allclose(warped.data, expected, atol=2e-3)
    assert_array_equal(warped.mask, expected >= 0)


@in_2d_and_3d
def test_a_deformation_across_several_tiles_agrees_with_simpleitk(ndim):
    moving = noise_on(oblique_grid(ndim, shape=(60, 40, 30)))
    onto = oblique_grid(ndim, 1).resized((530, 520) if ndim == 2 else (85, 9, 83))
    transform = sheared(ndim) @ field_of(ripple, oblique_grid(ndim, 1).padded(1))

    warped = resample(moving, transform, onto=onto, fill=0)

    assert_allclose(warped.data, by_simpleitk(moving, transform, onto), atol=5e-3)


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (1, 1), (1, 9, 8), (9, 1, 8), (9, 1, 1)])
def test_a_target_one_pixel_thick_agrees_with_simpleitk(shape):
    ndim = len(shape)
    moving, onto = noise_on(oblique_grid(ndim)), oblique_grid(ndim, 1, shape)

    warped = resample(moving, sheared(ndim), onto=onto)

    assert_allclose(warped.data, by_simpleitk(moving, sheared(ndim), onto), atol=2e-3)


@pytest.mark.parametrize(("ndim", "channels"), [(2, 3), (2, 4), (3, 2)])
def test_channels_agree_with_simpleitk(ndim, channels):
    moving, onto = noise_on(oblique_grid(ndim), [channels]), oblique_grid(ndim, 1)

    warped = resample(moving, sheared(ndim), onto=onto, fill=0)

    assert warped.is_rgb == moving.is_rgb
    assert_allclose(warped.data, by_simpleitk(moving, sheared(ndim), onto), atol=2e-3)


@in_2d_and_3d
def test_a_label_map_gains_no_values(ndim):
    grid, onto = oblique_grid(ndim), oblique_grid(ndim, 1)
    values = [0, 7, 2**24 + 1, 2**31 + 3]
    labels = np.random.default_rng(0).choice(np.array(values, np.uint32), grid.shape)
    moving = Image(labels, grid, is_label=True)

    warped = resample(moving, sheared(ndim), onto=onto)

    assert warped.is_label
    assert np.unique(warped.data).tolist() == values
    assert_array_equal(warped.data, by_simpleitk(moving, sheared(ndim), onto))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">u2", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_the_data_type_is_kept_and_whole_numbers_are_rounded(dtype):
    moving = Image(np.array([[0, 10, 127]] * 2, dtype))

    warped = resample(moving, Affine.translation((0.375, 0)), onto=moving.grid)

    assert warped.dtype == np.dtype(dtype).newbyteorder("=")
    expected = [3.75, 53.875, 127] if "f" in dtype else [4, 54, 127]
    assert_allclose(warped.data, [expected] * 2, rtol=1e-6)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.int16, np.uint32, np.float32])
def test_a_shift_by_whole_pixels_changes_values_by_rounding_only(dtype):
    high = 1 if dtype in (bool, np.float32) else np.iinfo(dtype).max
    data = np.random.default_rng(0).uniform(0, high, (300, 500)).round().astype(dtype)
    moving = Image(data, spacing=0.37)

    warped = resample(moving, Affine.translation((3 * 0.37, 0)), onto=moving.grid)

    assert_allclose(warped.data[:, :-3], data[:, 3:], atol=1e-4 * high)


def test_a_hole_of_nan_does_not_spread_far():
    moving = noise_on(Grid.upright((20, 20)))
    moving.data[10, 10] = np.nan

    warped = resample(moving, Affine.translation((0.5, 0.5)), onto=moving.grid)

    assert np.argwhere(np.isnan(warped.data)).tolist() == [[9, 9], [9, 10], [10, 9], [10, 10]]


def test_coordinates_far_from_the_origin_keep_their_precision():
    near, far = (Grid.upright((20, 20), 0.25, origin, "um") for origin in (0, 80_000))
    here, there = (
        resample(noise_on(grid), field_of(lambda x: 0 * x + 0.11, grid), onto=grid)
        for grid in (near, far)
    )

    assert_allclose(there.data, here.data, atol=2e-3)


def test_bright_field_is_padded_with_white():
    slide = Image(np.full((10, 10, 3), (230, 190, 220), np.uint8))

    warped = resample(slide, Affine.translation((500, 0)), onto=slide.grid)

    assert (warped.data == 255).all()
    assert not warped.mask.any()


def test_a_tensor_gives_a_tensor():
    moving, onto = noise_on(oblique_grid(2)), oblique_grid(2, 1)
    tensor = torch.tensor(moving.data, requires_grad=True)

    warped = resample(moving.replace(data=tensor), sheared(2), onto=onto)

    assert isinstance(warped.data, torch.Tensor)
    assert_array_equal(warped.data, resample(moving, sheared(2), onto=onto).data)


def test_only_the_needed_part_of_a_lazy_image_is_read():
    class Slide:
        shape, dtype, pixels_read = (100_000, 100_000), np.dtype(np.float32), 0

        def __getitem__(self, box):
            rows, columns = (np.arange(size)[part] for size, part in zip(self.shape, box))
            self.pixels_read += len(rows) * len(columns)
            return np.subtract.outer(rows, 2 * columns).astype(self.dtype)

    slide, shift = Slide(), Affine.translation((40_000.25, 80_000))

    warped = resample(Image(slide), shift, onto=Grid.upright((8, 9)), fill=0)

    assert_allclose(warped.data, np.subtract.outer(range(8), range(0, 18, 2)) - 0.5, atol=1e-4)
    assert slide.pixels_read < 200


@pytest.mark.parametrize(
    ("transform", "fill", "cause"),
    [
        (sheared(3), None, "2D image cannot go through a 3D"),
        (sheared(2).with_units("mm", "um"), None, "in mm but the transform leads to um"),
        (sheared(2).with_units("um", "mm"), None, "in mm but the transform starts from um"),
        (sheared(2), -1, "cannot hold"),
        (sheared(2), np.nan, "cannot hold"),
    ],
)
def test_what_would_give_a_wrong_picture_is_refused(transform, fill, cause):
    moving = noise_on(oblique_grid(2), dtype=np.uint8)

    with pytest.raises(InputError, match=cause):
        resample(moving, transform, onto=moving.grid, fill=fill)
