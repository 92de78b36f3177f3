import numpy as np
import pytest
import torch
from scipy import ndimage

from napari_reg.networks import flows
from napari_reg.networks.blueprints import DeformationBlueprint
from napari_reg.networks.correlation import correlation_volume, offsets_within
from napari_reg.networks.iterstop import IterStop
from napari_reg.networks.layers import Encoder
from napari_reg.quality import dice
from napari_reg.training.losses import soft_dice


def blueprint(ndim, **fields):
    usual = {"architecture": "dual-prnet", "view": "intensity", "size": 32, "stride": 1}
    return DeformationBlueprint(ndim=ndim, widths=(8, 8, 8), **usual | fields)


def smooth_noise(shape, sigma=2.0, seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape)
    noise = ndimage.gaussian_filter(noise, (0, 0, *[sigma] * (len(shape) - 2)))
    return torch.tensor(noise / noise.std(), dtype=torch.float32)


@pytest.mark.parametrize("shape", [(2, 3, 9, 12), (1, 2, 6, 7, 8)])
def test_warping_agrees_with_scipy(shape):
    values, flow = smooth_noise(shape), smooth_noise((shape[0], len(shape) - 2, *shape[2:]), seed=1)
    places = np.indices(shape[2:]) + flow[-1].numpy()
    expected = ndimage.map_coordinates(values[-1, 1].numpy(), places, order=1, mode="nearest")
    np.testing.assert_allclose(flows.warped(values, flow)[-1, 1], expected, atol=1e-4)


def test_composing_flows_is_warping_twice():
    ramp = torch.tensor(np.indices((40, 40))[None], dtype=torch.float32)
    first, second = (smooth_noise((1, 2, 40, 40), 6, seed) for seed in (1, 2))
    twice = flows.warped(flows.warped(ramp, first), second)
    once = flows.warped(ramp, flows.composed(first, second))
    assert (twice - once)[..., 8:-8, 8:-8].abs().max() < 1e-3


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_correlation_volume_peaks_at_the_shift_and_has_the_right_gradient(ndim):
    offsets, fixed = offsets_within(1, ndim), smooth_noise((1, 8, *[10] * ndim), 0.5)
    volume = correlation_volume(fixed, fixed.roll(1, dims=2), offsets)
    assert offsets[volume.flatten(2).mean(dim=2).argmax()] == (1, *[0] * (ndim - 1))
    assert not correlation_volume(fixed, fixed, offsets).any()
    small = [
        smooth_noise((1, 2, *[3] * ndim), 0, seed).double().requires_grad_() for seed in (1, 2)
    ]
    assert torch.autograd.gradcheck(lambda *both: correlation_volume(*both, offsets), small)


def turned(values, degrees):
    return torch.tensor(ndimage.rotate(values.numpy(), degrees, (2, 3), reshape=False))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize(("degrees", "limit"), [(90, 1e-4), (30, 0.1)])
def test_steerable_features_turn_with_the_image_and_plain_ones_do_not(ndim, degrees, limit):
    image = smooth_noise((1, 1, *[48] * ndim), 7)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = torch.eye(ndim)
    turn[:2, :2] = torch.tensor([[cos, -sin], [sin, cos]])
    errors = {}
    for steerable in (True, False):
        torch.manual_seed(0)
        encoder = Encoder(blueprint(ndim, steerable=steerable), 1).requires_grad_(False)
        expected, found = turned(encoder(image)[1], degrees), encoder(turned(image, degrees))[1]
        if steerable:
            scalars = expected.shape[1] // (1 + ndim)
            vectors = expected[:, scalars:].unflatten(1, (scalars, ndim))
            expected[:, scalars:] = torch.einsum("ij,bnj...->bni...", turn, vectors).flatten(1, 2)
        middle = (..., *[slice(7, -7)] * ndim)
        errors[steerable] = (found - expected)[middle].norm() / expected[middle].norm()
    assert errors[True] < limit < errors[False]


@pytest.mark.parametrize("shape", [(40, 50), (16, 18, 20)])
def test_soft_dice_is_dice_at_whole_shifts(shape):
    labels = np.digitize(smooth_noise((1, 1, *shape), 3)[0, 0], [-0.5, 0.5])
    flow = torch.zeros(len(shape), *shape)
    flow[0] = 2
    shifted = labels[np.minimum(np.arange(shape[0]) + 2, shape[0] - 1)]
    codes, expected = torch.tensor(labels), np.mean(list(dice(labels, shifted).values()))
    assert float(soft_dice(codes, codes, flow)) == pytest.approx(expected, abs=0.003)
    assert float(soft_dice(codes, codes, flow, back=flow)) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize(
    ("measure", "expected"), [("ncc", 1), ("mae", -0.1), ("mse", -0.01), ("psnr", 20)]
)
def test_iterstop_measures_have_their_closed_forms(measure, expected):
    image = smooth_noise((1, 1, 20, 20))
    assert IterStop(measure=measure).likeness(image, image + 0.1) == pytest.approx(expected, 1e-3)
