"""Brain shift between an oblique ultrasound fan and a whole-head MRI."""

import nibabel
import numpy as np
import pytest
from plugin.user import CTRL, RIGHT
from qtpy.QtCore import QPoint

import napari_reg as nr
from napari_reg.samples import mri_us


@pytest.fixture(scope="module")
def sample():
    return mri_us()


def test_from_loading_to_inspecting_the_warp(user, sample, tmp_path):
    dock, viewer, pairs = user.dock, user.viewer, sample.landmarks
    for side in ("fixed", "moving"):
        path = nr.write_image(getattr(sample, side), tmp_path / f"{side}.nii")
        user.pick_file(dock.pair.open_buttons[side], path)
    assert user.work.workspace.pair.fixed.grid.matches(sample.fixed.grid)

    # Landmarks: loaded, with one outside, and placed in three linked views.
    stray = nr.Landmarks([*pairs.fixed, (900, 0, 0)], [*pairs.moving, pairs.moving[0]])
    user.pick_file(dock.landmarks.load, nr.write_landmarks(stray, tmp_path / "pairs.csv"))
    assert "outside the fixed image (16)" in user.message
    user.click_row(15)
    user.press("Delete")
    start = np.linalg.norm(pairs.fixed - pairs.moving, axis=1)
    assert user.tre("before") == pytest.approx(start.mean(), abs=0.01)

    user.press("N")
    user.press("H")
    user.unfold(dock.landmarks)
    user.choose(dock.landmarks.role, "Check: measure")
    views = user.work.navigator.viewpoints
    target = views["fixed"].focus + views["fixed"].axes.T @ (6, -9, 11)
    for surface, point in (("fixed", target), ("moving", sample.truth(target))):
        user.click_point(surface, point, cut=1, button=RIGHT)  # brings the axial cut there
        user.click_point(surface, point, cut=0)
    np.testing.assert_allclose(user.state.landmarks.fixed[-1], target, atol=0.6)
    np.testing.assert_allclose(user.state.landmarks.moving[-1], sample.truth(target), atol=0.6)
    focus = views["fixed"].focus
    user.wheel("fixed", 2, CTRL)
    assert np.linalg.norm(views["fixed"].focus - focus) > 0.5
    np.testing.assert_allclose(views["moving"].focus, views["fixed"].focus, atol=1e-6)
    user.press("N")

    # Register, leaving out a painted cavity.
    fixed_layer = dock.pairing.layer("fixed")
    cavity = viewer.add_labels(
        np.zeros(fixed_layer.data.shape, np.uint8),
        name="cavity",
        **{name: getattr(fixed_layer, name) for name in ("scale", "translate", "units")},
    )
    cavity.data[tuple(slice(size // 2, size // 2 + 6) for size in cavity.data.shape)] = 1
    user.unfold(dock.pair)
    user.choose(dock.pair.details["fixed"].mask_combo, "Leave out cavity")
    assert "masked by 'cavity'" in dock.pair.note.text()
    user.choose(dock.registering.preset, "mri-us")
    user.click(dock.registering.go)
    assert (~user.state.outcome.request.masks[0]).sum() == 6**3

    assert dock.check.figures.course.isVisible()

    # The error: in all, and at the worst pair.
    errors = np.linalg.norm(
        user.state.transform(user.state.landmarks.fixed) - user.state.landmarks.moving, axis=1
    )
    assert errors.mean() < start.mean() / 3
    for name, statistic in (("mean", np.mean), ("median", np.median), ("worst", np.max)):
        assert user.tre("now", name) == pytest.approx(statistic(errors), abs=0.01)
    assert dock.check.figures.cells["title", "title"].text() == "TRE (mm)"
    user.click_row(int(errors.argmax()))
    shown = np.append(viewer.dims.point[0], viewer.scene.camera.center[1:])
    there = (user.work.taken["fixed"].to_world @ np.append(shown, 1))[:3]
    np.testing.assert_allclose(there, user.state.landmarks.fixed[errors.argmax()], atol=0.6)

    in_slice = viewer.layers["Landmarks"].border_color[:16, 3] > 0
    assert in_slice[errors.argmax()]
    assert in_slice.sum() < 8
    assert viewer.layers["Landmarks"].size.argmax() == errors.argmax()

    # The warp: maps inside the fan alone, and labels that follow.
    for title in ("Displacement", "Grid", "Arrows", "Jacobian"):
        user.choose(dock.check.extra, title)
        assert len(viewer.layers[title].data)
    jacobian = viewer.layers["Jacobian"].data
    assert 0.8 < np.nanmedian(jacobian) < 1.25
    assert np.isnan(jacobian[0, 0])
    assert "moving larger" in dock.check.legend.legend.high
    assert "no folds" in dock.check.figures.notes.text()

    grid = sample.moving.grid
    tumour = np.linalg.norm(grid.points() - pairs.moving[0], axis=-1) < 6
    path = nr.write_image(nr.Image(tumour.astype(np.uint8) * 7, grid), tmp_path / "tumour.nii")
    user.drop(path)
    user.unfold(dock.export)
    assert not dock.export.made.save.isEnabled()
    user.choose(dock.export.layer, "tumour")
    user.click(dock.export.apply)
    carried = viewer.layers["tumour on fixed"]
    assert set(np.unique(carried.data)) == {0, 7}
    assert not viewer.layers["tumour"].visible
    middle = carried.data_to_world(np.argwhere(carried.data).mean(axis=0))
    there = (user.work.taken["fixed"].to_world @ np.append(middle, 1))[:3]
    assert np.linalg.norm(there - pairs.fixed[0]) < 2

    # Saved, they lie voxel for voxel on the ultrasound's file, and replace no input.
    user.pick_file(dock.export.made.save, tmp_path / "carried")
    saved, fan = (nibabel.load(tmp_path / name) for name in ("carried.nii.gz", "fixed.nii"))
    assert (saved.shape, saved.get_data_dtype()) == (fan.shape, np.uint8)
    np.testing.assert_allclose(saved.affine, fan.affine, atol=1e-4)
    middle = nibabel.affines.apply_affine(saved.affine, np.argwhere(saved.get_fdata()).mean(axis=0))
    np.testing.assert_allclose(middle, there, atol=1e-3)
    for own in (path, tmp_path / "fixed.nii"):
        user.pick_file(dock.export.made.save, own)
        assert "is an input" in user.message

    user.choose(dock.export.layer, "tumour on fixed")
    assert dock.export.direction.value == "fixed"
    viewer.layers.remove(carried)
    assert not dock.export.made.save.isEnabled()


def test_a_worse_result_is_called_worse_and_history_goes_back(user, sample):
    user.click(user.dock.pair.sample_buttons["mri-us"])
    dock, before = user.dock, user.tre()
    user.click(dock.landmarks.view_buttons["side by side"])
    focus = user.work.navigator.viewpoints["fixed"].focus
    axes = user.work.navigator.viewpoints["fixed"].axes
    user.click_point("fixed", focus - 12 * axes[1])
    user.click_point("moving", focus + 12 * axes[1])
    worse = user.tre()
    assert worse > before
    assert not user.verdict.startswith("OK")

    user.unfold(dock.check)
    history = dock.check.history
    user.click(history.viewport(), QPoint(30, 5))
    user.click(dock.check.compare)
    assert (user.tre("before"), user.tre()) == (before, worse)
    assert "The other step green" in dock.check.key.text()
    user.click(dock.check.go_back)
    assert user.tre() == before
    assert history.count() == 3
