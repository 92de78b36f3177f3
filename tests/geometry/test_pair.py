import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_reg.errors import InputError
from napari_reg.geometry import Image, Pair
from napari_reg.transforms import Affine


def blank(shape=(10, 20), **geometry):
    return Image(np.zeros(shape), **geometry)


def test_images_in_one_unit_share_their_world():
    pair = Pair(blank(spacing=0.5), blank((30, 30), spacing=2.0))

    assert pair.is_calibrated
    assert_allclose(pair.header_matrix, np.eye(3))


def test_the_headers_convert_between_units():
    pair = Pair(blank(spacing=0.5, unit="mm"), blank(spacing=2.0, unit="um"))

    assert pair.is_calibrated
    assert_allclose(Affine(pair.header_matrix)([[1.0, 2.0]]), [[1000.0, 2000.0]])


@pytest.mark.parametrize(("fixed_spacing", "moving_spacing"), [(0.25, None), (None, 4.0)])
def test_with_one_side_uncalibrated_centres_meet_pixel_for_pixel(fixed_spacing, moving_spacing):
    fixed, moving = blank(spacing=fixed_spacing), blank((30, 50), spacing=moving_spacing)
    pair = Pair(fixed, moving)

    world = Affine(pair.header_matrix)(fixed.grid.index_to_world([[0, 0], [3, 7]]))

    assert not pair.is_calibrated
    assert_allclose(moving.grid.world_to_index(world), [[10, 15], [13, 22]])


def test_a_picture_and_a_volume_are_no_pair():
    with pytest.raises(InputError, match="2D but the moving one 3D"):
        Pair(blank(), blank((5, 6, 7)))
