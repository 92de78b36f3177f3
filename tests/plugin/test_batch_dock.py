"""A collagen lab's whole study: two folders in, a reviewed HE_registered out."""

import csv

import numpy as np
import pytest
import tifffile
from batch.cores import QUICK, Threads, add_core, truth
from plugin.user import User
from qtpy.QtWidgets import QFileDialog

import napari_reg as nr
from napari_reg.plugin.review.dock import open_batch_dock
from napari_reg.plugin.widgets import Text


class Reviewer(User):
    """Has the Batch dock beside the workbench."""

    batch = None

    def wait(self):
        for _ in range(2):
            super().wait()
            self.qtbot.waitUntil(lambda: not self.batch or self.batch.is_idle, timeout=180_000)

    def pick_folder(self, button, path):
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        self.click(button)

    @property
    def listed(self):
        model = self.batch.review.list.model()
        return [model.index(row).data() for row in range(model.rowCount())]

    @property
    def sees(self):
        """The widget on top, in the middle of napari's canvas."""
        return self.window.childAt(self.window.centralWidget().geometry().center())

    def go_to(self, name):
        place = [text.partition("\n")[0] for text in self.listed].index(name)
        view = self.batch.review.list
        self.click(view.viewport(), view.visualRect(view.model().index(place)).center())


@pytest.fixture
def user(window, qtbot, monkeypatch, state_directory):
    monkeypatch.setattr("napari_reg.batch.running.LocalWorkers", Threads)
    user = Reviewer(window, qtbot, monkeypatch)
    user.batch = open_batch_dock(window)
    user.wait()
    yield user
    window.window.remove_dock_widget(user.batch)
    user.close_dock()
    window.layers.clear()


def test_a_study_goes_from_two_folders_to_curvealign(user, tmp_path):
    for name in ("a_HE", "b", "c", "<i>broken"):
        shg, stains = add_core(tmp_path, name, mirrored=name == "c")
    add_core(tmp_path, "faint", has_collagen=False)
    (stains / "<i>broken.tif").write_bytes(b"")
    (stains / "alone.tif").touch()
    originals = {path: path.read_bytes() for path in shg.iterdir()}
    setup, review, handover = user.batch.setup, user.batch.review, user.batch.handover

    user.pick_folder(setup.folder_buttons["fixed"], shg)
    user.pick_folder(setup.folder_buttons["moving"], stains)
    first = setup.table.topLevelItem(0)
    assert (first.text(0), first.text(1)) == ("no partner", "alone.tif")
    assert "'a_HE.tif'" in setup.notes.text()
    assert "no pixel size" in setup.size_note.text()
    user.type_in(setup.sizes["fixed"], "large")
    assert "no pixel size" in user.batch.message.text()
    user.type_in(setup.sizes["fixed"], "2,6")
    assert not user.batch.message.text()
    user.type_in(setup.sizes["moving"], "1.84")
    assert not setup.size_note.isVisible()

    user.click(
        setup.table.viewport(), setup.table.visualItemRect(setup.table.topLevelItem(3)).center()
    )
    user.click(setup.try_button)
    assert user.work.workspace.pair.moving.name == "b"
    user.choose(user.dock.registering.preset, "shg-bf")
    user.click(user.dock.registering.go)
    user.click(handover.banner.confirm)
    assert "5 to register with the preset shg-bf" in setup.notes.text()
    assert not (tmp_path / "HE-aligned").exists()

    user.click(setup.run_button)
    assert [text.partition("\n")[0] for text in user.listed[:2]] == ["<i>broken", "faint"]
    assert user.sees is review.view
    user.press("Space")
    assert review.view.shown.painter.pair.fixed.name == "faint"

    user.press("F")
    assert not [own for own in user.dock.findChildren(Text) if "Unsaved" in own.text()]
    assert user.sees is not review.view
    user.click(user.dock.landmarks.view_buttons["side by side"])
    fixed, moving = truth()[0] * 2.6, truth()[1] * 1.84
    for row in range(1, 5):
        user.click_point("fixed", fixed[row])
        user.click_point("moving", moving[row])
    user.click(handover.banner.confirm)
    assert "fixed by hand" in user.listed[1]
    assert user.sees is review.view
    assert np.abs(review.view.shown.transform(fixed) - moving).mean() < 10

    user.go_to("b")
    user.press("R")
    user.press("W")
    accepted = user.batch.study.current.name
    user.press("A")
    user.click(review.export)
    exported = stains / "HE_registered"
    assert sorted(path.name for path in exported.glob("*.tif")) == [
        "a_HE.tif",
        "c.tif",
        "faint.tif",
    ]
    assert tifffile.imread(exported / "faint.tif").shape == (256, 256, 3)
    with (tmp_path / "HE-aligned" / "summary.csv").open(encoding="utf-8-sig") as file:
        reviews = {row["name"]: row["review"] for row in csv.DictReader(file) if row["review"]}
    assert reviews == {"b": "rejected", "faint": "accepted", accepted: "accepted"}

    user.click(user.batch.tabs.tabBar(), user.batch.tabs.tabBar().tabRect(0).center())
    assert user.sees is not review.view
    user.click(setup.run_button)
    assert nr.load_result(tmp_path / "HE-aligned" / "faint").landmarks.roles == ("fit",) * 4
    assert {path: path.read_bytes() for path in shg.iterdir()} == originals


def test_a_lists_own_sizes_masks_start_and_stages_hold_in_the_dock(user, tmp_path):
    add_core(tmp_path, "a")
    mask = np.zeros((256, 256), np.uint8)
    mask[50:200] = 1
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    shift = nr.Affine.translation([4, 2])
    nr.write_transform(shift, tmp_path / "start.npz")
    setup = user.batch.setup
    for name, size in (("first", 2.0), ("second", 3.0)):
        (listed := tmp_path / f"{name}.csv").write_text(
            "fixed,moving,fixed_mask,transform,fixed_pixel_size\n"
            f"SHG/a.tif,HE/a.tif,mask.tif,start.npz,{size}\n"
        )
        nr.register_batch(listed, tmp_path / f"{name}-aligned", QUICK)
        user.monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, own=listed: [str(own)])
        user.click(setup.list_button)
        assert setup.planned.pairs[0].fixed_pixel_size == (size,)
        assert setup.sizes["fixed"].text() == str(size)

    user.click(setup.try_button)
    user.click(user.dock.registering.go)

    request = user.work.workspace.state.outcome.request
    assert request.recipe == QUICK
    np.testing.assert_allclose(request.initial.matrix, shift.matrix)
    np.testing.assert_array_equal(request.masks[0], mask)
