"""What all transforms promise, checked on each kind."""

import numpy as np
import pytest
import torch
from geometry.examples import field_of, oblique_grid, ripple, scattered, sheared
from numpy.testing import assert_allclose

from napari_reg.errors import InputError
from napari_reg.transforms import Affine, Inverse, ThinPlateSpline, VelocityField


def spline(ndim):
    knots = scattered(ndim, 12, reach=10, seed=1)
    return ThinPlateSpline(knots, sheared(ndim)(knots + ripple(knots)))


KINDS = {
    "affine": sheared,
    "mirror": lambda ndim: Affine(np.diag([-1, *[1] * ndim])) @ sheared(ndim),
    "spline": spline,
    "displacement": lambda ndim: field_of(ripple, oblique_grid(ndim)),
    "velocity": lambda ndim: field_of(ripple, oblique_grid(ndim), VelocityField),
    "chain": lambda ndim: sheared(ndim, 1) @ field_of(ripple, oblique_grid(ndim)) @ spline(ndim),
    "inverse": lambda ndim: Inverse(spline(ndim)),
}


@pytest.fixture(params=[(kind, ndim) for kind in KINDS for ndim in (2, 3)], ids=str, scope="module")
def transform(request):
    kind, ndim = request.param
    return KINDS[kind](ndim)


@pytest.fixture
def points(transform):
    return scattered(transform.ndim)


def test_the_inverse_brings_points_back(transform, points):
    # A flow is integrated on its grid, whereas the others are exact or solved.
    tolerance = 0.02 if isinstance(transform, VelocityField) else 1e-4

    assert_allclose(transform.inverse()(transform(points)), points, atol=tolerance)
    assert_allclose(transform(transform.inverse()(points)), points, atol=tolerance)
    assert_allclose(transform.inverse().inverse()(points), transform(points), atol=1e-4)


def test_the_jacobian_predicts_a_small_step(transform, points):
    step = 0.01 * np.array([0.3, -1.0, 0.6][: transform.ndim])

    moved = transform(points + step) - transform(points - step)

    assert_allclose(transform.jacobian(points) @ (2 * step), moved, atol=2e-4)


def test_composition_applies_the_right_hand_side_first(transform, points):
    other = sheared(transform.ndim, seed=5)

    assert_allclose((other @ transform)(points), other(transform(points)), atol=1e-9)
    assert_allclose((transform @ other)(points), transform(other(points)), atol=1e-9)


def test_tensors_stay_tensors_of_their_own_type(transform, points):
    found = transform(torch.tensor(points, dtype=torch.float32))

    assert found.dtype == torch.float32
    assert_allclose(found, transform(points), atol=1e-3)


@pytest.mark.parametrize("leading", [(), (0,), (1,), (2, 3)])
def test_points_may_have_any_leading_shape(transform, leading):
    points = np.ones((*leading, transform.ndim), int)

    assert transform(points).shape == points.shape
    assert transform.jacobian(points).shape == (*points.shape, transform.ndim)


def test_a_point_not_yet_placed_stays_so_and_harms_no_other(transform, points):
    expected = transform(points)
    points[0] = expected[0] = np.nan

    assert_allclose(transform(points), expected, equal_nan=True)


def test_mapping_a_grid_is_mapping_its_points(transform):
    grid = oblique_grid(transform.ndim, seed=2, shape=(6, 5, 4))

    found = transform.map_grid(grid, torch.empty(0, dtype=torch.float64))

    assert_allclose(found.movedim(0, -1), transform(grid.points()), atol=1e-9)


def test_a_fine_grid_comes_back_within_a_hundredth_of_a_pixel(transform):
    grid = oblique_grid(transform.ndim, seed=2, shape=(6, 5, 4))
    grid = grid.resized((150, 141) if grid.ndim == 2 else (30, 27, 24))
    points = grid.points().reshape(-1, grid.ndim)[::23]

    found = transform.inverse().map_grid(grid, torch.empty(0)).flatten(1).T[::23]

    assert_allclose(found, transform.inverse()(points), atol=0.01 * grid.spacing.min())


def test_the_inverse_swaps_the_units(transform):
    inverse = transform.with_units("um", "px").inverse()

    assert (inverse.fixed_unit, inverse.moving_unit) == ("px", "um")
    assert transform.fixed_unit is None


def test_points_of_another_dimension_are_refused(transform):
    with pytest.raises(InputError, match="one row per point"):
        transform(np.zeros((4, 5 - transform.ndim)))
