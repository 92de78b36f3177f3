import numpy as np
import pytest
import SimpleITK as sitk
from geometry.examples import quick, seeds
from hypothesis import given
from numpy.testing import assert_allclose

from napari_reg.geometry import Landmarks
from napari_reg.quality import dice, error_summary, target_registration_error
from napari_reg.transforms import Affine


def test_the_error_is_a_distance_in_the_moving_world():
    landmarks = Landmarks([[1, 1], [2, 0]], [[13, 14], [20, 0]])

    errors = target_registration_error(Affine(np.diag([10, 10, 1])), landmarks)

    assert_allclose(errors, [5, 0])


def test_the_summary_of_errors():
    assert error_summary(np.array([1.0, 9.0, 2.0])) == {"mean": 4, "median": 2, "worst": 9}


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_dice_scores_labels_of_either_map_but_not_the_background(dtype):
    first = np.array([0, 1, 1, 1, 2, 2, 3, 0], dtype)
    second = np.array([0, 1, 0, 0, 2, 2, 0, 200], dtype)

    assert dice(first, second) == {1: 0.5, 2: 1, 3: 0, 200: 0}


@quick
@given(seeds)
def test_dice_agrees_with_simpleitk(seed):
    first, second = np.random.default_rng(seed).integers(0, 4, (2, 6, 7, 8), np.uint8)
    peer = sitk.LabelOverlapMeasuresImageFilter()
    peer.Execute(sitk.GetImageFromArray(first), sitk.GetImageFromArray(second))

    expected = {label: peer.GetDiceCoefficient(label) for label in (1, 2, 3)}
    assert dice(first, second) == pytest.approx(expected)
