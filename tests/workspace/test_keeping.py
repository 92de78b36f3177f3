"""Saved work, autosaves, and scripts that repeat a run."""

import json
import shlex
import weakref
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli.commands import app
from napari_reg.geometry import matrices
from napari_reg.stages import LandmarkFit, Linear
from napari_reg.workspace import Workspace, edits
from napari_reg.workspace.autosave import Autosave, abandoned
from napari_reg.workspace.exporting import Repeat, request_of, result_of
from napari_reg.workspace.placing import Placer
from napari_reg.workspace.project import Project, Snapshot, open_project


def save(workspace, folder):
    Project(folder).save(Snapshot.of(workspace))


def test_the_whole_history_survives_moving_the_folder(slide, finish, tmp_path):
    fixed = nr.read_image(nr.write_image(slide.fixed, tmp_path / "old" / "images" / "shg.tif"))
    workspace = Workspace(fixed, slide.moving, landmarks=slide.landmarks.as_role("fit"))
    workspace.masks = fixed.data > 0, None
    finish(workspace, (LandmarkFit(model="affine"),))
    placer, point = Placer(workspace), slide.landmarks.fixed[0] + 9
    placer.click("fixed", point)
    placer.click("moving", slide.truth(point) + 3)
    workspace.commit(edits.toggle_lock(workspace.state, ["3"]))
    workspace.undo()
    save(workspace, tmp_path / "old" / "work")
    (tmp_path / "old").rename(tmp_path / "new")

    again = open_project(tmp_path / "new" / "work")
    assert again.pair.fixed.path == tmp_path / "new" / "images" / "shg.tif"
    np.testing.assert_array_equal(again.pair.moving.data, slide.moving.data)
    np.testing.assert_array_equal(again.masks[0], workspace.masks[0])
    assert again.history.index == workspace.history.index
    for old, new in zip(workspace.history.states, again.history.states, strict=True):
        assert (new.label, new.locked, new.verdict) == (old.label, old.locked, old.verdict)
        np.testing.assert_array_equal(new.landmarks.moving, old.landmarks.moving)
        np.testing.assert_array_equal(new.transform(point), old.transform(point))


def test_work_saved_in_the_first_format_still_opens():
    workspace = open_project(Path(__file__).parent / "work-v1")
    np.testing.assert_allclose(workspace.state.transform([1, 1]), (3, 2))
    assert workspace.state.verdict
    assert workspace.state.landmarks.complete.tolist() == [True, False]


def test_a_missing_image_is_named_and_can_be_supplied(slide, tmp_path):
    path = nr.write_image(slide.fixed, tmp_path / "shg.tif")
    save(Workspace(nr.read_image(path), slide.moving), tmp_path / "work")
    path.unlink()
    with pytest.raises(nr.InputError, match="'shg' is no longer where it was"):
        open_project(tmp_path / "work")
    assert open_project(tmp_path / "work", {"shg": slide.fixed}.get).pair.fixed.name == "shg"


def test_a_replaced_image_is_noticed_and_judged_afresh(slide, finish, tmp_path):
    path = nr.write_image(slide.moving, tmp_path / "he.tif")
    workspace = Workspace(
        slide.fixed, nr.read_image(path), landmarks=slide.landmarks.as_role("fit")
    )
    finish(workspace, (LandmarkFit(model="affine"),))
    save(workspace, tmp_path / "work")
    same = open_project(tmp_path / "work")
    assert (same.replaced, result_of(same.state, same.pair).status) == ([], "ok")
    nr.write_image(slide.moving.replace(data=slide.moving.data[::-1]), path)
    again = open_project(tmp_path / "work")
    assert (again.replaced, len(again.state.landmarks)) == (["he"], 15)
    save(again, tmp_path / "work")
    for work in (again, open_project(tmp_path / "work")):
        assert result_of(work.state, work.pair).status != "ok"


