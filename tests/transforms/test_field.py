import numpy as np
import pytest
from geometry.examples import field_of, in_2d_and_3d, oblique_grid, ripple, scattered, sheared
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from napari_reg.errors import InputError
from napari_reg.geometry import Grid
from napari_reg.transforms import DisplacementField, VelocityField


@in_2d_and_3d
def test_a_field_sampled_from_an_affine_is_that_affine(ndim):
    affine, points = sheared(ndim), scattered(ndim, reach=3)

    field = field_of(lambda x: affine(x) - x, oblique_grid(ndim))

    assert_allclose(field(points), affine(points), atol=1e-5)
    assert_allclose(field.jacobian(points), affine.jacobian(points), atol=1e-5)
    assert_allclose(field.inverse()(points), affine.inverse()(points), atol=1e-5)


def test_the_jacobian_of_a_bilinear_field_and_of_its_inverse():
    grid = Grid.upright((21, 31), spacing=0.5, origin=(-7, -5))
    field = field_of(lambda p: p.prod(axis=-1, keepdims=True) * [0.02, -0.03], grid)
    points = scattered(2, reach=4)

    expected = np.array([[[1 + 0.02 * y, 0.02 * x], [-0.03 * y, 1 - 0.03 * x]] for x, y in points])
    assert_allclose(field.jacobian(points), expected, atol=1e-5)
    assert_allclose(field.inverse().jacobian(field(points)), np.linalg.inv(expected), atol=1e-5)


def test_beyond_its_grid_a_field_keeps_the_vector_at_its_edge():
    field = field_of(lambda points: points / 2, Grid.upright((5, 5)))

    assert_allclose(field([[100, 2]]), [[102, 3]])


@in_2d_and_3d
def test_a_linear_flow_is_the_matrix_exponential(ndim):
    rate, points = sheared(ndim).matrix[:-1, :-1] - np.eye(ndim), scattered(ndim, reach=3)

    flow = field_of(lambda x: x @ rate.T, oblique_grid(ndim), VelocityField)

    assert_allclose(flow(points), points @ expm(rate).T, atol=0.01)
    assert_allclose(flow.jacobian(points), [expm(rate)] * len(points), atol=0.003)


@in_2d_and_3d
def test_a_curved_flow_agrees_with_an_ode_solver(ndim):
    points = scattered(ndim, 5, reach=3)

    flow = field_of(lambda x: 3 * ripple(x), oblique_grid(ndim), VelocityField)

    ends = [solve_ivp(lambda _, x: 3 * ripple(x), (0, 1), x, rtol=1e-8).y[:, -1] for x in points]
    assert_allclose(flow(points), ends, atol=0.06)


def test_vectors_that_fold_as_a_displacement_do_not_as_a_flow():
    grid = Grid.upright((40, 40))
    folding, flowing = (
        field_of(lambda x: [8, 0] * np.sin(x / 4), grid, kind).jacobian(grid.points())
        for kind in (DisplacementField, VelocityField)
    )

    assert np.linalg.det(folding).min() < -0.5
    assert np.linalg.det(flowing).min() > 0


def test_vectors_on_the_last_axis_are_refused():
    with pytest.raises(InputError, match=r"give the shape \(2, 5, 6\)"):
        DisplacementField(Grid.upright((5, 6)), np.zeros((5, 6, 2)))
