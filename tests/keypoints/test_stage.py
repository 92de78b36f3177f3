import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_reg as nr
from napari_reg.geometry import matrices
from napari_reg.keypoints import spread_landmarks
from napari_reg.stages import Keypoints


def steps(fixed, moving, start=None, *, hinted=False, landmarks=None, **settings):
    pair = nr.Pair(fixed, moving, landmarks, hinted=hinted)
    return list(Keypoints(**settings).run(pair, start or nr.Affine(pair.header_matrix)))


def error(transform, landmarks):
    return np.linalg.norm(transform(landmarks.fixed) - landmarks.moving, axis=1).mean()


def texture(shape, seed=0, sigma=2.0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(shape, np.float32), sigma)


@pytest.fixture(scope="module")
def found(core):
    return steps(core.fixed, core.moving)


def test_aligns_shg_with_bright_field_and_is_sure(core, found):
    assert error(found[-1].transform, core.landmarks) < 1.5
    assert found[-1].evidence.margin > 4
    assert error(found[-1].evidence.runner_up, core.landmarks) > 30


def test_inliers_are_true_matches_and_outliers_are_not(core, found):
    matches = found[-1].evidence.matches
    assert (matches.fixed_unit, matches.moving_unit) == ("um", "um")
    misses = np.linalg.norm(core.truth(matches.fixed) - matches.moving, axis=1)
    is_inlier = np.equal(matches.roles, "fit")
    assert is_inlier.sum() > 200
    assert np.median(misses[is_inlier]) < 3
    assert misses[~is_inlier].min() > 10


def test_a_few_matches_make_accurate_well_spread_landmarks(core, found):
    few = spread_landmarks(found[-1].evidence.matches, 6)
    assert few.ids == tuple("123456")
    assert set(few.roles) == {"fit"}
    assert error(core.truth, few) < 2.5
    assert np.sort(np.linalg.norm(few.fixed - few.fixed[:, None], axis=2))[:, 1].min() > 120


def test_progress_rises_to_its_total_in_small_steps(found):
    shares = [progress.step / progress.total for progress in found]
    assert shares[-1] == 1
    assert 0 <= np.diff(shares).min() <= np.diff(shares).max() < 0.25


def test_two_runs_agree_exactly(core, found):
    again = steps(core.fixed, core.moving)[-1]
    np.testing.assert_array_equal(again.transform.matrix, found[-1].transform.matrix)


@pytest.mark.parametrize(
    ("degrees", "mirrored", "scale"), [(131, True, 0.26), (250, False, 3.7), (10, True, 1.15)]
)
def test_finds_any_turn_mirror_and_scale(core, degrees, mirrored, scale):
    """The moving image's world is posed, and has lost its unit."""
    linear = nr.Affine.similarity(degrees, scale * 1.3).matrix[:2, :2] * [1 - 2 * mirrored, 1]
    pose = matrices.homogeneous(linear / 1.3**2, (40, -70))
    grid = replace(core.moving.grid, affine=pose @ core.moving.grid.affine, unit="px")
    fixed = nr.Image(core.fixed.data)
    transform = steps(fixed, core.moving.replace(grid=grid))[-1].transform
    back = matrices.apply(np.linalg.inv(pose), transform(core.landmarks.fixed / 1.3))
    assert np.linalg.norm(back - core.landmarks.moving, axis=1).mean() < 2


@pytest.mark.parametrize("small_side", ["fixed", "moving"])
def test_finds_a_small_view_in_a_large_one_of_inverted_contrast(small_side):
    whole = texture((400, 500))
    small, large = nr.Image(-whole[220:370, 60:200], spacing=1), nr.Image(whole, spacing=1)
    if small_side == "fixed":
        transform = steps(small, large)[-1].transform
    else:
        transform = steps(large, small)[-1].transform.inverse()
    np.testing.assert_allclose(transform([[20, 20], [120, 130]]), [[80, 240], [180, 350]], atol=1)


def test_corrects_a_start_that_is_not_affine(core):
    near = core.landmarks.moving + np.random.default_rng(0).normal((25, -15), 1, (15, 2))
    start = nr.ThinPlateSpline(core.landmarks.fixed, near)
    assert error(steps(core.fixed, core.moving, start)[-1].transform, core.landmarks) < 2.5


