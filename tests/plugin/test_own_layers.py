"""The dock with layers that the user made, changed or opened with another reader."""

import dask.array as da
import numpy as np
import pytest

import napari_reg as nr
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


def test_labels_can_be_chosen_as_the_pair_but_are_never_taken_for_it(user):
    disc = np.hypot(*np.indices((80, 80)) - 40) < 20
    for side in ("fixed", "moving"):
        user.viewer.add_labels(disc.astype(int), name=side)
    user.wait()
    assert not user.dock.pairing.chosen
    for side, combo in user.dock.pair.combos.items():
        user.choose(combo, side)
    assert tuple(user.viewer.layers["Overlay"].data[40, 40]) == (255,) * 4


def test_a_picture_beside_a_volume_is_a_message(user):
    user.open_pair(nr.Image(picture((20, 20))), nr.Image(picture((20, 20, 20))))
    assert "choose two 2D images or two volumes" in user.message
    assert not user.dock.registering.go.isEnabled()
