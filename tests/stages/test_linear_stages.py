import numpy as np
import pytest
from geometry.examples import in_2d_and_3d
from stages.scenes import error, inverted, nudge, outcome, pair_under, wave

import napari_reg as nr
from napari_reg.optimisation.sweep import rotations
from napari_reg.stages import BlockMatch, LandmarkFit, Linear, Search

MIRROR = nr.Affine(np.diag([-1.0, 1, 1]))


@in_2d_and_3d
@pytest.mark.parametrize("measure", ["ncc", "structure", "mse", "mi", "ngf", "mind"])
def test_every_measure_recovers_a_rigid_motion(ndim, measure):
    truth = nudge(ndim)
    fixed, moving = pair_under(truth) if measure == "mse" else pair_under(truth, inverted)
    stage = Linear(model="rigid", measure=measure, levels=3 if ndim == 2 else 2, megapixels=0.03)
    found = outcome(stage, fixed, moving).transform
    assert error(found, truth) < (0.6 if measure == "mse" else 0.25)
    np.testing.assert_allclose(np.linalg.svd(found.matrix[:-1, :-1]).S, 1, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "linear"),
    [
        ("translation", np.eye(2)),
        ("similarity", 1.04 * nudge(2).matrix[:2, :2]),
        ("affine", [[1.04, 0.03], [-0.01, 0.97]]),
    ],
)
def test_each_model_finds_its_own_kind_of_motion(model, linear):
    truth = nr.Affine(np.block([[np.array(linear), np.array([[2.0], [-1.0]])], [0, 0, 1]]))
    found = outcome(Linear(model=model), *pair_under(truth, inverted)).transform
    assert error(found, truth) < 0.05


@pytest.mark.parametrize("stage", [Linear(), BlockMatch(), Search()], ids=lambda s: s.method)
def test_stages_continue_from_a_deformation(stage):
    start = nr.Affine.similarity(20) @ wave(2, 5)
    truth = start @ nudge(2)
    assert error(outcome(stage, *pair_under(truth), start).transform, truth) < 0.3


@pytest.mark.parametrize("seed", range(6))
def test_search_finds_any_turn_mirror_and_shift(seed):
    rng = np.random.default_rng(seed)
    truth = nr.Affine.similarity(rng.uniform(0, 360), rng.uniform(0.92, 1.08), rng.normal(0, 8, 2))
    truth = truth @ MIRROR if seed % 2 else truth
    found = outcome(Search(), *pair_under(truth, inverted, seed))
    assert error(found.transform, truth) < 0.3
    assert found.evidence.stands_out
    assert error(found.evidence.runner_up, truth) > 3


def test_search_finds_any_turn_of_a_volume():
    truth = nr.Affine.similarity((70, -100, 40), shift=(2, -3, 1))
    found = outcome(Search(model="rigid", mirror=False), *pair_under(truth, inverted))
    assert error(found.transform, truth) < 0.3


@pytest.mark.parametrize("scale", [0.4, 2.5])
def test_search_finds_an_unknown_pixel_size(scale):
    fixed, moving = pair_under(nr.Affine.similarity(130))
    grid = moving.grid.resized(np.round(np.multiply(moving.grid.shape, scale)))
    bare = nr.Image(nr.resample(moving, nr.Affine.identity(2), onto=grid).data)
    truth = nr.Affine(bare.grid.affine @ grid.inverse_affine) @ nr.Affine.similarity(130)
    assert error(nr.register(fixed, bare, [Search()]).transform, truth) < 0.5


def test_search_keeps_a_wrong_hint_but_says_that_it_knows_better():
    truth = nr.Affine.similarity(100)
    found = outcome(Search(), *pair_under(truth), hinted=True)
    assert error(found.transform, nr.Affine.identity(2)) < 15
    assert found.evidence.margin < 1
    assert error(found.evidence.runner_up, truth) < 0.3


def test_rotations_leave_no_gap():
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_matrix(rotations(3, 20))
    for probe in Rotation.random(50, random_state=0):
        assert np.degrees((turns * probe.inv()).magnitude().min()) < 20


@in_2d_and_3d
def test_blocks_find_a_far_pose_though_a_third_of_the_image_moved_elsewhere(ndim):
    truth = nr.Affine.similarity(8 if ndim == 2 else (5, -4, 4), shift=(7, -5, 4)[:ndim])
    fixed, moving = pair_under(truth, inverted)
    torn, third = fixed.data.copy(), len(fixed.data) // 3
    torn[:third] = np.roll(torn[:third], 6, axis=1)
    found = outcome(BlockMatch(), fixed.replace(data=torn), moving)
    assert error(found.transform, truth) < 0.3
    rows = fixed.grid.world_to_index(found.evidence.matches.having("fit").fixed)[:, 0]
    assert len(rows) > 50
    assert (rows > third - 3).mean() > 0.95


@pytest.mark.parametrize("stage", [Linear, BlockMatch])
def test_landmarks_hold_a_linear_stage_back(stage):
    fixed, moving = pair_under(nr.Affine.translation((4, 0)))
    points = np.array([[-30.0, 0], [30, 10], [0, -30]])
    found = outcome(stage(slack=1), fixed, moving, landmarks=nr.Landmarks(points, points))
    assert 0.1 < np.linalg.norm(found.transform(points) - points, axis=1).mean() < 1.7


def test_a_rigid_landmark_fit_keeps_the_scale_between_units():
    fixed, moving = pair_under(nudge(2))
    microns = nr.Affine(np.diag([1000.0, 1000, 1]))
    moving = moving.replace(
        grid=nr.Grid(moving.grid.shape, microns.matrix @ moving.grid.affine, "um")
    )
    points = np.array([[-30.0, 0], [30, 10], [0, -30]])
    pairs = nr.Landmarks(points, (microns @ nudge(2))(points))
    result = nr.register(fixed, moving, [LandmarkFit(model="rigid")], landmarks=pairs)
    assert error(result.transform, microns @ nudge(2)) < 1e-6
