"""Tile refinement and lazy warping, against known transforms."""

import json
import pickle
from concurrent.futures import Executor, Future

import numpy as np
import pytest
from scipy import ndimage

import napari_reg as nr
from napari_reg.geometry import lazy, tiling
from napari_reg.io.images import tiff
from napari_reg.quality import Support
from napari_reg.samples.slide import slide_pair
from napari_reg.slides.field import Observations
from napari_reg.slides.refinement import Refinement, Round
from napari_reg.slides.support import CONVINCING, reliability, support_of
from napari_reg.stages.tiles import Tiles


@pytest.fixture(scope="module")
def truth():
    return slide_pair(3400, degrees=140, mirrored=True)


@pytest.fixture(scope="module")
def slides(truth, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    paths = [nr.write_image(own, folder / f"{own.name}.tif") for own in (truth.fixed, truth.moving)]
    return nr.Pair(*map(nr.read_image, paths))


@pytest.fixture(scope="module")
def result(slides):
    return nr.register(slides.fixed, slides.moving)


class Elsewhere(Executor):
    """Passes each task through pickle, as a cluster does."""

    def __init__(self):
        self.sizes = []

    def submit(self, job, *arguments):
        sent, future = pickle.dumps((job, arguments)), Future()
        self.sizes.append(len(sent))
        job, arguments = pickle.loads(sent)
        future.set_result(job(*arguments))
        return future


def outcome(pair, start, **settings):
    return list(Tiles(**settings).run(pair, start))[-1]


def test_slides_are_aligned_to_their_own_pixels_unasked(truth, slides, result):
    assert isinstance(slides.fixed.data, tiff.TiffLevel)
    assert (result.status, result.figures["mirrored"]) == ("ok", True)
    assert result.figures["tiles"]["pixel"] == slides.fixed.grid.spacing[0]
    assert np.percentile(truth.errors(result.transform), 95) < 1


def test_the_lazy_warp_is_the_true_one_with_no_seams(slides, result):
    warped = result.warp(slides.moving)
    assert isinstance(warped.data, lazy.LazyArray)
    part = warped.grid.sublattice((700, 40), (1300, 1700))
    index = slides.moving.grid.world_to_index(result.transform(part.points()))
    theirs = ndimage.map_coordinates(slides.moving.data[..., 1], index.T, float, order=1).T
    assert np.abs(warped.data[1300:2000, 1700:1740, 1] - theirs).max() < 1.5
    halved = lazy.halved(warped.data[1300:2000, 1700:1740], (0, 1), is_label=False)
    assert np.abs(warped.levels[0][650:1000, 850:870] - halved.astype(int)).mean() < 4


def test_a_result_folder_has_the_warped_slide_as_a_pyramid(slides, result, tmp_path):
    with tiling.tiles_on(cluster := Elsewhere()):
        result.save(tmp_path)
    assert 0 < max(cluster.sizes) < 10**6
    back = nr.read_image(tmp_path / "warped.ome.tif")
    assert back.grid.matches(slides.fixed.grid)
    assert (back.is_rgb, len(back.levels)) == (True, 3)
    box = np.s_[1900:2200, 1900:2200]
    assert np.abs(back.data[box] - result.warp(slides.moving).data[box].astype(int)).mean() < 3


def test_tiles_give_the_same_answer_on_another_machine(slides, result):
    start = result.transform @ nr.Affine.translation([4, -3])
    with tiling.tiles_on(cluster := Elsewhere()):
        there = outcome(slides, start, tiles=64).transform
    assert cluster.sizes
    points = slides.fixed.grid.resized((5, 5)).points()
    np.testing.assert_allclose(there(points), outcome(slides, start, tiles=64).transform(points))


def test_tiles_that_match_nothing_leave_the_start_alone(slides, result):
    start = result.transform @ nr.Affine.similarity(90, centre=slides.fixed.grid.centre)
    assert outcome(slides, start).transform is start


def test_a_fragment_that_moved_on_its_own_is_not_borne_out(slides, result):
    pixels = slides.fixed.data[...]
    pixels[1300:2000, 1300:2000] = pixels[1312:2012, 1300:2000]
    torn = nr.Pair(slides.fixed.replace(data=pixels, levels=()), slides.moving)
    places = torn.fixed.grid.index_to_world([[1650, 1650], [1650, 2500]])
    support = support_of(torn, result.transform)
    on_fragment, beside = support.at(places)
    assert on_fragment < -0.5 < 0.5 < beside
    assert np.abs(support.points[support.damage > 0] - places[0]).max() < 250


def shattered(pixels):
    for box in tiling.boxes((3000, 3000), 400):
        down, right = np.random.default_rng(tiling.starts(box)).integers(0, 13, 2)
        pixels[box] = pixels[down:, right:][box]


def broken_off(pixels):
    pixels[:, 2100:] = np.roll(pixels[:, 2100:], 300, axis=0)


@pytest.mark.parametrize(("damage", "moves_glands"), [(shattered, False), (broken_off, True)])
def test_a_slide_that_is_only_partly_aligned_is_not_ok(slides, damage, moves_glands):
    damage(pixels := slides.moving.data[...])
    damaged = slides.moving.replace(data=pixels, levels=())
    result = nr.register(slides.fixed, damaged)
    assert result.status == "doubtful"
    if moves_glands:
        assert support_of(nr.Pair(slides.fixed, damaged), result.transform).agreeing < 0.85


def test_tiles_that_miss_all_over_do_not_speak_but_a_dead_region_does():
    points = nr.Grid.upright((40, 40), 100).points().reshape(-1, 2)
    scattered, region = (
        Support(nr.Affine.identity(2), points, np.where(is_missed, np.nan, 0), 2.0, 100.0)
        for is_missed in (np.random.default_rng(0).random(1600) < 0.4, points[:, 0] < 1600)
    )
    assert reliability(scattered) < 0.7 < CONVINCING < reliability(region)


def test_a_smooth_bend_goes_on_past_the_last_tile():
    lattice = nr.Grid.upright((40, 40), 600)
    places = lattice.points()
    radius = np.linalg.norm(places - lattice.centre, axis=-1) / 600
    true = places + 100 * np.sin(places @ [[1, -2], [2, 1.5]] / 7000)
    noise = np.random.default_rng(0).normal(0, 0.05, places.shape)
    found = Observations(lattice, true + noise, (radius < 15) * 1.0).fitted(nr.Affine.identity(2))
    assert np.linalg.norm(found(places) - true, axis=-1)[radius < 16].max() < 1


def test_a_right_match_at_the_edge_is_taken_though_no_neighbours_bear_it_out(slides, result):
    lattice = slides.fixed.grid.resized((30, 30))
    refinement = Refinement(slides, result.transform, lattice)
    tissue = np.zeros(lattice.shape, bool)
    tissue[10:20, 10:20] = tissue[15, 20:23] = True  # a tongue, whose tip has one neighbour
    refinement.seen.weights[tissue] = 4.0**-2  # as after a coarser round
    found = Round(lattice, tissue, 0.5)
    found.shifts[:] = 0
    assert not found.is_good[15, 22]
    refinement.take(found)
    assert refinement.seen.weights[tissue].min() == 0.5**-2


def test_a_coarse_mask_keeps_tiles_off_what_it_leaves_out(slides, result):
    mask = np.ones((100, 100), bool)
    mask[:, :50] = False
    masked = nr.Pair(slides.fixed.replace(mask=mask), slides.moving)
    support = outcome(masked, result.transform, tiles=256).evidence.support
    assert support.points[:, 0].min() > 0.99 * slides.fixed.grid.centre[0]
    with pytest.raises(nr.InputError, match="same size"):
        slides.fixed.replace(mask=mask[:50])


def test_a_volume_is_refined_too():
    noise = np.random.default_rng(0).normal(size=(120, 120, 120)).astype(np.float32)
    fixed = nr.Image(ndimage.gaussian_filter(noise, 1.5))
    true = nr.Affine.similarity([0.5, -0.5, 0.3], 1.0, [1.5, -1, 2], fixed.grid.centre)
    moving = nr.resample(fixed, true.inverse(), onto=fixed.grid)
    found = outcome(nr.Pair(fixed, moving), nr.Affine.identity(3), tiles=600).transform
    points = fixed.grid.resized((4, 4, 4)).points()
    assert np.linalg.norm(found(points) - true(points), axis=-1).max() < 0.5


def test_specks_at_the_rim_of_a_real_slide_do_not_bend_the_glass_beyond(shared_data):
    folder = shared_data / "formats"
    rows = (folder / "expected.tsv").read_text(encoding="utf-8").splitlines()
    known = json.loads(next(row for row in rows if "axioscan" in row).split("\t")[-1])
    true = nr.Affine(np.vstack([known["aperio_xy_to_this_xy"], [0, 0, 1]]))
    fixed, moving = map(nr.read_image, sorted(folder.glob("wsi/cytology-*")))
    found, points = outcome(nr.Pair(fixed, moving), true).transform, fixed.grid.corners
    assert np.linalg.norm(found(points) - true(points), axis=-1).max() < 2
