"""The dock with layers that the user made, changed or opened with another reader."""

import dask.array as da
import numpy as np
import pytest
import tifffile

import napari_reg as nr
from napari_reg.geometry import matrices
from napari_reg.samples import shg_bf


def picture(shape, seed=0):
    return np.random.default_rng(seed).integers(1, 255, shape, np.uint8)


def test_the_dock_fits_a_laptop_screen_in_both_themes(user):
    user.viewer.open_sample("napari-reg", "shg-bf")
    user.wait()
    user.click(user.dock.registering.go)
    assert user.tre() < 1
    user.choose(user.dock.check.extra, "Jacobian")
    area = user.dock.scroll_area
    for theme in ("light", "dark"):
        user.viewer.theme = theme
        user.wait()
        assert user.window.height() <= 730
        assert area.verticalScrollBar().maximum() == 0
        assert area.widget().width() <= area.viewport().width()


def test_a_time_point_of_a_lazy_series_is_chosen(user):
    series = picture((6, 40, 50))
    user.viewer.add_image(picture((40, 50)), name="still")
    user.viewer.add_image(da.from_array(series), name="series")
    user.wait()
    user.unfold(user.dock.pair)
    user.type_in(user.dock.pair.details["moving"].axis_fields[0], "4")
    np.testing.assert_array_equal(user.work.workspace.pair.moving.data, series[4])
    user.choose(user.dock.check.blend, "Swipe")
    np.testing.assert_allclose(
        user.viewer.layers["Overlay"].data[:, 30:, 0], series[4, :, 30:], atol=3
    )


def test_landmarks_stay_on_their_pixels_when_a_layer_is_rescaled_or_swapped(user):
    sample = shg_bf()
    user.open_pair(sample.fixed, sample.moving)
    user.work.workspace.add_landmarks(sample.landmarks.as_role("fit"), "Import")
    user.dock.pairing.layer("moving").scale *= 2
    user.wait()
    grid = user.work.workspace.pair.moving.grid
    np.testing.assert_allclose(grid.spacing, 2 * sample.moving.grid.spacing)
    index = sample.moving.grid.world_to_index(sample.landmarks.moving)
    np.testing.assert_allclose(
        grid.world_to_index(user.state.transform(sample.landmarks.fixed)), index
    )

    user.unfold(user.dock.pair)
    user.click(user.dock.pair.swap)
    np.testing.assert_allclose(user.state.landmarks.moving, sample.landmarks.fixed)


@pytest.mark.parametrize("units", [("mm", "um"), ("um", "mm"), ("mm", "pixel")])
def test_the_overlay_lies_on_the_fixed_layer_whatever_the_units(user, units):
    fixed = np.zeros((60, 80), np.uint8)
    fixed[10:30, 50:70] = 255
    size = {"mm": 0.002, "um": 2, "pixel": 1}
    placed = {"rotate": 20, "translate": np.array((30, -50)) * size[units[0]]}
    user.viewer.add_image(fixed, scale=[size[units[0]]] * 2, units=units[0], **placed)
    user.viewer.add_image(0 * fixed, scale=[size[units[1]]] * 2, units=units[1], visible=False)
    user.wait()
    ours = user.viewer.screenshot(canvas_only=True, flash=False)[..., 1] > 128
    user.choose(user.dock.check.blend, "Original layers")
    naparis = user.viewer.screenshot(canvas_only=True, flash=False)[..., 1] > 128
    assert naparis.sum() > 5000
    assert (ours & naparis).sum() > 0.9 * (ours | naparis).sum()


def test_the_panes_open_on_the_canvass_place_and_hand_theirs_back(user):
    user.viewer.add_image(picture((300, 400)), scale=(2, 2), translate=(50, 0), units="nm")
    user.viewer.add_image(picture((300, 400)), scale=(2, 2), units="nm")
    user.wait()
    camera = user.viewer.scene.camera
    camera.center, camera.zoom = (0, 200, 600), 5
    user.click(user.dock.landmarks.view_buttons["overlaid"])
    view = user.work.navigator.viewpoints["fixed"]
    np.testing.assert_allclose(view.centre, (0.6, 0.2))  # in µm
    assert 0.1 < view.width < 0.2
    user.work.navigator.pan("fixed", np.array([-0.1, 0.05]))
    user.click(user.dock.landmarks.view_buttons["overlaid"])
    np.testing.assert_allclose(camera.center[1:], (250, 500))
    assert camera.zoom == pytest.approx(5, rel=0.2)


def test_labels_can_be_chosen_as_the_pair_but_are_never_taken_for_it(user):
    disc = np.hypot(*np.indices((80, 80)) - 40) < 20
    for side in ("fixed", "moving"):
        user.viewer.add_labels(disc.astype(int), name=side)
    user.wait()
    assert not user.dock.pairing.chosen
    for side, combo in user.dock.pair.combos.items():
        user.choose(combo, side)
    assert tuple(user.viewer.layers["Overlay"].data[40, 40]) == (255,) * 4


def test_a_picture_beside_a_scan_is_a_message(user):
    user.open_pair(nr.Image(picture((20, 20))), nr.Image(picture((20, 20, 20)), affine=np.eye(4)))
    assert "choose two 2D images or two volumes" in user.message
    assert not user.dock.registering.go.isEnabled()


