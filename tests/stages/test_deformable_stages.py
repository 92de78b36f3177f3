import numpy as np
import pytest
import torch
from geometry.examples import in_2d_and_3d
from stages.scenes import error, inverted, nudge, outcome, pair_under, texture, wave

import napari_reg as nr
from napari_reg.optimisation.flow import projected
from napari_reg.optimisation.warp import Warp
from napari_reg.quality import non_diffeomorphic_volume
from napari_reg.stages import Deformable, DisplacementSearch


@in_2d_and_3d
def test_a_wave_is_recovered_after_any_start_without_folds(ndim):
    truth = nudge(ndim) @ wave(ndim, 4 if ndim == 2 else 2)
    fixed, moving = pair_under(truth, inverted)
    found = outcome(Deformable(), fixed, moving, nudge(ndim)).transform
    assert error(found, truth) < 0.3 < error(nudge(ndim), truth) / 5
    assert non_diffeomorphic_volume(found, fixed.grid) == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"measure": "mi", "cell": 4},
        {"measure": "ngf", "cell": 4},
        {"measure": "mind", "cell": 4},
        {"measure": "structure"},
        {"measure": "mse", "synthesise": True, "cell": 4},
        {"measure": "demons", "synthesise": True, "cell": 4},
        {"regulariser": "bending"},
        {"regulariser": "total-variation"},
        {"project_gradients": True},
        {"inverse_consistent": True},
    ],
    ids=str,
)
def test_every_setting_recovers_a_wave_across_contrasts(settings):
    truth = wave(2, 3)
    found = outcome(Deformable(**settings), *pair_under(truth, inverted)).transform
    assert error(found, truth) < error(nr.Affine.identity(2), truth) / 4


def test_unrelated_images_and_no_smoothing_still_do_not_fold():
    fixed, moving = texture(2, 1), texture(2, 2)
    stage = Deformable(smoothness=0, step_smoothness=0, step_size=2, steps=(30, 30))
    assert non_diffeomorphic_volume(outcome(stage, fixed, moving).transform, fixed.grid) == 0


@in_2d_and_3d
def test_unfolding_leaves_distant_places_alone(ndim):
    grid = nr.Grid.upright((40,) * ndim)
    shift = torch.rand(ndim, *grid.shape, generator=torch.Generator().manual_seed(0)) / 10
    shift[(0, *[8] * ndim)] = 5
    assert non_diffeomorphic_volume(Warp(grid, shift).transform(), grid) > 0
    mended = Warp(grid, shift).unfolded()
    assert non_diffeomorphic_volume(mended.transform(), grid) == 0
    assert torch.equal(mended.shift[:, 25:], shift[:, 25:])


def test_inverse_consistency_makes_the_two_directions_agree():
    fixed = texture(2, 1)
    other = texture(2, 2).data  # so that the images leave room to disagree
    moving = fixed.replace(data=nr.resample(fixed, wave(2, 3), onto=fixed.grid).data + other)

    def round_trip(stage):
        there, back = outcome(stage, fixed, moving), outcome(stage, moving, fixed)
        return error(back.transform @ there.transform, nr.Affine.identity(2))

    assert round_trip(Deformable(inverse_consistent=True)) < round_trip(Deformable()) / 3


@in_2d_and_3d
def test_a_landmark_pulls_where_the_images_say_nothing(ndim):
    fixed, moving = pair_under(nr.Affine.identity(ndim))
    mask = np.linalg.norm(fixed.grid.points(), axis=-1) > (30 if ndim == 2 else 12)
    pull = nr.Landmarks(np.zeros((1, ndim)), np.full((1, ndim), 2.0))
    found = outcome(Deformable(), fixed.replace(mask=mask), moving, landmarks=pull).transform
    np.testing.assert_allclose(found(pull.fixed), pull.moving, atol=0.5)
    far = fixed.grid.corners * 0.7
    np.testing.assert_allclose(found(far), far, atol=0.5)


def test_an_optional_deformation_is_kept_only_where_it_is_needed():
    stage = Deformable(only_if_needed=True, cell=4)
    straight = outcome(stage, *pair_under(nr.Affine.identity(2))).transform
    assert isinstance(straight, nr.Affine)
    assert error(outcome(stage, *pair_under(wave(2, 4))).transform, wave(2, 4)) < 0.5


def test_a_deformation_that_finds_nothing_to_move_is_dropped():
    found = outcome(Deformable(cell=8), *pair_under(nudge(2)), nudge(2)).transform
    assert isinstance(found, nr.Affine)


def test_a_missing_half_does_not_drag_the_rest():
    truth = wave(2, 3)
    fixed, moving = pair_under(truth)
    data = fixed.data.copy()
    data[:75] = 0
    found = outcome(Deformable(cell=4), fixed.replace(data=data), moving).transform
    points = fixed.grid.points()[85:140:5, 10:160:5]
    assert np.linalg.norm(found(points) - truth(points), axis=-1).mean() < 0.4


@in_2d_and_3d
def test_the_displacement_search_reaches_further_than_climbing(ndim):
    truth = nr.Affine.translation((9, -7) if ndim == 2 else (4, -3, 3)) @ wave(ndim, 1.5)
    fixed, moving = pair_under(truth, inverted)
    climb = Deformable(steps=(12,), step_size=0.3)
    start = outcome(DisplacementSearch(reach=14), fixed, moving).transform
    assert error(outcome(climb, fixed, moving, start).transform, truth) < 0.4
    assert error(outcome(climb, fixed, moving).transform, truth) > 3


def test_projection_removes_a_conflict_and_nothing_else():
    right, back_and_up, up = torch.tensor([[1.0, 0], [-1, 1], [1, 1]])
    first, second = projected(right, back_and_up)
    assert (first.tolist(), second.tolist()) == ([0.5, 0.5], [0, 1])
    assert all(map(torch.equal, projected(right, up), (right, up)))
