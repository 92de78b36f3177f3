import numpy as np
import pytest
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
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from napari_reg.geometry import Grid
from napari_reg.quality import folded_share, jacobian_map, non_diffeomorphic_volume
from napari_reg.transforms import Affine, DisplacementField


def mirror(ndim):
    return Affine(np.diag([-1, *[1] * ndim]))


def moved_along_first_axis(grid, steps):
    """The field that moves each pixel by `steps` pixels along the first array axis."""
    return DisplacementField(grid, np.multiply.outer(grid.affine[:-1, 0], steps))


def pleat(grid):
    """One layer of cells turned inside out: it keeps its size, and those after it follow."""
    return moved_along_first_axis(grid, -2.0 * (np.indices(grid.shape)[0] > 4))


@quick
@given(ndims, seeds, st.booleans())
def test_an_affine_changes_size_by_its_determinant_even_if_mirrored(ndim, seed, mirrored):
    affine, grid = sheared(ndim, seed), oblique_grid(ndim, seed)

    found = jacobian_map(mirror(ndim) @ affine if mirrored else affine, grid)

    assert_allclose(found.data, np.linalg.det(affine.matrix), rtol=1e-4)
    assert_allclose(found.grid.corners, grid.corners, atol=1e-9)


@in_2d_and_3d
def test_a_quadratic_stretch_has_its_closed_form(ndim):
    grid = oblique_grid(ndim)
    field = field_of(lambda x: 0.01 * x**2, grid)

    found = jacobian_map(field, grid)

    expected = (1 + 0.02 * found.grid.points()).prod(axis=-1)
    inner = (slice(1, -1),) * ndim
    assert_allclose(found.data[inner], expected[inner], atol=1e-4)


@pytest.mark.parametrize(("moving_unit", "ratio"), [("um", 4.0), ("px", 4e6)])
def test_a_change_of_unit_is_no_change_of_size(moving_unit, ratio):
    transform = Affine(np.diag([2000, 2000, 1])).with_units("mm", moving_unit)

    assert_allclose(jacobian_map(transform, oblique_grid(2)).data, ratio, rtol=1e-4)


def test_the_map_of_a_whole_slide_stays_small():
    slide = Grid.upright((80_000, 100_000))

    found = jacobian_map(field_of(np.zeros_like, Grid.upright((4, 4))), slide)

    assert found.grid.size < 1_100_000
    assert_allclose(found.data, 1, atol=1e-3)


@quick
@given(ndims, seeds, st.booleans())
def test_a_smooth_map_does_not_fold_even_if_mirrored(ndim, seed, mirrored):
    grid = oblique_grid(ndim, seed)
    transform = (mirror(ndim) if mirrored else sheared(ndim, seed)) @ field_of(ripple, grid)

    assert folded_share(transform, grid) == 0
    assert non_diffeomorphic_volume(transform, grid) == 0
    assert jacobian_map(transform, grid).data.min() > 0


@in_2d_and_3d
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_pleat_folds_one_layer_of_cells(ndim, mirrored):
    grid = oblique_grid(ndim, shape=(101, 6, 5))
    transform = mirror(ndim) @ pleat(grid) if mirrored else pleat(grid)

    assert folded_share(transform, grid) == pytest.approx(1 / 100)
    # The pleat also shortens the whole by two cells.
    assert non_diffeomorphic_volume(transform, grid) == pytest.approx(1 / 98, rel=1e-3)


def test_a_fold_is_negative_in_the_map():
    grid = Grid.upright((40, 40))

    found = jacobian_map(field_of(lambda x: [8, 0] * np.sin(x / 4), grid), grid)

    expected = 1 + 2 * np.cos(grid.points()[..., 0] / 4)
    assert_allclose(found.data[:, 1:-1], expected[:, 1:-1], atol=0.03)


@in_2d_and_3d
def test_a_checkerboard_of_folds_is_seen_though_central_differences_miss_it(ndim):
    grid = oblique_grid(ndim, shape=(9, 9, 9))
    field = moved_along_first_axis(grid, 0.75 * (-1.0) ** np.indices(grid.shape).sum(axis=0))

    assert_allclose(jacobian_map(field, grid).data[1:-1], 1, atol=1e-4)
    assert folded_share(field, grid) == 1
    # Half of the corners have a determinant of -0.5. A cell is 2 triangles, or 6 such
    # tetrahedra, and there are two ways to cut it.
    expected = {2: 2 * 0.5 / 4, 3: 4 * 0.5 / 12}[ndim]
    assert non_diffeomorphic_volume(field, grid) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_only_folds_inside_the_mask_count(dtype):
    grid = oblique_grid(3, shape=(101, 6, 5))
    near = np.indices(grid.shape)[0] < 10

    inside, outside = (
        non_diffeomorphic_volume(pleat(grid), grid, mask.astype(dtype)) for mask in (near, ~near)
    )

    assert inside == pytest.approx(0.1, rel=0.03)
    assert outside == 0
