import numpy as np
import pytest
from geometry.examples import in_2d_and_3d, ndims, quick, ripple, scattered, seeds, sheared
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator

from napari_reg.errors import LandmarkError
from napari_reg.transforms import ThinPlateSpline
from napari_reg.transforms.spline import MAX_PAIRS

# The kernel of least bending is r² log r in 2D, and r in 3D.
KERNELS = {2: "thin_plate_spline", 3: "linear"}


@quick
@given(ndims, seeds)
def test_a_spline_agrees_with_scipy_and_passes_through_its_landmarks(ndim, seed):
    fixed = scattered(ndim, 15, reach=20, seed=seed)
    moving, points = fixed + 3 * ripple(fixed), scattered(ndim, reach=30, seed=seed + 1)

    spline = ThinPlateSpline(fixed, moving)

    expected = RBFInterpolator(fixed, moving, kernel=KERNELS[ndim], degree=1)(points)
    assert_allclose(spline(points), expected, atol=1e-6)
    assert_allclose(spline(fixed), moving, atol=1e-6)


@in_2d_and_3d
def test_smoothing_agrees_with_scipy_and_means_the_same_in_any_unit(ndim):
    fixed = scattered(ndim)
    fixed /= np.sqrt(fixed.var(axis=0).sum())
    moving, points = fixed + ripple(20 * fixed), scattered(ndim, reach=1, seed=1)

    spline = ThinPlateSpline(1000 * fixed + 50_000, moving, smoothing=0.1)

    expected = RBFInterpolator(fixed, moving, smoothing=0.1, kernel=KERNELS[ndim], degree=1)
    assert_allclose(spline(1000 * points + 50_000), expected(points), atol=1e-8)


@in_2d_and_3d
def test_landmarks_related_by_an_affine_give_that_affine(ndim):
    affine, fixed, points = sheared(ndim), scattered(ndim), scattered(ndim, reach=50, seed=1)

    spline = ThinPlateSpline(fixed, affine(fixed))

    assert_allclose(spline(points), affine(points), atol=1e-6)
    assert_allclose(spline.jacobian(points), affine.jacobian(points), atol=1e-5)


@in_2d_and_3d
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_inverse_copes_with_a_half_turn_and_another_unit(ndim, scale):
    fixed, points = scattered(ndim, reach=20), scattered(ndim, reach=25, seed=1)
    spline = ThinPlateSpline(fixed, -scale * (fixed + 2 * ripple(fixed)))

    inverse = spline.inverse()

    assert_allclose(inverse(spline(points)), points, atol=1e-4)
    assert inverse.detail == pytest.approx(spline.detail * scale, rel=0.2)


@pytest.mark.parametrize(
    ("fixed", "cause"),
    [
        ([[0, 0], [1, 0], [0, 1], [1, 0]], "same fixed point"),
        ([[0, 0], [1, 1], [2, 2], [3, 3]], "one line"),
        ([[0, 0], [1, 0], [0, 1], [np.nan, np.nan]], "missing"),
        (scattered(2, MAX_PAIRS + 1), "at most"),
    ],
)
def test_landmarks_that_define_no_spline_are_refused(fixed, cause):
    with pytest.raises(LandmarkError, match=cause):
        ThinPlateSpline(fixed, scattered(2, len(fixed)))
