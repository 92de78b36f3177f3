"""An SHG core and its H&E: try one, look at it, and rescue it by hand."""

import numpy as np
import pytest
import tifffile
from plugin.user import CTRL, SHIFT
from qtpy.QtCore import QPoint

import napari_reg as nr
from napari_reg.samples import shg_bf
from napari_reg.workspace.views.scene import BLENDS


@pytest.fixture(scope="module")
def sample():
    return shg_bf()


def true_error(user, sample):
    points = sample.landmarks.fixed
    return np.linalg.norm(user.state.transform(points) - sample.truth(points), axis=1).mean()


def place(user, sample, point):
    user.click_point("fixed", point)
    user.click_point("moving", sample.truth(user.state.landmarks.fixed[-1]))


def test_one_core_is_aligned_looked_at_and_saved(user, sample, tmp_path):
    dock, shg, stain = user.dock, tmp_path / "shg.tif", tmp_path / "he.tif"
    nr.write_image(sample.fixed, shg)
    tifffile.imwrite(stain, sample.moving.data)
    original = shg.read_bytes()
    assert "Choose a fixed" in dock.registering.go.toolTip()
    user.pick_file(dock.pair.open_buttons["fixed"], shg)
    user.pick_file(dock.pair.open_buttons["moving"], stain)

    assert "No pixel size for moving" in dock.pair.note.text()
    user.unfold(dock.pair)
    size = f"{sample.moving.grid.spacing[0]:g}".replace(".", ",")
    user.type_in(dock.pair.details["moving"].size_field, size)
    assert not dock.pair.note.isVisible()
    user.click(dock.pair.fold)

    user.choose(dock.registering.preset, "shg-bf")
    user.click(dock.registering.go)
    assert true_error(user, sample) < 1
    assert user.state.verdict.reason in user.verdict
    assert "Preset shg-bf" in dock.check.figures.notes.text()

    user.viewer.scene.camera.zoom = 3 / sample.fixed.grid.spacing[0]
    user.wait()
    overlay, seen = user.viewer.layers["Overlay"], set()
    np.testing.assert_allclose(overlay.scale, sample.fixed.grid.spacing)  # native resolution
    user.click(dock.check.figures.notes)
    for _ in BLENDS:
        seen.add((dock.check.blend.currentText(), overlay.data.tobytes()))
        user.press("W")
    assert len({name for name, _ in seen}) == len({pixels for _, pixels in seen}) == len(BLENDS)
    user.choose(dock.check.blend, "Flicker")
    first = overlay.data.tobytes()
    user.qtbot.waitUntil(lambda: overlay.data.tobytes() != first, timeout=30_000)
    user.choose(dock.check.blend, "Blend")

    user.pick_file(dock.export.save, tmp_path / "out")
    warped = tifffile.imread(next((tmp_path / "out").glob("*.tif")))
    assert (warped.shape, warped.dtype) == ((*sample.fixed.grid.shape, 3), np.uint8)
    assert shg.read_bytes() == original


