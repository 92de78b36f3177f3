"""The engine's parts that only the workbench uses: correction, leave-one-out and snapping."""

import numpy as np
import pytest

import napari_reg as nr
from napari_reg.quality import best_local_match, folded_share, left_out_errors
from napari_reg.quality.leave_one_out import left_out_correction_errors
from napari_reg.samples import mri_us, shg_bf
from napari_reg.transforms import fit_transform, local_correction


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_correction_is_exact_local_and_does_not_fold(ndim):
    rng = np.random.default_rng(ndim)
    points = np.array([(30, 30, 40), (55, 40, 45), (40, 70, 50)], float)[:, :ndim]
    shifts = rng.normal(0, 3, points.shape)
    field = local_correction(points, shifts, reach=25)
    np.testing.assert_allclose(field(points), points + shifts, atol=1e-4)
    probes = rng.uniform(-50, 150, (2000, ndim))
    far = probes[np.linalg.norm(probes[:, None] - points, axis=-1).min(axis=1) > 29]
    np.testing.assert_array_equal(field(far), far)
    assert folded_share(field, nr.Grid.upright((100,) * ndim)) == 0


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("model", ["translation", "rigid", "similarity", "affine", "thin-plate"])
def test_left_out_errors_equal_refitting(model, ndim):
    rng = np.random.default_rng(0)
    fixed = rng.uniform(0, 100, (9, ndim))
    pairs = nr.Landmarks(fixed, 2 * fixed + rng.normal(0, 3, fixed.shape))
    refits = [fit_transform(model, pairs.subset(np.arange(9) != row), scale=2) for row in range(9)]
    expected = [np.linalg.norm(fit(f) - m) for fit, f, m in zip(refits, pairs.fixed, pairs.moving)]
    np.testing.assert_allclose(left_out_errors(model, pairs, scale=2), expected, rtol=1e-6)


def test_left_out_errors_of_a_correction_equal_refitting():
    rng = np.random.default_rng(0)
    points, shifts = rng.uniform(0, 100, (6, 2)), rng.normal(0, 3, (6, 2))
    misses = [
        local_correction(np.delete(points, row, 0), np.delete(shifts, row, 0), 60)(points[row])
        for row in range(6)
    ] - (points + shifts)
    found = left_out_correction_errors(points, shifts, 60)
    np.testing.assert_allclose(found, np.linalg.norm(misses, axis=1), rtol=0.1)


def test_a_pair_that_alone_holds_up_the_fit_has_no_left_out_error():
    fixed = [(0, 0), (1, 0), (2, 0), (3, 0), (1, 5)]
    errors = left_out_errors("affine", nr.Landmarks(fixed, fixed))
    assert np.isnan(errors).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("make", [shg_bf, mri_us])
def test_snapping_finds_the_true_partner_across_instruments(make):
    sample = make()
    pixel, misses = sample.fixed.grid.spacing.min(), []
    for point, partner in zip(sample.landmarks.fixed, sample.landmarks.moving):
        guess = partner + 3 * pixel
        found = best_local_match(sample.fixed, sample.moving, sample.truth, point, guess)
        if found is not None:
            misses.append(np.linalg.norm(found - partner) / pixel)
    assert len(misses) >= 8
    assert np.median(misses) < np.linalg.norm(guess - partner) / pixel / 2


def test_snapping_declines_where_nothing_matches():
    first, second = map(nr.Image, np.random.default_rng(0).random((2, 200, 200)))
    point = np.array([100.0, 100.0])
    assert best_local_match(first, second, nr.Affine.identity(2), point, point) is None
