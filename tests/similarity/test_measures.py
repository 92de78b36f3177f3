import numpy as np
import pytest
import torch
from geometry.examples import in_2d_and_3d
from scipy import ndimage

import napari_reg as nr
from napari_reg.geometry.level import Level
from napari_reg.similarity import make_similarity
from napari_reg.similarity.regularisers import REGULARISERS

MEASURES = ["ncc", "lmi", "structure", "mse", "mi", "ngf", "mind"]


def level(ndim, seed, channels=1, dtype=torch.float32):
    shape = (40, 36) if ndim == 2 else (18, 16, 20)
    noise = np.random.default_rng(seed).random((channels, *shape))
    values = ndimage.gaussian_filter(noise, (0, *[1] * ndim))
    values = (values - values.min()) / np.ptp(values)
    return Level(torch.tensor(values, dtype=dtype), nr.Grid.upright(shape))


def score(measure, fixed, moving):
    similarity = make_similarity(measure, fixed, moving)
    warped = similarity.moving.resampled(fixed.grid)
    return similarity.score(warped.values[None], (warped.valid * similarity.fixed.valid)[None])


@pytest.mark.parametrize(
    ("measure", "merit"), [("ncc", np.square), ("lmi", lambda r: -np.log(1.03 - r**2))]
)
def test_local_measures_follow_from_the_correlation_of_windows(measure, merit):
    fixed, moving = level(2, 0), level(2, 1)
    windows = [
        np.lib.stride_tricks.sliding_window_view(np.pad(x.values[0], 2, "edge"), (5, 5))
        for x in (fixed, moving)
    ]
    pairs = zip(*(each.reshape(-1, 25) for each in windows))
    expected = np.mean([merit(np.corrcoef(a, b)[0, 1]) for a, b in pairs])
    assert score(measure, fixed, moving).item() == pytest.approx(expected, rel=0.01)


def test_mutual_information_of_two_equal_halves_is_one_bit():
    halves = Level((torch.arange(40.0) >= 20).expand(1, 30, 40).float(), nr.Grid.upright((30, 40)))
    flipped = halves.with_values(1 - halves.values)
    assert score("mi", halves, flipped).item() == pytest.approx(np.log(2), abs=1e-3)


@in_2d_and_3d
@pytest.mark.parametrize("measure", ["ncc", "lmi", "structure"])
@pytest.mark.parametrize("masked", [False, True])
def test_closed_form_gradients_match_finite_differences(ndim, measure, masked):
    fixed, moving = level(ndim, 0, 2, torch.float64), level(ndim, 1, 3, torch.float64)
    similarity = make_similarity(measure, fixed, moving)
    warped = similarity.moving.values[None]
    weight = level(ndim, 2, 1, torch.float64).values[None] if masked else None
    direction = torch.zeros_like(warped)  # away from the edges, whose padding is not transposed
    inner = (..., *[slice(5, -5)] * ndim)
    direction[inner] = level(ndim, 3, 3, torch.float64).values[inner] - 0.5
    ahead, behind = (similarity.score(warped + s * direction, weight) for s in (1e-6, -1e-6))
    slope = (similarity.gradient(warped, weight)[1] * direction).sum()
    assert slope.item() == pytest.approx((ahead - behind).item() / 2e-6, rel=0.01)


@in_2d_and_3d
@pytest.mark.parametrize("measure", MEASURES)
def test_an_image_is_more_like_itself_than_like_another(ndim, measure):
    image = level(ndim, 0)
    same = image if measure == "mse" else image.with_values(1 - image.values)
    assert score(measure, image, same) > score(measure, image, level(ndim, 1))


@pytest.mark.parametrize("measure", MEASURES)
def test_what_a_mask_hides_has_no_say(measure):
    fixed, moving = level(2, 0), level(2, 0)
    weight = torch.ones_like(fixed.values)
    weight[:, :20] = 0
    scribbled = torch.where(weight > 0, fixed.values, level(2, 5).values)

    def under(values, weight):
        return score(measure, Level(values, fixed.grid, weight), moving).item()

    change = under(scribbled, weight) - under(fixed.values, weight)
    assert abs(change) < 0.02 * abs(under(scribbled, None) - under(fixed.values, None))


@in_2d_and_3d
@pytest.mark.parametrize(
    ("name", "order", "power"), [("diffusion", 1, 2), ("bending", 2, 2), ("total-variation", 1, 1)]
)
def test_each_regulariser_lowers_its_energy(ndim, name, order, power):
    def energy(field):
        return sum(field.diff(order, axis).abs().pow(power).sum() for axis in range(1, ndim + 1))

    field = level(ndim, 0, ndim).values
    assert energy(REGULARISERS[name](field, 1.0)) < 0.8 * energy(field)


def test_bending_spares_a_curve_and_total_variation_a_slip():
    x = torch.arange(60.0).expand(2, 20, 60)

    def change(name, field):
        return (REGULARISERS[name](field, 1.0) - field)[..., 15:-15].abs().max()

    curve, slip = (x / 10) ** 2, 5.0 * (x > 30)
    assert change("bending", curve) < change("diffusion", curve) / 50
    assert change("total-variation", slip) < change("diffusion", slip) / 10
