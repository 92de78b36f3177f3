import numpy as np
import pytest
from geometry.examples import oblique_grid
from numpy.testing import assert_allclose

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Grid, Landmarks

POINTS = np.arange(8.0).reshape(4, 2)


@pytest.fixture
def mixed():
    moving = POINTS + 10
    moving[3] = np.nan
    return Landmarks(POINTS, moving, list("abcd"), ["fit", "check", "off", "fit"])


def test_pairs_are_numbered_and_only_check_by_default():
    landmarks = Landmarks(POINTS, POINTS)

    assert landmarks.ids == ("1", "2", "3", "4")
    assert landmarks.roles == ("check",) * 4


def test_half_placed_pairs_are_never_used(mixed):
    assert mixed.complete.tolist() == [True, True, True, False]
    assert mixed.having("fit").ids == ("a",)
    assert mixed.having("fit", "check").ids == ("a", "b")


def test_pairs_switched_off_stay_off(mixed):
    assert mixed.as_role("fit").roles == ("fit", "fit", "off", "fit")


def test_a_subset_keeps_each_pair_together(mixed):
    picked = mixed.subset([2, 0])

    assert (picked.ids, picked.roles) == (("c", "a"), ("off", "fit"))
    assert_allclose(picked.moving, POINTS[[2, 0]] + 10)


def test_having_no_pairs_is_an_ordinary_state(mixed):
    for none in (mixed.subset([]), Landmarks.empty(2).having("fit").as_role("check")):
        assert not none
        assert none.fixed.shape == (0, 2)


def test_each_side_is_converted_to_its_own_image():
    landmarks = Landmarks([[4, 1]], [[2000, 500]], fixed_unit="px", moving_unit="um")
    fixed = Grid.upright((9, 9), spacing=(0.5, 2.0), origin=(10, 20), unit="um")

    placed = landmarks.on_grids(fixed, Grid.upright((9, 9), unit="mm"))

    assert (placed.fixed_unit, placed.moving_unit) == ("um", "mm")
    assert_allclose(placed.fixed, [[12, 22]])
    assert_allclose(placed.moving, [[2, 0.5]])


def test_voxels_of_a_medical_volume_are_in_array_order():
    grid = oblique_grid(3)

    placed = Landmarks([[1, 2, 3]], [[1, 2, 3]], fixed_unit="px").on_grids(grid, grid)

    assert_allclose(placed.fixed, [grid.points()[1, 2, 3]])
    assert_allclose(placed.moving, [[1, 2, 3]])


@pytest.mark.parametrize(
    ("grid", "cause"), [(Grid.upright((9, 9)), "no pixel size"), (oblique_grid(3), "2D but")]
)
def test_landmarks_that_cannot_belong_to_the_images_are_refused(grid, cause):
    with pytest.raises(LandmarkError, match=cause):
        Landmarks(POINTS, POINTS, fixed_unit="um").on_grids(grid, grid)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"moving": POINTS[:3]}, "shape"),
        ({"fixed": POINTS.T, "moving": POINTS.T}, "shape"),
        ({"ids": list("abca")}, "ids"),
        ({"ids": list("abc")}, "ids"),
        ({"roles": "train"}, "role"),
    ],
)
def test_malformed_landmarks_are_refused(changes, cause):
    with pytest.raises(LandmarkError, match=cause):
        Landmarks(**{"fixed": POINTS, "moving": POINTS} | changes)
