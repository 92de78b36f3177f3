import numpy as np
import pytest
from scipy import ndimage

from napari_reg.geometry import Grid
from napari_reg.quality import dice, label_distances, surface_distance
from napari_reg.transforms import Affine


def blobs(shape, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return np.digitize(noise, np.quantile(noise, [0.3, 0.6, 0.9])).astype(np.uint8)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("spacing", [(0.5, 2.0), (1, 1, 1), (0.7, 1.3, 3.0)])
@pytest.mark.parametrize("seed", range(3))
def test_label_distances_equal_those_of_the_library_that_learn2reg_uses(spacing, seed):
    peer = pytest.importorskip("surface_distance")
    shape = (30, 22, 17)[: len(spacing)]
    first, second = blobs(shape, seed), blobs(shape, seed + 10)
    turn = Affine.similarity(25 if len(shape) == 2 else (10, 20, 30)).matrix
    grid = Grid(shape, turn @ np.diag([*spacing, 1]), "mm")

    for label, ours in label_distances(first, second, grid, [1, 2, 3]).items():
        theirs = peer.compute_surface_distances(first == label, second == label, spacing)
        areas = theirs["surfel_areas_gt"].sum(), theirs["surfel_areas_pred"].sum()
        assd = np.average(peer.compute_average_surface_distance(theirs), weights=areas)
        assert ours.hd95 == pytest.approx(peer.compute_robust_hausdorff(theirs, 95))
        assert ours.hausdorff == pytest.approx(peer.compute_robust_hausdorff(theirs, 100))
        assert ours.assd == pytest.approx(assd)


@pytest.mark.parametrize("label", [1, -3, 614_454_277])
def test_concentric_balls_are_their_difference_in_radius_apart(label):
    grid = Grid.upright((60, 60, 60), 0.5, unit="mm")
    radius = np.linalg.norm(grid.points() - grid.centre, axis=-1)
    small, large = label * (radius < 9), label * (radius < 13)

    found = label_distances(small, large, grid, [label])[label]

    assert found.assd == pytest.approx(4, abs=0.4)
    assert found.hd95 == pytest.approx(4, abs=0.4)
    assert dice(small, large) == {label: pytest.approx(2 * 9**3 / (9**3 + 13**3), abs=0.01)}


def test_a_label_that_one_map_lacks_is_infinitely_far():
    ones = np.ones((4, 4), int)
    found = label_distances(ones, 2 * ones, Grid.upright((4, 4)), [1, 2, 9])
    assert all(distance.hd95 == np.inf for distance in found.values())


def test_a_few_stray_points_move_the_hausdorff_distance_but_not_hd95():
    line = np.column_stack([np.arange(100.0), np.zeros(100)])
    other = np.add(line, [0, 0.25])
    other[:3, 1] = 50

    found = surface_distance(line, other)

    assert (found.hd95, found.hausdorff) == (0.25, 50)
    heavy_strays = np.where(np.arange(100) < 3, 10.0, 1.0)
    assert surface_distance(line, other, (None, heavy_strays)).hd95 == 50
