import numpy as np
import pytest
import SimpleITK as sitk
from shapes.cases import animal, cells, discs, error, motion, pebble

import napari_reg as nr
from napari_reg.pointsets.labels import shape_of_labels
from napari_reg.pointsets.shape import Shape
from napari_reg.samples.creature import Creature
from napari_reg.stages import Linear


def test_a_bent_animal_is_found_at_any_pose_despite_noise_and_strays():
    fixed, moving, truth = animal(3, 1500)
    random = np.random.default_rng(0)
    strays = random.uniform(moving.min(axis=0), moving.max(axis=0), (150, 3))
    noisy = np.vstack([moving + random.normal(0, 0.5, moving.shape), strays])
    result = nr.register_points(fixed, noisy)
    assert error(result.transform, fixed, truth) < 3.5  # it is 170 long
    assert result.status == "ok"
    assert result.figures["folded_share"] == 0
    assert result.jacobian().data.min() > 0


def test_a_part_is_found_in_the_whole():
    fixed, moving, truth = animal(3, 1500, degrees=5)
    front = fixed[:, 0] > 0
    result = nr.register_points(fixed[front], moving)
    assert error(result.transform, fixed[front], truth[front]) < 3.5
    assert result.figures["matched"]["moving"] < 0.7


@pytest.mark.parametrize("regulariser", ["bending", "l2", "total-variation", "smoothness"])
def test_each_regulariser_stiffens_an_outline(regulariser):
    fixed, moving, truth = animal(2, 400, degrees=60)
    supple, stiff = (
        nr.register_points(fixed, moving, regulariser=regulariser, regularisation=weight, steps=0)
        for weight in (0.001, 100)
    )
    assert error(supple.transform, fixed, truth) < 5
    assert supple.figures["mean_distance"] < 0.8 * stiff.figures["mean_distance"]


@pytest.mark.parametrize(("ndim", "scale"), [(2, 1), (2, -3), (3, 1)])
def test_cell_centres_are_matched_one_by_one(ndim, scale):
    fixed, moving, truth = cells(ndim, 800)
    stretch = np.array([scale] + [abs(scale)] * (ndim - 1))
    result = nr.register_points(fixed, moving * stretch)
    shared = fixed[fixed[:, 0] > 0.3 * fixed[:, 0].max()]
    assert error(result.transform, shared, truth(shared) * stretch) < 1.5 * abs(scale)
    assert (result.status, result.figures["mirrored"]) == ("ok", scale < 0)


def test_what_does_not_belong_together_is_not_called_ok():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 300))
    for fixed, moving, why in (
        (*animal(2, 400, species=2)[:2], "same thing"),
        (cells(2, 300)[0], cells(2, 300, seed=1)[0], ""),
        (*np.stack([np.cos(angles), np.sin(angles)], axis=-1), "Another pose"),
    ):
        result = nr.register_points(fixed, moving)
        assert result.status != "ok"
        assert why in result.reason


def test_a_mirror_image_is_doubtful_unless_nothing_could_tell_it_from_the_shape():
    creature, random = Creature.of(3), np.random.default_rng(0)
    first, second = creature.skin(1000, random), creature.skin(1000, random)
    stepping = (creature.posed(side, 3, 20) for side in (first, second))
    result = nr.register_points(next(stepping), next(stepping)[:, ::-1], steps=2)
    assert (result.status, "mirror image fits better" in result.reason) == ("doubtful", True)
    result = nr.register_points(first, second[:, ::-1], steps=2)
    assert (result.status, "not confirm left and right" in result.reason) == ("ok", True)


def test_the_pixels_of_an_outline_are_not_taken_for_things_of_their_own():
    disc = discs().replace(data=discs().data == 1)
    result = nr.register_points(disc, disc)
    assert "Another pose" in result.reason
    assert not result.figures["mirrored"]


def test_a_start_that_folds_is_reported():
    points = cells(2, 100)[0]
    grid = nr.Grid.upright((21, 21), 10.0)
    vectors = np.zeros((2, *grid.shape))
    vectors[0, 8:12, :10] = 40
    fold = nr.DisplacementField(grid, vectors)
    assert "folds" in nr.register_points(points, fold(points), initial=fold).reason


def test_fit_landmarks_settle_a_symmetric_shape_and_check_ones_measure_it():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 300))
    fixed, moving = 50 * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    turn, roles = nr.Affine.similarity(100), ["fit"] * 3 + ["check"] * 5
    landmarks = nr.Landmarks(fixed[:8], turn(fixed[:8]), roles=roles)
    result = nr.register_points(fixed, moving, landmarks=landmarks)
    assert error(result.transform, fixed, turn(fixed)) < 0.5
    assert (result.status, result.figures["tre"]["pairs"]) == ("ok", 5)
    assert error(nr.register_points(fixed, moving, initial=turn).transform, fixed, turn(fixed)) < 1


def test_a_coarse_mesh_gives_its_change_of_volume_in_other_units():
    points, faces = pebble()
    moving = Shape(1000 * motion(3)(1.1 * points), faces, unit="um")
    result = nr.register_points(Shape(points, faces, unit="mm"), moving)
    assert error(result.transform, points, moving.points) < 1500
    assert result.figures["structures"][0]["volume_change_percent"] == pytest.approx(33, abs=4)


def test_label_maps_give_each_structures_growth_and_start_an_image_stage():
    fixed, grown = discs(), discs(1.25)
    turn = nr.Affine.similarity(170, centre=fixed.grid.centre)
    moving = nr.resample(grown, turn, onto=fixed.grid).replace(mask=None)
    result = nr.register_points(fixed, moving)
    changes = [row["volume_change_percent"] for row in result.figures["structures"]]
    growth = 100 * ((grown.data == 3).sum() / (fixed.data == 3).sum() - 1)
    assert changes == pytest.approx([0, 0, growth, 0, 0], abs=4)
    assert (result.warp(moving).data == fixed.data).mean() > 0.98
    pictures = [image.replace(data=image.data * 50.0, is_label=False) for image in (fixed, moving)]
    onward = nr.register(*pictures, [Linear()], initial=result.transform)
    assert (onward.warp(moving).data == fixed.data).mean() > 0.97


