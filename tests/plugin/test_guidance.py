"""Keypoints, the support map, suggested landmarks, synthesis and a second contrast."""

import numpy as np
from qtpy.QtWidgets import QApplication
from scipy import ndimage
from stages.scenes import error, pair_under, wave

import napari_reg as nr
from napari_reg.samples import SAMPLES
from napari_reg.workspace.project import Project, Snapshot, open_project


def test_keypoints_show_their_matches_and_one_click_makes_landmarks(user, tmp_path):
    sample = SAMPLES["shg-bf"]()
    user.open_pair(sample.fixed, sample.moving)
    user.click(user.dock.registering.keypoints)
    layer, matches = user.viewer.layers["Matches"], user.state.outcome.matches
    inliers = layer.features["inlier"].to_numpy()
    np.testing.assert_allclose(layer.data[:, ::-1], matches.fixed, atol=1e-6)
    assert inliers.sum() > 50
    assert not inliers.all()
    assert (layer.face_color[inliers][0] != layer.face_color[~inliers][0]).any()
    misses = np.linalg.norm(sample.truth(matches.fixed) - matches.moving, axis=1)
    assert np.median(misses[inliers]) < 3 < np.median(misses[~inliers])

    user.click(user.dock.check.adopt)
    pairs = user.state.landmarks
    assert list(pairs.roles) == ["fit"] * 8
    assert np.linalg.norm(sample.truth(pairs.fixed) - pairs.moving, axis=1).max() < 6
    assert user.dock.bench.measures.tre is None
    rows, columns = sample.moving.grid.world_to_index(pairs.moving).round().astype(int).T
    assert (
        ndimage.minimum_filter(sample.moving.data[..., 1], 9)[rows, columns] < 220
    ).all()  # tissue
    assert np.ptp(pairs.fixed, axis=0).min() > 300
    Project(tmp_path).save(Snapshot.of(user.work.workspace))
    np.testing.assert_allclose(open_project(tmp_path).state.outcome.matches.fixed, matches.fixed)
    user.click(user.dock.landmarks.undo)
    assert not user.state.landmarks


def test_a_torn_part_shows_on_the_support_map_and_gets_the_suggestion(user):
    sample = SAMPLES["shg-bf"]()
    torn = sample.fixed.data.copy()
    torn[:200] = np.roll(torn[:200], 9, axis=1)
    user.open_pair(sample.fixed.replace(data=torn), sample.moving)
    user.work.workspace.add_landmarks(sample.landmarks.as_role("fit"), "The untorn truth")
    user.wait()
    assert user.verdict.startswith("Doubtful")

    user.choose(user.dock.check.extra, "Support")
    shown = user.viewer.layers["Support"]

    def at(row, column):
        return shown.get_value(sample.fixed.grid.index_to_world([row, column])[::-1], world=True)

    assert at(120, 250) < -0.5 < 0.5 < at(380, 250)
    user.click(user.dock.check.suggest)
    point = user.state.landmarks.fixed[-1]
    assert user.dock.bench.view == "side by side"
    assert sample.fixed.grid.world_to_index(point)[0] < 200
    user.click_point("moving", sample.truth(point))
    assert user.state.landmarks.complete.all()


def test_auto_says_what_it_chose_and_the_synthesis_lies_on_the_fixed_layer(user):
    sample = SAMPLES["shg-bf"]()
    user.open_pair(sample.fixed, sample.moving)
    user.click(user.dock.registering.go)
    assert "so 'shg-bf' ran" in user.dock.check.figures.notes.text()
    assert not user.dock.check.suggest.isVisible()
    user.unfold(user.dock.export)
    user.click(user.dock.export.synthesise)
    made, fixed = user.viewer.layers[-1], user.dock.pairing.layer("fixed")
    np.testing.assert_allclose(made.extent.world, fixed.extent.world)
    assert np.corrcoef(made.data.ravel(), np.sqrt(sample.fixed.data).ravel())[0, 1] > 0.8


def test_a_second_contrast_is_used_saved_and_repeated(user, tmp_path, monkeypatch):
    truth = wave(2, 3)
    fixed, moving = pair_under(truth)
    grid = nr.Grid.upright(fixed.grid.shape, unit="um")
    whole = nr.resample(moving, nr.Affine.identity(2), onto=fixed.grid).data
    left = np.indices(grid.shape)[1] < 85
    first, second = (nr.Image(np.where(side, whole, 0.5), grid) for side in (left, ~left))
    user.open_pair(nr.Image(fixed.data, grid), first)
    user.add(second.replace(name="T2"))
    user.unfold(user.dock.pair)
    user.choose(user.dock.pair.details["moving"].contrast_combo, "T2")
    user.choose(user.dock.registering.preset, "histology")
    user.click(user.dock.registering.go)
    centred = nr.Affine(fixed.grid.affine @ grid.inverse_affine)
    found = user.state.transform.with_units(None, None)
    assert error(centred @ found @ centred.inverse(), truth) < 1

    Project(tmp_path).save(Snapshot.of(user.work.workspace))
    np.testing.assert_array_equal(open_project(tmp_path).contrasts[0].data, second.data)
    user.unfold(user.dock.export)
    user.click(user.dock.export.copy_python)
    monkeypatch.chdir(tmp_path)
    repeated = {}
    exec(QApplication.clipboard().text(), repeated)
    np.testing.assert_allclose(
        repeated["result"].transform(grid.centre), found(grid.centre), atol=0.05
    )
