import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from napari_reg.presets import PRESETS
from napari_reg.samples import SAMPLES

each_sample = pytest.mark.parametrize("name", SAMPLES)


@cache
def made(name):
    return SAMPLES[name]()


def values_at(image, world):
    """By scipy, so that the samples are checked without the engine. Colour gives its green."""
    data = image.data[..., 1] if image.is_rgb else image.data
    return ndimage.map_coordinates(data, image.grid.world_to_index(world).T, float, order=1)


@each_sample
def test_a_sample_says_what_it_is(name):
    sample = made(name)

    assert sample.preset in PRESETS
    assert "simulated" in sample.fixed.name
    assert "simulated" in sample.moving.name


@each_sample
def test_the_seed_alone_decides_the_images(name):
    same, other = SAMPLES[name](seed=0), SAMPLES[name](seed=1)

    for side in ("fixed", "moving"):
        assert_array_equal(getattr(same, side).data, getattr(made(name), side).data)
        assert not np.array_equal(getattr(other, side).data, getattr(same, side).data)


@each_sample
def test_landmarks_are_spread_out_check_pairs_that_follow_the_truth(name):
    sample = made(name)
    landmarks = sample.landmarks

    assert len(landmarks.having("check")) == 15
    assert landmarks.fixed_unit == sample.truth.fixed_unit == sample.fixed.grid.unit
    assert landmarks.moving_unit == sample.truth.moving_unit == sample.moving.grid.unit
    assert_allclose(sample.truth(landmarks.fixed), landmarks.moving)
    assert sample.moving.grid.contains(landmarks.moving).all()
    assert pdist(landmarks.fixed).min() > 0.1 * sample.fixed.grid.extent.max()


@each_sample
def test_the_images_agree_best_under_the_truth(name):
    """Collagen absorbs green and most of what echoes is dark in T1, so they anticorrelate."""
    sample = made(name)
    fixed, lit = sample.fixed, sample.fixed.data > 0
    world, brightness = fixed.grid.points()[lit], fixed.data[lit]

    def agreement(shift):
        return -np.corrcoef(brightness, values_at(sample.moving, sample.truth(world + shift)))[0, 1]

    one_pixel = fixed.grid.spacing[0] * np.eye(fixed.ndim)
    assert agreement(0) > max(0.2, *map(agreement, [*one_pixel, *-one_pixel]))


def test_shg_is_sparse_and_its_stained_partner_is_on_glass():
    sample = made("shg-bf")
    shg, stained = sample.fixed, sample.moving

    assert (shg.dtype, stained.dtype, stained.is_rgb) == (np.uint16, np.uint8, True)
    assert np.mean(shg.data > 0.1 * shg.data.max()) < 0.15
    assert (shg.is_bright_field, stained.is_bright_field) == (False, True)
    assert (values_at(stained, sample.landmarks.moving) < 230).all()


def test_the_ultrasound_is_an_oblique_fan_whose_header_is_a_little_off():
    sample = made("mri-us")
    fan, landmarks = sample.fixed, sample.landmarks
    turn = Rotation.from_matrix(sample.truth.matrix[:3, :3])

    assert 0.2 < np.mean(fan.data > 0) < 0.6
    assert (values_at(fan, landmarks.fixed) > 0).all()
    assert np.abs(fan.grid.affine[:3, :3] / fan.grid.spacing).max() < 0.99
    assert np.degrees(turn.magnitude()) == pytest.approx(5, abs=0.1)
    assert np.linalg.norm(landmarks.moving - landmarks.fixed, axis=1).mean() == pytest.approx(
        7, 0.1
    )


def test_making_the_samples_does_not_wait_for_torch():
    code = (
        "import sys; from napari_reg.samples import SAMPLES; "
        "[make() for make in SAMPLES.values()]; print('torch' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
