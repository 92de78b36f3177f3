import numpy as np
import pytest
from geometry.examples import in_2d_and_3d
from scipy import ndimage
from stages.scenes import inverted, nudge, pair_under, texture

import napari_reg as nr
from napari_reg.quality import Evidence
from napari_reg.quality.rivals import with_rivals
from napari_reg.stages import BlockMatch, Deformable, Search


def judged(fixed, moving, transform, **options):
    return nr.register(fixed, moving, [], initial=transform, **options)


def torn(fixed, rows=slice(0, 60)):
    data = fixed.data.copy()
    data[rows] = np.roll(data[rows], 5, axis=1)
    return fixed.replace(data=data)


@in_2d_and_3d
def test_the_truth_is_ok_and_a_few_pixels_off_is_not(ndim):
    truth = nudge(ndim)
    fixed, moving = pair_under(truth, inverted)
    assert judged(fixed, moving, truth).status == "ok"
    off = judged(fixed, moving, truth @ nr.Affine.translation((0, 4, 0)[:ndim]))
    assert off.status == "doubtful"
    assert np.nanmedian(off.evidence.support.offsets) == pytest.approx(4, abs=0.2)
    assert "mm away from where they are" in off.reason


@pytest.mark.parametrize("preset", ["auto", "shg-bf", "histology", "brain", "keypoints"])
def test_unrelated_images_are_never_ok(preset):
    assert nr.register(texture(2, 1), texture(2, 2), preset).status != "ok"


@in_2d_and_3d
def test_a_search_that_finds_nothing_has_failed(ndim):
    result = nr.register(texture(ndim, 1), texture(ndim, 2), [BlockMatch()])
    assert result.status == "failed"
    assert "No position stands out" in result.reason


def test_a_deformation_cannot_vouch_for_itself():
    result = nr.register(texture(2, 1), texture(2, 2), [Deformable()])
    assert result.figures["agreeing"] > 0.6
    assert result.status == "doubtful"


def test_a_symmetric_picture_is_doubtful_though_it_matches():
    half = texture(2).data
    image = nr.Image(np.hstack([half[:, :80], half[:, 79::-1]]))
    result = nr.register(image, image, [Search()])
    assert result.figures["agreeing"] > 0.9
    assert result.status == "doubtful"
    assert "almost as well" in result.reason


def test_a_torn_part_is_mapped_and_gets_the_next_landmark():
    fixed, moving = pair_under(nr.Affine.identity(2))
    result = judged(torn(fixed), moving, nr.Affine.identity(2))
    assert result.status == "doubtful"
    shown = nr.resample(result.support(), nr.Affine.identity(2), onto=fixed.grid).data
    assert shown[10:35, 20:-20].mean() < -0.8
    assert shown[90:135, 20:-20].mean() > 0.8
    support = result.evidence.support
    first = support.next_landmark()
    second = support.next_landmark(nr.Landmarks([first], [first], roles=["fit"]))
    assert (fixed.grid.world_to_index([first, second])[:, 0] < 60).all()
    assert np.linalg.norm(first - second) > 25


def test_a_good_half_does_not_vouch_for_an_unrelated_one():
    fixed, moving = pair_under(nr.Affine.identity(2))
    data = fixed.data.copy()
    data[:85] = texture(2, 9).data[:85]
    assert judged(fixed.replace(data=data), moving, nr.Affine.identity(2)).status == "doubtful"


def test_check_landmarks_measure_and_can_lower_the_verdict_but_never_steer():
    truth = nudge(2)
    fixed, moving = pair_under(truth)
    points = np.array([[-40.0, 0], [40, 10], [0, -40]])
    plain = nr.register(fixed, moving)
    right, wrong = (
        nr.register(fixed, moving, landmarks=nr.Landmarks(points, target))
        for target in (truth(points), points)
    )
    assert (right.status, wrong.status) == ("ok", "doubtful")
    assert "further apart than before" in wrong.reason
    assert right.figures["tre"]["after"]["mean"] < 0.1 < 2 < right.figures["tre"]["before"]["mean"]
    np.testing.assert_array_equal(wrong.transform.matrix, plain.transform.matrix)


def test_check_landmarks_far_apart_are_doubtful_even_if_they_were_further_before():
    truth = nr.Affine.similarity(150)
    points = np.array([[-40.0, 0], [40, 10], [0, -40], [0, 300]])
    pairs = nr.Landmarks(points, truth(points) + 15)
    result = judged(*pair_under(truth), truth, landmarks=pairs)
    assert result.figures["tre"]["after"]["mean"] < result.figures["tre"]["before"]["mean"]
    assert result.status == "doubtful"
    assert "1 of 4 lie outside the images" in result.reason


def test_swapped_landmarks_are_reported_as_a_fold():
    fixed, moving = pair_under(nr.Affine.identity(2))
    points = np.array([[-60.0, -60], [60, -60], [60, 60], [-60, 60], [-15, 0], [15, 0]])
    pairs = nr.Landmarks(points, points[[0, 1, 2, 3, 5, 4]])
    result = nr.register(fixed, moving, "landmarks", landmarks=pairs)
    assert result.status == "doubtful"
    assert "folds" in result.reason


def test_a_scale_that_the_headers_deny_is_doubtful():
    truth = nr.Affine.similarity(0, 0.6)
    result = judged(*pair_under(truth), truth)
    assert result.status == "doubtful"
    assert "pixel sizes" in result.reason


@pytest.mark.parametrize(("turned", "stands_out"), [((), True), ((0, 1), False), ((1, 2), False)])
def test_a_scan_that_is_upside_down_loses_the_lead_that_a_narrow_search_gave(turned, stands_out):
    fixed = nr.Image(texture(3, shape=(40, 40, 40)).data, affine=np.diag([4, 4, 4, 1]))
    pair = nr.Pair(fixed, fixed.replace(data=np.flip(fixed.data, turned).copy()))
    field = nr.DisplacementField(fixed.grid, np.zeros((3, *fixed.grid.shape)))
    assert with_rivals(pair, field, Evidence(margin=5.0)).stands_out == stands_out


def test_a_scan_against_its_own_mirror_image_is_doubtful():
    half = texture(2, shape=(120, 120)).data
    head = half + half[::-1] + 0.8 * texture(2, 1, (120, 120)).data
    grid = nr.Grid(head.shape, np.eye(3), "mm", "ras")
    same, mirrored = (
        nr.register(nr.Image(head, grid), nr.Image(pixels.copy(), grid), "brain")
        for pixels in (head, head[::-1])
    )
    assert (same.status, mirrored.status) == ("ok", "doubtful")
    assert "mirror image fits better" in mirrored.reason


def test_a_pattern_that_repeats_is_doubtful_whichever_copy_is_found():
    noise = np.random.default_rng(0).normal(size=(65, 65))
    tiled = np.tile(ndimage.gaussian_filter(noise, 2, mode="wrap"), (4, 4))
    fixed, moving = (nr.Image(part, spacing=1) for part in (tiled[:200, :200], tiled[50:, 45:]))
    result = nr.register(fixed, moving)
    assert result.figures["agreeing"] > 0.9
    assert (result.status, result.reason[:16]) == ("doubtful", "Another position")


def test_plain_walls_that_match_are_doubtful_and_have_not_failed():
    walls = nr.Image(np.tile(texture(2).data[0], (150, 1)), spacing=1)
    result = nr.register(walls, walls, [Search()])
    assert result.figures["margin"] < 1.5
    assert result.figures["agreeing"] < 0.3
    assert result.status == "doubtful"
