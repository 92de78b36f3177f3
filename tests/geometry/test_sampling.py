import numpy as np
import pytest
import torch
from geometry.examples import in_2d_and_3d, ndims, oblique_grid, quick, scattered, seeds, sheared
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import ndimage

from napari_reg.geometry import sampling


def noise(grid):
    return np.random.default_rng(0).random((2, *grid.shape))


def by_scipy(values, grid, world, mode="nearest"):
    index = np.moveaxis(grid.world_to_index(world), -1, 0)
    return [ndimage.map_coordinates(channel, index, order=1, mode=mode) for channel in values]


@pytest.mark.parametrize(("outside", "mode"), [("border", "nearest"), ("zeros", "grid-constant")])
@quick
@given(ndim=ndims, seed=seeds)
def test_sampling_agrees_with_scipy_inside_and_out(ndim, seed, outside, mode):
    grid = oblique_grid(ndim, seed)
    values, world = noise(grid), scattered(ndim, 200, reach=14, seed=seed)

    found = sampling.sample(torch.tensor(values), grid, torch.tensor(world), outside)

    assert_allclose(found, by_scipy(values, grid, world, mode), atol=1e-9)


@in_2d_and_3d
def test_points_dealt_to_several_threads_come_back_in_order(ndim, monkeypatch):
    monkeypatch.setattr(sampling.torch, "get_num_threads", lambda: 3)
    grid = oblique_grid(ndim)
    values, world = noise(grid), scattered(ndim, 10_000)

    found = sampling.sample(torch.tensor(values), grid, torch.tensor(world))

    assert_allclose(found, by_scipy(values, grid, world), atol=1e-9)


@in_2d_and_3d
@pytest.mark.parametrize("count", [1, 3])
def test_each_pose_gives_its_own_picture(ndim, count):
    grid, onto = oblique_grid(ndim), oblique_grid(ndim, seed=1, shape=(7, 6, 5))
    values, poses = noise(grid), [sheared(ndim, seed) for seed in range(count)]

    stacked = np.stack([pose.matrix for pose in poses])
    found = sampling.sample_posed(torch.tensor(values), grid, stacked, onto)

    expected = [by_scipy(values, grid, pose(onto.points())) for pose in poses]
    assert_allclose(found, expected, atol=1e-9)


@in_2d_and_3d
def test_the_gradient_of_a_sample_is_the_slope_in_the_world(ndim):
    grid, slope = oblique_grid(ndim), np.array([2.0, -3.0, 0.5][:ndim])
    world = torch.tensor(scattered(ndim, reach=3), requires_grad=True)

    sampling.sample(torch.tensor(grid.points() @ slope)[None], grid, world).sum().backward()

    assert_allclose(world.grad, np.broadcast_to(slope, world.shape))


@pytest.mark.parametrize("shape", [(2, 9, 7), (30, 1, 20), (250, 260, 12)], ids=str)
def test_the_quick_sampler_of_volumes_is_within_a_fiftieth_of_a_pixel(shape):
    ramps = torch.tensor(np.indices(shape), dtype=torch.float32)
    cube = torch.tensor(np.random.default_rng(0).uniform(-1.2, 1.2, (3, 140_001)).astype("f"))

    found = sampling.sample_working(ramps, cube)

    sizes = np.array(shape)[:, None]
    assert_allclose(
        found, ((cube.flip(0).numpy() + 1) * sizes / 2 - 0.5).clip(0, sizes - 1), 0, 0.02
    )