def test_a_failed_save_names_the_chosen_folder(workspace, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(nr.InputError, match="work' cannot be written"):
        save(workspace, tmp_path / "file" / "work")


def test_newer_damaged_and_foreign_files_are_refused_and_left_alone(workspace, tmp_path):
    save(workspace, tmp_path)
    index = tmp_path / "work.json"
    stored = json.loads(index.read_text())
    outside = stored | {"fixed": stored["fixed"] | {"pixels": "../elsewhere.npy"}}
    for text, words in [
        (json.dumps(stored | {"format_version": 99}), "newer napari-reg"),
        (json.dumps(outside), "damaged"),
        ('{"mine": 1}', "not a napari-reg work"),
    ]:
        index.write_text(text)
        with pytest.raises(nr.InputError, match=words):
            open_project(tmp_path)
    with pytest.raises(nr.InputError):
        save(workspace, tmp_path)
    assert index.read_text() == '{"mine": 1}'


def test_an_autosave_is_offered_only_once_it_is_let_go(registered):
    autosave = Autosave()
    autosave.save(Snapshot.of(registered))
    parts = set(autosave.folder.iterdir())
    autosave.save(Snapshot.of(registered))
    assert set(autosave.folder.iterdir()) == parts  # nothing large was written again
    assert not abandoned()
    autosave.release()
    assert [work.folder for work in abandoned()] == [autosave.folder]
    autosave.discard()
    assert not abandoned()


@pytest.mark.parametrize("let_go", [Autosave.release, Autosave.discard])
def test_an_autosave_that_is_let_go_frees_what_it_wrote(workspace, let_go):
    autosave, workspace.masks = Autosave(), (np.ones((9, 9), bool), None)
    autosave.save(Snapshot.of(workspace))
    mask, workspace.masks = weakref.ref(workspace.masks[0]), (None, None)
    let_go(autosave)
    assert mask() is None


@pytest.mark.parametrize(
    ("kind", "shift", "unit"), [("python", 30, "um"), ("python", 0, "mm"), ("command", 0, "um")]
)
def test_copied_text_repeats_the_run(slide, finish, tmp_path, monkeypatch, kind, shift, unit):
    """With an awkward file name, a layer that was moved, a mask, and a start of the user's."""
    path = nr.write_image(slide.moving, tmp_path / "it's $(an) H&E.tif")
    scale = 1 if unit == "um" else 0.001
    moved, own = matrices.homogeneous(scale * np.eye(2), scale * shift), slide.fixed.grid
    fixed = slide.fixed.replace(grid=nr.Grid(own.shape, moved @ own.affine, unit))
    pairs = nr.Landmarks(matrices.apply(moved, slide.landmarks.fixed), slide.landmarks.moving)
    workspace = Workspace(fixed, nr.read_image(path), landmarks=pairs)
    workspace.commit(edits.set_role(workspace.state, ["2", "3", "4"], "fit"))
    workspace.masks = np.indices(fixed.grid.shape)[0] > 200, None
    finish(workspace, (Linear(levels=1, steps=3),), onward=True)

    repeat = Repeat(workspace.pair, request_of(workspace.state), tmp_path / "inputs")
    assert repeat.files["moving"] == path
    monkeypatch.chdir(tmp_path)
    if kind == "python":
        with pytest.raises(nr.InputError, match="use Copy as Python"):
            repeat.command()
        exec(repeat.python(), {})
    else:
        assert CliRunner().invoke(app, shlex.split(repeat.command())[1:]).exit_code == 0
    found = nr.load_result("aligned").transform(pairs.fixed)
    np.testing.assert_allclose(found, workspace.state.transform(pairs.fixed), atol=1e-3)


def test_a_corrected_alignment_is_saved_as_shown(registered, slide, tmp_path):
    placer, point = Placer(registered), slide.landmarks.fixed[0] + 9
    placer.click("fixed", point)
    placer.click("moving", slide.truth(point) + 3)
    result_of(registered.state, registered.pair).save(tmp_path / "out")
    saved = nr.load_result(tmp_path / "out")
    np.testing.assert_allclose(saved.transform(point), slide.truth(point) + 3, atol=1e-3)
    assert saved.preset.endswith("then by hand")