def test_stages_can_be_edited_and_left_out(user, sample):
    user.open_pair(sample.fixed, sample.moving)
    section = user.dock.registering
    user.unfold(section)
    first, *rest = section.forms
    user.unfold(first)
    user.choose(first.fields["model"].native, "rigid")
    for form in rest:
        user.click(form.included, QPoint(8, form.included.height() // 2))
    user.click(section.go)
    linear = user.state.transform.matrix[:2, :2]
    np.testing.assert_allclose(linear @ linear.T, np.eye(2), atol=1e-4)
    assert true_error(user, sample) < 10


def test_a_core_is_rescued_by_hand(user, sample):
    user.open_pair(sample.fixed, sample.moving)
    dock, points = user.dock, sample.landmarks.fixed
    user.click(dock.landmarks.view_buttons["side by side"])
    user.click_point("fixed", points[1])
    assert "moving image" in dock.area.advice.text()
    user.press("Escape")
    assert not user.state.landmarks
    for point in points[1:5]:
        place(user, sample, point)
    by_hand = true_error(user, sample)
    assert by_hand < 10
    assert "each left out" in dock.check.figures.notes.text()
    assert "by hand" in user.verdict

    user.press("N")
    user.click(user.window.centralWidget())  # so that the key goes through napari's canvas
    user.press("G")
    assert true_error(user, sample) < min(by_hand, 1)
    assert "No TRE" in dock.check.figures.notes.text()  # every pair steered the run
    assert not dock.area.isVisible()
    user.press("Z", CTRL)
    assert not user.state.verdict


def test_points_are_predicted_snapped_dragged_and_undone(user, sample):
    user.open_pair(sample.fixed, sample.moving)
    dock, points = user.dock, sample.landmarks.fixed
    user.click(dock.landmarks.view_buttons["side by side"])
    for point in points[1:4]:
        place(user, sample, point)

    user.click_point("fixed", points[7])
    expected = user.state.transform(user.state.landmarks.fixed[-1])
    user.press("J")
    np.testing.assert_allclose(user.state.landmarks.moving[-1], expected)

    def miss():
        pairs = user.state.landmarks
        return np.linalg.norm(sample.truth(pairs.fixed[-1]) - pairs.moving[-1])

    before, pixels, tre = user.state, user.pane("overlay").scene.pixels, user.tre()

    def follows():
        assert user.pane("overlay").scene.transform is user.state.transform
        assert not np.array_equal(user.pane("overlay").scene.pixels, pixels)
        assert user.tre() != tre
        assert dock.check.figures.course.errors[-1][1] == pytest.approx(user.tre(), abs=0.06)

    user.drag("moving", expected, (8, 0), midway=follows)
    dragged = user.state
    assert miss() > 4
    user.press("Z", CTRL)
    assert user.state is before
    user.press("Z", CTRL | SHIFT)
    assert user.state is dragged
    user.press("K")
    assert miss() < 1.5

    user.press("Q")
    locked = user.state
    user.drag("fixed", locked.landmarks.fixed[-1], (20, 0))
    user.press("Delete")
    assert "locked" in user.message
    assert user.state is locked
    user.press("Q")
    user.press("U")
    assert user.column(1) == ["fit", "fit", "fit", "check"]
    user.press("Delete")
    assert user.column(0) == ["1", "2", "3"]


def test_the_warped_image_is_clicked_and_pulled(user, sample):
    user.open_pair(sample.fixed, sample.moving)
    user.click(user.dock.registering.go)
    automatic, points = user.state.transform, sample.landmarks.fixed
    user.click(user.dock.landmarks.view_buttons["overlaid"])
    pixel = user.pane("overlay").plane().spacing[0]

    user.drag("overlay", points[0], (10, 0), SHIFT)
    pairs = user.state.landmarks
    np.testing.assert_allclose(pairs.moving[0], automatic(points[0]), atol=pixel)
    np.testing.assert_allclose(pairs.fixed[0] - points[0], (10 * pixel, 0), atol=pixel)
    np.testing.assert_allclose(user.state.transform(pairs.fixed), pairs.moving, atol=1e-3)
    np.testing.assert_allclose(user.state.transform(points[1:5]), automatic(points[1:5]))

    user.click_point("overlay", points[2])
    user.click_point("overlay", points[2] + 5)
    np.testing.assert_allclose(user.state.landmarks.moving[1], automatic(points[2] + 5), atol=pixel)


def test_pairs_are_renamed_sorted_and_exported(user, sample, tmp_path):
    user.open_pair(sample.fixed, sample.moving)
    section, wrong = user.dock.landmarks, sample.landmarks.moving.copy()
    wrong[6] += 30
    nr.write_landmarks(nr.Landmarks(sample.landmarks.fixed, wrong, roles="fit"), tmp_path / "a.csv")
    user.pick_file(section.load, tmp_path / "a.csv")
    user.unfold(section)
    user.choose(section.model, "Affine")
    header = section.table.horizontalHeader()
    for _ in range(2):
        user.click(header.viewport(), QPoint(header.sectionPosition(3) + 20, 5))
        user.qtbot.wait(500)  # or it would be a double click
    assert (user.column(0)[0], user.column(4)[0]) == ("7", "suspect")

    user.click_row(0, column=0)
    user.press("F2")
    user.type_in(user.window.focusWidget(), "<b>gland")
    user.click_row(0)
    user.click(section.edit_buttons["Off"])
    assert user.tre() < 0.1
    user.pick_file(section.export, tmp_path / "b.csv")
    saved = nr.read_landmarks(tmp_path / "b.csv")
    assert (saved.ids[6], saved.roles[6]) == ("<b>gland", "off")

    nr.write_landmarks(sample.landmarks, tmp_path / "c.csv")
    user.pick_file(section.second, tmp_path / "c.csv")
    assert "annotators differ by 0.00 µm" in user.dock.check.figures.notes.text()
