import numpy as np
import pytest
from geometry.examples import (
    in_2d_and_3d,
    matrix_of,
    ndims,
    quick,
    rotation,
    scattered,
    seeds,
    sheared,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from skimage.transform import EuclideanTransform, SimilarityTransform

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Landmarks
from napari_reg.transforms import Affine, fit_transform
from napari_reg.transforms.fitting import fit_matrices


def motion(model, ndim, seed=0, mirrored=False):
    turn = rotation(ndim, seed) * [-1 if mirrored else 1, 1, 1][:ndim]
    linear = {"translation": np.eye(ndim), "rigid": turn, "similarity": 1.7 * turn}
    general = turn @ sheared(ndim, seed).matrix[:-1, :-1]
    return Affine(matrix_of(linear.get(model, general), [30, -40, 50][:ndim]))


@pytest.mark.parametrize("model", ["translation", "rigid", "similarity", "affine", "thin-plate"])
@quick
@given(ndim=ndims, seed=seeds, mirrored=st.booleans())
def test_a_planted_motion_is_recovered_mirrored_or_not(model, ndim, seed, mirrored):
    truth, fixed = motion(model, ndim, seed, mirrored), scattered(ndim, 10, seed=seed)

    found = fit_transform(model, Landmarks(fixed, truth(fixed)))

    assert_allclose(found(scattered(ndim)), truth(scattered(ndim)), atol=1e-6)


@in_2d_and_3d
@pytest.mark.parametrize(
    ("model", "peer"), [("rigid", EuclideanTransform), ("similarity", SimilarityTransform)]
)
def test_noisy_pairs_give_what_scikit_image_gives(ndim, model, peer):
    fixed = scattered(ndim)
    moving = motion("affine", ndim)(fixed) + scattered(ndim, reach=0.5, seed=1)

    found = fit_transform(model, Landmarks(fixed, moving))

    assert_allclose(found.matrix, peer.from_estimate(fixed, moving).params, atol=1e-9)


@in_2d_and_3d
def test_weighted_batches_are_each_a_least_squares_fit(ndim):
    rng = np.random.default_rng(0)
    fixed, moving = rng.normal(size=(2, 3, 12, ndim))
    weights = rng.random((3, 12))

    found = fit_matrices("affine", fixed, moving, weights)

    for matrix, source, target, root in zip(found, fixed, moving, np.sqrt(weights)[..., None]):
        design = np.column_stack([source, np.ones(12)])
        assert_allclose(matrix[:-1], np.linalg.lstsq(root * design, root * target)[0].T)


@quick
@given(ndims, seeds)
def test_the_fewest_pairs_cannot_show_a_mirror_so_none_is_fitted(ndim, seed):
    fixed = scattered(ndim, count=ndim, seed=seed)
    moving = motion("rigid", ndim, seed, mirrored=True)(fixed)

    found = fit_transform("rigid", Landmarks(fixed, moving))

    assert np.linalg.det(found.matrix) == pytest.approx(1)
    assert_allclose(found(fixed), moving, atol=1e-6)


def test_a_slip_in_points_near_a_line_is_not_taken_for_a_mirror():
    fixed = np.array([[0, 0], [50, 1], [100, 0]])

    found = fit_transform("similarity", Landmarks(fixed, fixed * [1, -1]))

    assert np.linalg.det(found.matrix) > 0


@pytest.mark.parametrize("model", ["translation", "rigid"])
def test_a_rigid_fit_between_units_keeps_their_scale(model):
    fixed, truth = scattered(2), motion(model, 2) @ Affine(np.diag([1000, 1000, 1]))
    landmarks = Landmarks(fixed, truth(fixed), fixed_unit="mm", moving_unit="um")

    found = fit_transform(model, landmarks, scale=1000)

    assert_allclose(found.matrix, truth.matrix, atol=1e-6)
    assert (found.fixed_unit, found.moving_unit) == ("mm", "um")


@pytest.mark.parametrize(
    ("model", "ndim", "needed"),
    [
        ("translation", 3, 1),
        ("rigid", 2, 2),
        ("similarity", 3, 3),
        ("affine", 2, 3),
        ("thin-plate", 3, 4),
    ],
)
def test_each_model_needs_so_many_pairs_and_no_more(model, ndim, needed):
    fixed = scattered(ndim, needed)
    landmarks = Landmarks(fixed, motion(model, ndim)(fixed))

    assert_allclose(fit_transform(model, landmarks)(fixed), landmarks.moving)
    with pytest.raises(LandmarkError, match=f"at least {needed} landmark"):
        fit_transform(model, landmarks.subset(range(needed - 1)))


@pytest.mark.parametrize(
    ("model", "flat", "where"),
    [
        ("similarity", np.full((3, 2), 0.1), "on one spot"),
        ("affine", np.outer(range(5), [1, 2]), "on one line"),
        ("thin-plate", np.outer(range(5), [1, 2]) + scattered(2, 5, reach=1e-4), "on one line"),
        ("rigid", np.outer(range(5), [1, 2, 3]), "on one line"),
        ("affine", (scattered(3, 5) * [1, 1, 0]) @ rotation(3), "in one plane"),
    ],
)
def test_pairs_that_leave_the_fit_open_are_refused_on_either_side(model, flat, where):
    spread = scattered(flat.shape[1], len(flat))

    for sides in ((flat, spread), (spread, flat)):
        with pytest.raises(LandmarkError, match=where):
            fit_transform(model, Landmarks(*sides))