def test_a_stack_from_a_file_gives_a_slice_beside_a_picture_only(user, tmp_path):
    stack, pair = picture((7, 40, 50)), user.dock.pair
    path = nr.write_image(nr.Image(stack, spacing=(0.5, 0.5, 2)), tmp_path / "stack.tif")
    user.pick_file(pair.open_buttons["fixed"], path)
    user.dock.pairing.choose("moving", *user.add(nr.Image(picture((40, 50)))))
    np.testing.assert_array_equal(user.work.workspace.pair.fixed.data, stack[3])
    user.unfold(pair)
    user.type_in(pair.details["fixed"].axis_fields[0], "5")
    np.testing.assert_array_equal(user.work.workspace.pair.fixed.data, stack[5])
    np.testing.assert_allclose(user.work.workspace.pair.fixed.grid.spacing, 0.5)
    user.pick_file(pair.open_buttons["moving"], path)
    assert user.work.workspace.pair.ndim == 3
    for title, ndim in (("One 2D image of a series", 2), ("A volume", 3)):
        user.choose(pair.details["fixed"].kinds, title)
        assert user.work.workspace.pair.ndim == ndim


def test_only_a_series_has_time_points_and_a_missing_one_keeps_the_pair(user, tmp_path):
    series, pair = picture((2, 40, 50)), user.dock.pair
    for side, data, axes in (("fixed", series[0], "YX"), ("moving", series, "TYX")):
        tifffile.imwrite(tmp_path / f"{side}.tif", data, imagej=True, metadata={"axes": axes})
        user.pick_file(pair.open_buttons[side], tmp_path / f"{side}.tif")
    user.unfold(pair)
    assert not hasattr(pair.details["fixed"], "time_field")
    for time in "12":
        user.type_in(pair.details["moving"].time_field, time)
        np.testing.assert_array_equal(user.work.workspace.pair.moving.data, series[1])
    assert "no time point 2" in user.message


@pytest.mark.parametrize("side", ["fixed", "moving"])
def test_a_mask_is_painted_on_the_whole_of_its_own_image(user, side):
    affine = np.diag([1.0, 2, 3, 1])
    user.open_pair(*(nr.Image(picture((20, 24, size)), affine=affine) for size in (28, 30)))
    user.viewer.scene.camera.zoom *= 4
    user.viewer.add_labels(np.zeros((9, 9), np.uint8), name="flat")
    user.unfold(user.dock.pair)
    assert user.dock.pair.details[side].mask_combo.count() == 1
    user.click(user.dock.pair.details[side].paint)
    mask, taken = user.viewer.layers.selection.active, user.work.taken[side]
    assert mask.mode == "paint"
    mask.data[2, 3, 4] = 1
    user.dock.pairing.read_masks(user.work)
    left_out = ~user.work.workspace.masks[side == "moving"]
    assert taken.image.data[left_out].tolist() == [taken.layer.data[2, 3, 4]]


def test_rolled_axes_keep_the_slices_the_framing_and_the_head_up(user):
    data = np.zeros((20, 30, 40), np.uint8)
    data[..., 30:] = 200  # superior
    affine = matrices.homogeneous(np.diag([1.0, 1, 2]), (0, 0, -900))
    user.open_pair(nr.Image(data, affine=affine), nr.Image(data, affine=affine))
    user.viewer.dims.roll()
    user.wait()
    assert user.viewer.dims.nsteps == (40, 30, 20)
    lit = user.viewer.screenshot(canvas_only=True, flash=False)[..., 1] > 128
    assert lit.mean() > 0.03
    sides = user.viewer.canvas.overlays["napari_reg_sides"]
    assert sides.text == "Patient's anterior at the left, superior at the top"
    assert np.argwhere(lit)[:, 0].mean() < len(lit) / 3
    user.viewer.dims.order = (0, 1, 2)
    user.wait()
    assert sides.text == "Patient's right at the left, anterior at the top"
    for ndisplay in (3, 2):
        user.viewer.dims.ndisplay = ndisplay
        user.wait()
        assert ("is for slices" in user.message, sides.visible) == (ndisplay == 3, ndisplay == 2)
    user.viewer.dims.roll()
    user.wait()
    user.close_dock()
    assert (user.viewer.scene.camera.orientation2d[0], sides.visible) == ("down", False)
    user.viewer.dims.order = (0, 1, 2)


def test_the_next_pair_hides_the_last_and_is_named_by_its_folder(user, tmp_path):
    for core in ("A1", "D2"):
        for side, button in user.dock.pair.open_buttons.items():
            path = nr.write_image(nr.Image(picture((40, 50))), tmp_path / core / f"{side}.tif")
            user.pick_file(button, path)
        user.work.workspace.add_landmarks(nr.Landmarks([[1, 2]], [[3, 4]]), "Import")
        user.wait()
    assert [layer.name for layer in user.viewer.layers if layer.visible] == ["Overlay", "Landmarks"]
    assert user.dock.pairing.layer("moving").name == "moving (D2)"
    assert not user.dock.offer.isVisible()
    user.viewer.layers.remove("moving")
    user.wait()
    assert "fixed and moving," in user.dock.offer_text.text()
    user.close_dock()
    assert all(layer.visible for layer in user.viewer.layers)
