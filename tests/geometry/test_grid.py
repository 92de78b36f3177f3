import numpy as np
import pytest
import torch
from geometry.examples import in_2d_and_3d, matrix_of, ndims, oblique_grid, quick, scattered, seeds
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from napari_reg.errors import InputError
from napari_reg.geometry import Grid

shapes = st.tuples(*[st.integers(1, 300)] * 3)


def test_an_upright_grid_has_x_along_the_columns():
    grid = Grid.upright((9, 12), spacing=(0.5, 2.0), origin=(-3.0, 10.0), unit="um")

    assert_allclose(grid.index_to_world([[5, 8]]), [[1.0, 20.0]])
    assert_allclose(grid.points()[5, 8], [1.0, 20.0])
    assert_allclose(grid.spacing, [2.0, 0.5])
    assert_allclose(grid.extent, [18.0, 6.0])
    assert_allclose(grid.centre, [-0.25, 18.0])
    assert_allclose(grid.corners[[0, -1]], [[-3.25, 9.0], [2.75, 27.0]])


def test_an_upright_volume_is_stored_z_y_x():
    grid = Grid.upright((4, 5, 6), spacing=(1, 10, 100))

    assert_allclose(grid.index_to_world([1, 2, 3]), [3, 20, 100])


@quick
@given(ndims, seeds)
def test_world_to_index_undoes_index_to_world(ndim, seed):
    grid, index = oblique_grid(ndim, seed), scattered(ndim, seed=seed)

    assert_allclose(grid.world_to_index(grid.index_to_world(index)), index, atol=1e-9)
    assert_allclose(grid.spacing, [0.8, 1.3, 1.7][:ndim])


def test_a_tensor_of_whole_indices_gives_a_tensor_of_fractions():
    world = Grid.upright((4, 4), spacing=0.5).index_to_world(torch.tensor([[1, 3]]))

    torch.testing.assert_close(world, torch.tensor([[1.5, 0.5]]))


@in_2d_and_3d
def test_a_grid_contains_its_pixels_out_to_their_edges(ndim):
    grid = oblique_grid(ndim)
    outwards = grid.corners - grid.centre

    assert grid.contains(grid.centre + 0.999 * outwards).all()
    assert not grid.contains(grid.centre + 1.001 * outwards).any()
    assert not grid.contains(np.full(ndim, np.nan))


@quick
@given(ndims, seeds, shapes)
def test_resizing_keeps_the_corners(ndim, seed, shape):
    grid = oblique_grid(ndim, seed)

    resized = grid.resized(shape[:ndim])

    assert (resized.shape, resized.unit, resized.frame) == (shape[:ndim], grid.unit, grid.frame)
    assert_allclose(resized.corners, grid.corners, atol=1e-9)


def test_a_sublattice_lies_where_a_slice_of_the_array_does():
    grid = oblique_grid(2)

    assert_allclose(grid.sublattice((4, 3), (2, 5), (3, 2)).points(), grid.points()[2:12:3, 5:10:2])
    assert_allclose(grid.padded((2, 1)).points()[2:-2, 1:-1], grid.points())


def test_coarsening_leaves_thick_slices_alone():
    grid = Grid.upright((10, 200, 100), spacing=(0.5, 0.5, 5.0))

    assert grid.coarsened(2.0).shape == (10, 50, 25)
    assert grid.coarsened(0.1).shape == grid.shape


@pytest.mark.parametrize(("budget", "spacing"), [(10**6, 0.5), (12_500, 2.0), (250, 10.0)])
def test_the_spacing_for_a_budget_of_pixels(budget, spacing):
    grid = Grid.upright((10, 200, 100), spacing=(0.5, 0.5, 5.0))

    assert grid.spacing_for(budget) == pytest.approx(spacing)
    assert grid.coarsened(spacing).size == min(budget, grid.size)


def test_grids_match_to_a_hundredth_of_a_pixel():
    grid = oblique_grid(3)

    assert grid.matches(grid.sublattice(grid.shape, 0.005))
    assert not grid.matches(grid.sublattice(grid.shape, 0.02))
    assert not grid.matches(grid.resized((5, 5, 5)))
    assert not grid.matches(grid.sublattice(grid.shape, np.subtract(grid.shape, 1), -1))


def test_a_grid_cannot_be_changed_through_its_affine():
    affine = np.eye(3)
    grid = Grid((4, 4), affine)

    affine[0, 2] = 9

    assert grid.affine[0, 2] == 0
    with pytest.raises(ValueError, match="read-only"):
        grid.affine[0, 2] = 9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (((5,), np.eye(2)), "2D or 3D"),
        (((5, 0), np.eye(3)), "2D or 3D"),
        (((5, 5), np.eye(4)), "3x3"),
        (((5, 5), matrix_of(np.diag([1, 0]))), "zero"),
        (((5, 5), matrix_of(np.eye(2), np.nan)), "not a number"),
        (((5, 5), np.eye(3), "inch"), "unit 'inch'"),
    ],
)
def test_an_impossible_grid_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Grid(*arguments)


def test_points_of_another_dimension_are_refused():
    with pytest.raises(InputError, match="one row per point"):
        oblique_grid(3).index_to_world(np.zeros((3, 10)))