def test_labels_that_one_side_lacks_are_named():
    other = discs().replace(data=np.where(discs().data == 5, 7, discs().data))
    assert "the labels 5, 7." in nr.register_points(discs(), other).reason


def test_many_like_objects_are_taken_for_cells():
    mask = np.zeros((100, 100), bool)
    mask[4::10, 6::10] = mask[5::10, 6::10] = True
    shape = shape_of_labels(nr.Image(mask, spacing=2.0))
    assert shape.labels is None
    np.testing.assert_allclose(shape.points[:2], [(12, 9), (32, 9)])
    assert set(shape_of_labels(discs()).labels) == {1, 2, 3, 4, 5}


def test_a_result_is_repeatable_and_survives_saving_also_for_itk(tmp_path):
    fixed, moving, _ = animal(2, 300)
    result = nr.register_points(fixed, moving, clusters=12)
    loaded = nr.load_result(result.save(tmp_path / "out"))
    mapped = nr.register_points(fixed, moving, loaded.recipe).transform(fixed)
    np.testing.assert_array_equal(loaded.transform(fixed), mapped)
    itk = sitk.ReadTransform(str(tmp_path / "out" / "transform_itk.h5"))
    np.testing.assert_allclose([itk.TransformPoint(point) for point in fixed], mapped, atol=1e-3)
    warped = nr.read_points(tmp_path / "out" / "warped.csv")
    np.testing.assert_allclose(result.transform(warped), moving, atol=1e-2)


@pytest.mark.parametrize(
    "points",
    [
        np.eye(4, 3),
        np.arange(40.0).repeat(2).reshape(-1, 2),
        np.random.default_rng(0).random((60, 3)) * (1, 1, 0),
        np.random.default_rng(0).random((12, 2)).repeat(9, axis=0) + 1e7,
    ],
    ids=["four", "line", "plane", "repeats far away"],
)
def test_a_degenerate_cloud_stays_on_itself(points):
    assert error(nr.register_points(points, points).transform, points, points) < 0.02 * np.ptp(
        points
    )


@pytest.mark.parametrize(
    ("fixed", "options", "words"),
    [
        (np.zeros((9, 2)), {}, "one spot"),
        (np.eye(2), {}, "2 points"),
        (np.eye(5, 3), {}, "3D but the moving one 2D"),
        (np.full((9, 2), np.nan), {}, "fixed shape has coordinates that are not numbers"),
        ("cat.ply", {}, "not a table"),
        (np.eye(5, 2)[[0, 1] * 3], {}, "different points"),
        (np.random.default_rng(0).random((9, 2)), {"rings": 0}, "rings"),
        (nr.Image(np.full((9, 9), 0.5)), {}, "not a label map"),
        (nr.Image(np.ones((9, 9))), {}, "no outline"),
        (np.eye(5, 2), {"recipe": 3}, "preset 'shapes'"),
    ],
)
def test_bad_input_is_explained(fixed, options, words):
    with pytest.raises(nr.InputError, match=words):
        nr.register_points(fixed, np.random.default_rng(0).random((9, 2)), **options)


def _at_height(points, z=0.0):
    return np.column_stack([points, np.broadcast_to(z, len(points))])


def test_the_cells_of_a_flat_section_are_judged_as_cells_in_3d_too():
    fixed, moving, truth = cells(2, 300)
    strangers = _at_height(cells(2, 300, seed=1)[0])
    assert nr.register_points(_at_height(fixed), strangers).status != "ok"
    assert nr.register_points(_at_height(fixed), _at_height(moving, 5)).status == "ok"
    result = nr.register_points(fixed, _at_height(moving), "shapes")
    assert error(result.transform, fixed[fixed[:, 0] > 100], truth(fixed[fixed[:, 0] > 100])) < 1.5


@pytest.mark.parametrize(("count", "ndim"), [(5, 2), (8, 2), (8, 3)])
def test_a_few_points_are_ok_only_if_they_are_the_same(count, ndim):
    random = np.random.default_rng(0)
    for fixed, other in random.uniform(0, 100, (3, 2, count, ndim)):
        assert nr.register_points(fixed, other).status != "ok"
    same = motion(ndim)(fixed) + random.normal(0, 1, fixed.shape)
    assert nr.register_points(fixed, same).status == "ok"


def test_a_lattice_or_a_line_does_not_settle_the_pose():
    lattice = 10.0 * np.indices((12, 15)).reshape(2, -1).T
    assert nr.register_points(lattice[45:], lattice[:-45]).status == "doubtful"
    assert nr.register_points(lattice, lattice, initial=nr.Affine.identity(2)).status == "ok"
    line = np.random.default_rng(0).random((60, 1)) * (100, 0, 0)
    assert "one line" in nr.register_points(line, motion(3)(line)).reason


def test_an_unstated_change_of_scale_is_told():
    fixed = cells(2, 100)[0]
    assert "1000 times the size" in nr.register_points(fixed, 1000 * fixed).reason


def test_limbs_that_touch_do_not_lead_the_match_astray():
    figure, random = Creature.of(2, 2), np.random.default_rng(2)
    fixed, other = figure.skin(400, random), figure.skin(400, random)
    moving, truth = (motion(2)(figure.posed(side, 32, 50)) for side in (other, fixed))
    assert error(nr.register_points(fixed, moving).transform, fixed, truth) < 5