def test_improves_a_hint_that_is_near(core):
    hint = core.truth @ nr.Affine.similarity(6, shift=(20, 10), centre=core.fixed.grid.centre)
    outcome = steps(core.fixed, core.moving, hint, hinted=True)[-1]
    assert error(outcome.transform, core.landmarks) < 1.5


def test_questions_a_far_hint_but_keeps_it(core):
    hint = core.truth @ nr.Affine.similarity(120, centre=core.fixed.grid.centre)
    outcome = steps(core.fixed, core.moving, hint, hinted=True)[-1]
    np.testing.assert_allclose(outcome.transform.matrix, hint.matrix)
    assert outcome.evidence.margin < 1
    assert error(outcome.evidence.runner_up, core.landmarks) < 5


def test_does_not_overrule_fit_landmarks(core):
    hint = nr.Affine.translation((45, 0)) @ core.truth
    clicked = nr.Landmarks(core.landmarks.fixed, hint(core.landmarks.fixed), roles="fit")
    outcome = steps(core.fixed, core.moving, hint, hinted=True, landmarks=clicked)[-1]
    assert error(outcome.transform, clicked) < 1e-6
    assert outcome.evidence.margin < 1
    assert not outcome.evidence.matches.having("fit")


def test_a_rigid_fit_neither_scales_nor_mirrors_unless_allowed():
    whole = texture((200, 200))
    fixed, moving = nr.Image(whole), nr.Image(whole.T.copy())
    outcome = steps(fixed, moving, model="rigid")[-1]
    np.testing.assert_allclose(np.linalg.svdvals(outcome.transform.matrix[:2, :2]), 1)
    np.testing.assert_allclose(outcome.transform([30, 150]), [150, 30], atol=0.5)
    assert steps(fixed, moving, model="rigid", mirror=False)[-1].evidence.margin < 1


def one_dot(shape):
    pixels = np.zeros(shape)
    pixels[(5,) * len(shape)] = 1
    return pixels


@pytest.mark.parametrize(
    "pixels",
    [
        (texture((200, 200), 1), texture((220, 180), 2)),
        (texture((4, 4), 1), texture((5, 900), 2)),
        (one_dot((300, 300)), texture((100, 100))),
        (texture((4, 4, 5), 1), one_dot((30, 30, 30))),
    ],
    ids=["unrelated", "tiny", "one dot", "tiny volume"],
)
def test_keeps_the_start_where_nothing_matches(pixels):
    outcome = steps(*map(nr.Image, pixels), max_scale=1, mirror=False)[-1]
    np.testing.assert_array_equal(outcome.transform.matrix, np.eye(pixels[0].ndim + 1))
    assert outcome.evidence.margin < 1
    assert not spread_landmarks(outcome.evidence.matches)


def test_matches_stay_inside_the_mask():
    whole = texture((200, 300))
    mask = np.broadcast_to(np.arange(300) > 140, whole.shape)
    matches = steps(nr.Image(whole, mask=mask), nr.Image(whole), max_scale=1)[-1].evidence.matches
    assert matches.fixed[:, 0].min() > 138
    assert len(matches.having("fit")) > 100


def test_finds_a_turned_volume_of_another_contrast_and_voxel_size():
    volume = texture((50, 60, 44), sigma=1.8)
    fixed = nr.Image(volume, affine=np.diag([2, 2, 2, 1]))
    truth = nr.Affine.similarity((70, -95, 40), shift=(12, -5, 30))
    affine = truth.matrix @ np.diag([2, 2, 4, 1])
    moving = nr.Image(np.exp(-20 * volume[:, :, ::2]), affine=affine)
    outcome = steps(fixed, moving, mirror=False)[-1]
    corners = fixed.grid.corners
    assert np.abs(outcome.transform(corners) - truth(corners)).max() < 2
    assert outcome.evidence.margin > 4


def test_the_preset_aligns_real_turned_pairs(shared_data):
    folder = shared_data / "shg-bf-turned"
    for row in list(csv.DictReader((folder / "pairs.csv").read_text().splitlines()))[::4]:
        images = (nr.read_image(folder / row[side]) for side in ("fixed", "moving"))
        transform = nr.register(*images, "keypoints").transform
        assert error(transform, nr.read_landmarks(folder / row["landmarks"])) < 5
