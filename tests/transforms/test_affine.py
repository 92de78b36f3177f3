import numpy as np
import pytest
from geometry.examples import in_2d_and_3d, scattered, sheared
from numpy.testing import assert_allclose

from napari_reg.errors import InputError
from napari_reg.transforms import Affine


def test_a_similarity_turns_x_towards_y_about_its_centre_and_then_shifts():
    transform = Affine.similarity(90, scale=2, shift=(100, 0), centre=(1, 1))

    assert_allclose(transform([[1, 1], [2, 1]]), [[101, 1], [101, 3]])


def test_a_rotation_vector_is_right_handed():
    assert_allclose(Affine.similarity((90, 0, 0))([0, 1, 0]), [0, 0, 1], atol=1e-12)


def test_a_translation_adds_its_shift():
    assert_allclose(Affine.translation((1, -2, 3))([10, 10, 10]), [11, 8, 13])


@in_2d_and_3d
def test_the_jacobian_is_the_linear_part_everywhere(ndim):
    transform = sheared(ndim)

    assert_allclose(transform.jacobian(scattered(ndim, 3)), [transform.matrix[:-1, :-1]] * 3)


@pytest.mark.parametrize(
    "matrix",
    [np.eye(2), np.eye(4)[:3], np.diag([1, 0, 1]), np.diag([1, np.nan, 1]), np.tri(3)],
    ids=["1D", "no last row", "singular", "not a number", "perspective"],
)
def test_a_matrix_that_is_no_affine_is_refused(matrix):
    with pytest.raises(InputError, match="not an affine"):
        Affine(matrix)
