import numpy as np
import pytest
import torch
from scipy import ndimage

import napari_reg as nr
from napari_reg.geometry import filters, pyramid
from napari_reg.geometry.echoes import echoes
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation
from napari_reg.geometry.pyramid import Pyramid

# Short axes are filtered by a matrix product, and long ones by shifted sums.
SHAPES = [(9, 300), (200, 5), (7, 160, 12)]


@pytest.mark.parametrize("shape", SHAPES)
def test_filters_agree_with_scipy(shape):
    data = np.random.default_rng(0).random(shape)
    values, ndim = torch.tensor(data)[None], len(shape)
    box = ndimage.uniform_filter(data, 5, mode="nearest")
    np.testing.assert_allclose(filters.box_mean(values, 2, ndim)[0], box)
    smooth = ndimage.gaussian_filter(data, 1.6, mode="nearest", radius=4)
    np.testing.assert_allclose(filters.gaussian(values, [1.6] * ndim)[0], smooth)


@pytest.mark.parametrize("limit", [10**6, 5000])
def test_coarse_levels_keep_every_place_where_it_is(monkeypatch, limit):
    monkeypatch.setitem(pyramid.MAX_WORKING_PIXELS, 2, limit)
    grid = nr.Grid.upright((203, 301), (0.5, 0.8), (10, -4), "um")
    spot = np.exp(-((grid.points() - (70, 50)) ** 2).sum(axis=-1) / 200)
    level = Pyramid.of(nr.Image(spot, grid), Preparation(), "cpu", "fixed").at(3.3)
    mass = level.values[0].numpy()[..., None]
    np.testing.assert_allclose(
        (level.grid.points() * mass).sum((0, 1)) / mass.sum(), (70, 50), atol=0.02
    )


def test_a_lazy_pyramid_is_read_at_a_coarse_level_only(monkeypatch):
    monkeypatch.setitem(pyramid.MAX_WORKING_PIXELS, 2, 64**2)

    class Unreadable:
        shape, dtype = (6400, 6400), np.dtype("uint8")

    small = np.random.default_rng(0).integers(0, 255, (64, 64), "uint8")
    level = Pyramid.of(nr.Image(Unreadable(), levels=[small]), Preparation(), "cpu", "fixed").finest
    assert level.grid.spacing.tolist() == [100, 100]
    assert np.corrcoef(level.values.flatten(), small.flatten())[0, 1] > 0.999


def test_automatic_masks_find_the_fan_and_the_tissue():
    from napari_reg.samples import SAMPLES

    def valid(image, **flags):
        return Pyramid.of(image, Preparation(**flags), "cpu", "fixed").finest.valid[0].numpy() > 0

    fan = SAMPLES["mri-us"]().fixed
    np.testing.assert_array_equal(
        valid(fan, ignore_padding=True), ndimage.minimum_filter(fan.data, 3) > 0
    )

    random = np.random.default_rng(0)
    disc = np.hypot(*np.indices((300, 300)) - 150) < 100
    slide = np.where(disc[..., None], random.integers(60, 220, (300, 300, 3)), 240).astype("uint8")
    slide[10, 10] = 40  # dust
    for contrast in ("linear", "stains"):
        found = valid(nr.Image(slide), contrast=contrast, ignore_glass=True)
        assert found[disc].all()
        assert not found[~ndimage.binary_dilation(disc, iterations=6)].any()


def test_a_cavity_and_its_wall_are_masked_but_a_thin_dark_line_is_not():
    distance = np.linalg.norm(np.indices((50, 50, 50)) - 18, axis=0)
    data = np.select([distance < 9, distance < 11], [0.02, 1.0], 0.4)
    data[42:44] = 0.02
    level = Level(torch.tensor(data[None], dtype=torch.float32), nr.Grid.upright(data.shape))
    kept = echoes(level).valid[0].numpy() > 0
    assert not kept[distance < 11].any()
    assert kept[38:].all()


def test_white_is_that_of_the_camera_and_not_of_the_type():
    stain = np.random.default_rng(0).integers(2000, 4000, (40, 40, 3), "uint16")
    assert nr.Image(stain).background == 4095
