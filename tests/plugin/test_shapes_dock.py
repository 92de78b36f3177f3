"""The Shapes dock, and tuning from a dock."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog
from shapes.cases import cells, discs, motion, pebble
from tuning.pairs import bent_pairs

import napari_reg as nr
from napari_reg.plugin.layers.showing import layer_data
from napari_reg.recipes import read_recipe, write_preset
from napari_reg.stages import Deformable, Shapes


@pytest.fixture
def dock(window):
    dock = window.window.add_plugin_dock_widget("napari-reg", "Shapes")[1]
    yield dock
    window.window.remove_dock_widget(dock)
    window.dims.ndisplay = 2
    window.layers.clear()


@pytest.fixture
def press(qtbot, monkeypatch):
    def press(owner, button, file=None):
        for dialog in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(file), ""))
        assert button.isEnabled()
        QTest.mouseClick(button, Qt.MouseButton.LeftButton)
        qtbot.waitUntil(lambda: owner.is_idle, timeout=180_000)

    return press


def test_cell_centres_align_the_images_that_they_lie_on(window, dock, press, tmp_path):
    fixed, moving, truth = cells(2, 300)
    moving = moving + 500
    for name, points in ("<b>a", fixed), ("b", moving):
        spots = np.zeros((800, 800), np.float32)
        spots[tuple(points[:, ::-1].round().astype(int).T)] = 1
        window.add_image(spots, name=f"{name} image")
        window.add_points(points[:, ::-1], name=name)
    for combo, place in zip(dock.choices.images.values(), (1, 2)):
        combo.setCurrentIndex(place)
    press(dock, dock.go)
    assert dock.report.verdict.text().startswith("OK")
    shared = dock.report.layer.data[:, 1] < 0.8 * fixed[:, 0].max()
    misses = truth(dock.report.layer.data[shared, ::-1]) + 500 - moving[shared]
    assert np.linalg.norm(misses, axis=1).mean() < 1.5
    assert len(np.unique(dock.report.layer.face_color, axis=0)) > 20
    press(dock, dock.warp)
    assert window.layers[-1].name == "b image on <b>a image"
    press(dock, dock.save, tmp_path / "out")
    assert nr.load_result(tmp_path / "out").fixed_grid.shape == (800, 800)


def test_labels_give_a_table_and_a_cancelled_run_changes_nothing(window, dock, press, tmp_path):
    assert not dock.go.isEnabled()
    for image in discs(), discs(1.25):
        data, settings, _ = layer_data(image)
        window.add_labels(data, **settings)
    press(dock, dock.presets.load, write_preset([Shapes(rings=4)], tmp_path / "mine.json"))
    press(dock, dock.go)
    assert dock.report.outcome.result.recipe[0].rings == 4
    assert float(dock.report.table.item(2, 3).text()) == pytest.approx(60, abs=4)
    outcome, layers = dock.report.outcome, list(window.layers)
    dock.go.click()
    dock.presets._read(tmp_path / "missing.json")  # which must not hide Cancel
    assert dock.cancel.isVisibleTo(dock)
    press(dock, dock.cancel)
    assert (dock.report.outcome, list(window.layers)) == (outcome, layers)


def test_surfaces_from_files_come_to_lie_on_each_other(window, dock, press, tmp_path):
    points, faces = pebble()
    for name, vertices in ("a.ply", points), ("b.obj", motion(3)(points)):
        window.open(nr.write_shape(nr.Shape(vertices, faces), tmp_path / name), plugin="napari-reg")
    press(dock, dock.go)
    np.testing.assert_allclose(dock.report.layer.vertices, window.layers[0].vertices, atol=1)


def test_a_tuned_preset_is_saved_and_then_runs_in_the_register_dock(user, press, tmp_path):
    pytest.importorskip("botorch")
    table, section = bent_pairs(tmp_path, 2), user.dock.registering
    user.open_pair(*(nr.read_image(tmp_path / f"{side}0.tif") for side in "fm"))
    stiff = write_preset([Deformable(smoothness=2, steps=(6, 6))], tmp_path / "stiff.json")
    user.pick_file(section.presets.load, stiff)
    user.click(section.presets.tune)
    tuning = section.presets.window
    tuning.evaluations.setValue(5)
    press(tuning, tuning.pairs, table)
    press(tuning, tuning.start, tmp_path / "tuned.json")
    assert "a gain of" in tuning.message.text()
    assert len(tuning.plot.trials) == 5
    tuning.close()
    user.click(section.go)
    assert section.preset.value == "tuned.json"
    assert list(user.state.outcome.stages) == read_recipe(tmp_path / "tuned.json")
