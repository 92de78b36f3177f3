import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from stages.scenes import error, nudge, pair_under, texture, wave

import napari_reg as nr
from napari_reg.samples import SAMPLES
from napari_reg.stages import STAGES, Deformable, Linear, stage_from_settings


@cache
def sample(name):
    return SAMPLES[name]()


def tre(transform, landmarks):
    return np.linalg.norm(transform(landmarks.fixed) - landmarks.moving, axis=1).mean()


@pytest.mark.parametrize(("name", "limit"), [("shg-bf", 0.5), ("mri-us", 1.0)])
@pytest.mark.parametrize("swapped", [False, True])
def test_auto_aligns_each_sample_either_way_round(name, limit, swapped):
    pair = sample(name)
    images = (pair.moving, pair.fixed) if swapped else (pair.fixed, pair.moving)
    result = nr.register(*images)
    assert (result.status, result.preset) == ("ok", name)
    assert name in result.choice
    assert tre(result.transform.inverse() if swapped else result.transform, pair.landmarks) < limit


def other_contrast(t1, levels):
    """A simulated T2 or FLAIR: fluid, grey matter and white matter get other brightnesses."""
    values = t1.data / np.percentile(t1.data, 99)
    return t1.replace(data=np.interp(values, (0, 0.08, 0.2, 0.55, 0.85), (0, 0, *levels)))


@pytest.mark.parametrize("levels", [(1.0, 0.55, 0.35), (0.1, 0.7, 0.5)], ids=["T2", "FLAIR"])
def test_mri_us_serves_other_contrasts(levels):
    pair = sample("mri-us")
    result = nr.register(pair.fixed, other_contrast(pair.moving, levels), "mri-us")
    assert tre(result.transform, pair.landmarks) < 1.2


def test_several_contrasts_each_give_what_they_show():
    truth = wave(2, 3)
    fixed, moving = pair_under(truth)
    left = moving.grid.points()[..., 0] < 0
    first, second = (
        moving.replace(data=np.where(side, moving.data, 0.5)) for side in (left, ~left)
    )
    alone, both = (
        error(nr.register(fixed, given, [Deformable(cell=4)]).transform, truth)
        for given in (first, [first, None, second])
    )
    assert both < 0.4 < alone / 2


def test_auto_tries_another_start_when_in_doubt():
    truth = nr.Affine.similarity(120)
    fixed, moving = (
        image.replace(grid=nr.Grid(image.grid.shape, image.grid.affine, "mm", "ras"))
        for image in pair_under(truth)
    )
    assert nr.register(fixed, moving, "brain").status != "ok"
    result = nr.register(fixed, moving)
    assert result.status == "ok"
    assert "every rotation" in result.choice
    assert error(result.transform, truth) < 0.3


def test_three_rough_landmarks_rescue_a_pair_that_is_ambiguous():
    half = texture(2).data
    image = nr.Image(np.hstack([half[:, :80], half[:, 79::-1]]))
    points = np.array([[30.0, 30], [120, 40], [70, 120]])
    mirrored = points * (-1, 1) + (159, 0)
    clicks = nr.Landmarks(
        points, mirrored + np.array([[2, -1], [-1, 2], [1, 2]]), roles=["fit"] * 3
    )
    result = nr.register(image, image, landmarks=clicks)
    np.testing.assert_allclose(result.transform(points), mirrored, atol=0.1)
    assert result.figures["mirrored"]


def test_the_landmarks_preset_passes_through_every_pair_and_claims_no_tre():
    points = np.random.default_rng(0).uniform(-60, 60, (12, 2))
    pairs = nr.Landmarks(points, wave(2, 3)(points))
    result = nr.register(*pair_under(wave(2, 3)), "landmarks", landmarks=pairs)
    assert tre(result.transform, pairs) < 1e-6
    assert "tre" not in result.figures


def test_progress_moves_forward_and_two_runs_are_identical():
    fixed, moving = pair_under(nudge(2) @ wave(2, 3))
    seen = []
    first = nr.register(fixed, moving, "histology", on_progress=seen.append)
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert seen[-1].transform is first.transform
    assert (first.transform.fixed_unit, first.transform.moving_unit) == ("mm", "mm")
    second = nr.register(fixed, moving, "histology")
    np.testing.assert_array_equal(*(r.transform(fixed.grid.points()) for r in (first, second)))


def test_a_run_can_be_left_midway_with_a_transform_that_stays_as_it_was():
    fixed, moving = pair_under(wave(2, 3))
    steps = nr.register_steps(fixed, moving, [Deformable()])
    early = next(steps).transform
    before = early(fixed.grid.corners / 2)
    later = next(steps).transform
    steps.close()
    np.testing.assert_array_equal(early(fixed.grid.corners / 2), before)
    assert not np.array_equal(later(fixed.grid.corners / 2), before)


def test_a_mask_decides_which_of_two_motions_counts():
    left, right = nr.Affine.translation((3, 0)), nr.Affine.translation((-3, 2))
    (one, moving), (other, _) = pair_under(left), pair_under(right)
    side = one.grid.points()[..., 0] < 0
    fixed = one.replace(data=np.where(side, one.data, other.data))
    for mask, truth in ((side, left), (~side, right)):
        result = nr.register(fixed, moving, [Linear(model="rigid")], masks=(mask, None))
        assert error(result.transform, truth) < 0.1


