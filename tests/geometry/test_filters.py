import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import ndimage

from napari_reg.geometry import filters

# Small arrays take one matrix, and large ones blocks of it or shifted sums.
SHAPES = [(3, 9), (301, 215), (20, 61, 53)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("radius", [1, 3, 12])
def test_box_means_agree_with_scipy(shape, radius):
    values = np.random.default_rng(0).random(shape)
    found = filters.box_mean(torch.tensor(values), radius, len(shape))
    assert_allclose(found, ndimage.uniform_filter(values, 2 * radius + 1, mode="nearest"))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_growing_is_linear_interpolation(shape):
    values = np.random.default_rng(0).random(shape)
    expected = ndimage.zoom(values, 1.7, order=1, mode="nearest", grid_mode=True)
    assert_allclose(filters.resize(torch.tensor(values), expected.shape), expected)


def test_shrinking_keeps_a_ramp_in_place_and_removes_stripes():
    rows, columns = np.indices((600, 500))
    found = filters.resize(torch.tensor(rows + 10.0 * (columns % 2)), (100, 70))
    centres = (np.arange(100) + 0.5) * 6 - 0.5
    assert_allclose(found[2:-2, 2:-2] - 5, np.tile(centres[2:-2, None], 66), atol=0.01)