def test_a_mask_stored_in_another_order_lands_by_its_header():
    data = texture(3).data.copy()
    data[:10] = np.nan
    flip = np.array([[-1.0, 0, 0, len(data) - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    mask = nr.Image(np.isfinite(data)[::-1], affine=flip)
    image = nr.Image(data, affine=np.eye(4))
    assert nr.register(image, image, [], masks=(mask, mask)).status == "ok"


def test_synthesis_predicts_collagen_better_than_the_stain_does():
    learnt, unseen = sample("shg-bf"), SAMPLES["shg-bf"](seed=3)
    made = nr.synthesise(unseen.moving, [(learnt.fixed, learnt.moving, learnt.truth)])

    def likeness(image):
        warped = nr.resample(image, unseen.truth, onto=unseen.fixed.grid).data
        grey = warped.reshape(warped.shape[0] * warped.shape[1], -1).mean(axis=1)
        return abs(np.corrcoef(grey, np.sqrt(unseen.fixed.data).ravel())[0, 1])

    assert likeness(made) > max(0.8, likeness(unseen.moving) + 0.2)


@pytest.mark.parametrize("ndim", [2, 3])
def test_pixels_that_are_not_numbers_count_as_masked(ndim, tmp_path):
    truth = nudge(ndim)
    fixed, moving = pair_under(truth)
    fixed.data[:8], moving.data[-12:], moving.data[20, 20] = np.nan, np.nan, np.inf
    result = nr.register(fixed, moving, "lung")
    assert (result.status, error(result.transform, truth) < 0.3) == ("ok", True)
    assert nr.load_result(result.save(tmp_path)).status == "ok"


def test_a_result_of_a_stage_from_elsewhere_opens_and_keeps_its_recipe(tmp_path):
    class Nudge(nr.Stage):
        method: str = "nudge"

        def run(self, pair, start):
            yield nr.Progress(1, 1, 0.0, nudge(2))

    loaded = nr.load_result(nr.register(*pair_under(nudge(2)), [Nudge()]).save(tmp_path))
    assert error(loaded.transform, nudge(2)) < 1e-9
    assert loaded.report()["recipe"] == [{"method": "nudge"}]


def bad_inputs():
    image, volume = texture(2), texture(3)
    away = nr.Affine.translation((900, 0, 0)).matrix @ volume.grid.affine
    outside = nr.Landmarks([[5000, 0]], [[0, 0]])
    return {
        "2D but the moving one 3D": (image, volume, {}),
        "moving image is blank": (image, nr.Image(np.full((50, 50), 7)), {}),
        "fixed image has only NaN": (image.replace(data=image.data * np.nan), image, {}),
        "fixed mask is empty": (image, image, {"masks": (np.zeros(image.grid.shape), None)}),
        "mask has the shape": (image, image, {"masks": (None, np.ones((3, 3)))}),
        "do not overlap": (volume, nr.Image(volume.data, affine=away), {"preset": "mri-us"}),
        "only 2x60 pixels": (nr.Image(image.data[:2, :60]), image, {}),
        "no preset 'best'": (image, image, {"preset": "best"}),
        "must be images": (image.data, image, {}),
        "not available": (image, image, {"device": "cuda:99"}),
        "needs at least 3 landmark pairs": (image, image, {"preset": "landmarks"}),
        "No landmark lies inside the fixed": (image, image, {"landmarks": outside}),
        "give a 2D one": (image, image, {"initial": nr.Affine.identity(3)}),
    }


@pytest.mark.parametrize("cause", bad_inputs())
def test_bad_input_gets_one_sentence_with_cause_and_fix(cause):
    fixed, moving, options = bad_inputs()[cause]
    with pytest.raises(nr.InputError, match=cause) as raised:
        nr.register(fixed, moving, **options)
    assert "; " in str(raised.value)
    assert ". " not in str(raised.value)


@pytest.mark.parametrize("shape", [(4, 4), (5, 300), (17, 23), (4, 4, 5), (5, 40, 40)], ids=str)
@pytest.mark.parametrize("preset", ["auto", "histology", "mri-us", "lung", "keypoints"])
def test_tiny_and_thin_images_end_in_a_verdict(shape, preset):
    rng = np.random.default_rng(0)
    fixed, moving = (nr.Image(rng.random(shape), spacing=[1] * len(shape)) for _ in range(2))
    if len(shape) == 3 and preset in ("auto", "histology"):  # every rotation takes seconds
        preset = "brain"
    result = nr.register(fixed, moving, preset)
    assert result.status != "ok"
    assert np.isfinite(result.transform(fixed.grid.corners)).all()


@pytest.mark.parametrize("stage", STAGES.values())
def test_settings_survive_json_and_are_checked(stage):
    assert stage_from_settings(stage().model_dump(mode="json")) == stage()
    with pytest.raises(nr.InputError, match="'typo'"):
        stage(typo=1)


def test_settings_need_no_torch_and_the_engine_no_more_than_its_four_libraries():
    script = """
import sys
sys.modules.update(dict.fromkeys(
    "napari qtpy skimage tifffile SimpleITK nibabel PIL typer rich safetensors".split()
))
import numpy, napari_reg as nr
nr.PRESETS, nr.register
assert "torch" not in sys.modules
image = nr.Image(numpy.random.default_rng(0).random((64, 64)))
assert nr.register(image, image).status == "ok"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(
    not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU"
)
@pytest.mark.parametrize("preset", ["shg-bf", "histology", "mri-us", "brain"])
def test_a_gpu_gives_what_the_cpu_gives(preset):
    ndim = 3 if preset in ("mri-us", "brain") else 2
    images = pair_under(nudge(ndim))
    gpu, cpu = (nr.register(*images, preset, device=device) for device in ("auto", "cpu"))
    assert gpu.device != "cpu"
    assert error(gpu.transform, cpu.transform) < 0.1
