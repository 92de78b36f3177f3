import gc
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from batch.cores import QUICK, add_core, fix, run, summary, truth
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.batch import Batch, export_curvealign, run_batch
from napari_reg.batch.record import Record
from napari_reg.cli import app
from napari_reg.io.pair_list import pair_folders
from napari_reg.stages import Linear

pytestmark = pytest.mark.usefixtures("in_process")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_takes_two_folders_to_curvealigns_layout(tmp_path):
    for name in ("good", "=1+1<b>", "broken"):
        folders = add_core(tmp_path, name, mirrored=name != "good")
    add_core(tmp_path, "empty", has_collagen=False)
    (folders[1] / "broken.tif").write_bytes(b"II*\0 cut short")
    shutil.copy(folders[0] / "good.tif", folders[0] / "alone.tif")
    before, out = contents(folders[0]), tmp_path / "out"
    command = list(
        map(str, ["batch", *folders, "--out", out, "--preset", "shg-bf", "--curvealign"])
    )

    preview = CliRunner().invoke(app, [*command, "--dry-run"])
    assert "No partner: SHG/alone.tif" in preview.output
    assert "have no pixel size" in preview.output
    assert not out.exists()
    assert CliRunner().invoke(app, command).exit_code == 1

    rows = summary(out)
    assert (rows["good"]["status"], rows["'=1+1<b>"]["mirrored"]) == ("ok", "yes")
    assert rows["empty"]["status"] != "ok"
    assert "broken.tif" in rows["broken"]["reason"]
    page = (out / "contact-sheet.html").read_text()
    assert page.index(">broken<") < page.index(">good<")
    assert "=1+1&lt;b&gt;" in page
    fixed, moving = truth()
    assert np.abs(nr.load_result(out / "good").transform(fixed) - moving).max() < 1.5
    exported = folders[1] / "HE_registered"
    assert sorted(path.name for path in exported.glob("*.tif")) == ["=1+1<b>.tif", "good.tif"]
    pixels = tifffile.imread(exported / "good.tif")
    assert (pixels.shape, pixels.dtype) == ((256, 256, 3), np.uint8)
    assert (pixels[0, 0] == 255).all()
    assert summary(exported / "napari-reg").keys() == rows.keys()
    assert contents(folders[0]) == before


def test_only_what_changed_is_redone_and_a_fix_outlasts_all_but_other_pixels(tmp_path):
    *_, folders = (add_core(tmp_path / "study", name) for name in "abc")
    batch, worked_on = run(folders, out := tmp_path / "study" / "out", QUICK)
    assert worked_on == ["a", "b", "c"]
    fix(batch, batch.pairs[0])
    batch.decide(batch.pairs[1], "rejected")
    (out / "c" / "notes.txt").write_text("mine")

    os.utime(folders[0] / "b.tif")
    add_core(tmp_path / "study", "c", mirrored=True)
    assert run(folders, out)[1] == ["c"]
    assert summary(out)["b"]["review"] == "rejected"
    assert (out / "c" / "notes.txt").read_text() == "mine"

    moved = shutil.move(shutil.copytree(tmp_path / "study", tmp_path / "copy"), tmp_path / "moved")
    assert run(None, moved / "out")[1] == []
    assert run(None, out, pixel_sizes=(2.6, 1.84))[1] == ["b", "c"]
    assert run(folders, out)[1] == []  # the pixel sizes are remembered
    assert Batch.plan(out, pixel_sizes=(0, None)).pairs[0].fixed_pixel_size is None
    assert run(None, out, [Linear(levels=1, megapixels=0.004)])[1] == ["b", "c"]
    assert nr.load_result(out / "a").preset == "by hand"

    add_core(tmp_path / "study", "a", mirrored=True)
    assert run(None, out)[1] == ["a"]
    assert nr.load_result(out / "a" / "earlier-fix").preset == "by hand"


def test_an_input_that_breaks_does_not_take_its_result_along(tmp_path):
    folders = add_core(tmp_path, "a")
    batch, _ = run(folders, tmp_path / "out", QUICK)
    fix(batch, batch.pairs[0])
    (folders[0] / "a.tif").write_bytes(b"")

    assert run(None, batch.folder)[0].rows()[0].status == "failed"

    add_core(tmp_path, "a")
    assert batch.rows()[0].by_hand


def test_cancelling_keeps_finished_pairs_and_one_run_has_the_folder(tmp_path):
    *_, folders = (add_core(tmp_path, name) for name in "abc")
    batch = Batch.plan(tmp_path / "out", pair_folders(*folders).pairs, QUICK)

    def cancel_after_one(progress):
        if progress.row:
            with pytest.raises(nr.InputError, match="is running"):
                run(None, batch.folder)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch(batch, cancel_after_one)

    waiting = [name for name, row in summary(batch.folder).items() if row["status"] == "waiting"]
    assert len(waiting) == 2
    assert run(None, batch.folder)[1] == waiting


class Killed(BaseException):
    pass


@pytest.mark.parametrize("renames", range(4))
def test_a_kill_while_a_result_is_replaced_leaves_the_old_or_the_new(
    tmp_path, monkeypatch, renames
):
    batch, _ = run(add_core(tmp_path, "a"), tmp_path / "out", QUICK)
    (pair,), rename, count = batch.pairs, Path.rename, iter(range(renames))
    (batch.folder / "a" / "notes.txt").write_text("mine")
    newer = replace(batch.result(pair), reason="Newer.")
    draft = batch.drafts.save(newer, Record.of(pair, batch.preset, batch.folder))

    def rename_until_killed(source, target):
        if next(count, None) is None:
            raise Killed
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_until_killed)
        with pytest.raises(Killed):
            batch.install(pair, draft)

    assert run(None, batch.folder)[1] == []
    assert (batch.result(pair).reason == "Newer.") == (renames >= 2)
    assert (batch.folder / "a" / "notes.txt").read_text() == "mine"
    assert not list(batch.drafts.path.glob("draft-*"))


def test_users_files_are_never_overwritten(tmp_path):
    folders = add_core(tmp_path, "a")
    (tmp_path / "taken" / "a").mkdir(parents=True)
    with pytest.raises(nr.InputError, match="in the way"):
        run(folders, tmp_path / "taken", QUICK)

    batch, _ = run(folders, tmp_path / "out", QUICK)
    (batch.folder / "summary.csv").write_text("with my notes")
    run(None, batch.folder)
    assert (batch.folder / "summary-edited.csv").read_text() == "with my notes"

    batch.decide(batch.pairs[0], "accepted")
    for folder in folders:
        with pytest.raises(nr.InputError, match="would overwrite"):
            export_curvealign(batch, folder)


def test_a_file_name_that_is_not_unicode_does_not_cost_the_summary(tmp_path):
    try:
        folders = add_core(tmp_path, os.fsdecode(b"caf\xe9"))
    except (OSError, UnicodeError):
        pytest.skip("this file system has only Unicode names")
    batch, _ = run(folders, tmp_path / "out", QUICK)
    assert summary(batch.folder)["caf?"]["moving"] == "caf?.tif"


def test_a_finished_pairs_images_are_freed_without_the_garbage_collector(tmp_path):
    folders = add_core(tmp_path, "a")
    gc.collect()
    gc.disable()  # as workers nearly do
    try:
        run(folders, tmp_path / "out", QUICK)
        paths = [own.path for own in gc.get_objects() if type(own) is nr.Image and own.path]
    finally:
        gc.enable()
    assert not [path for path in paths if path.is_relative_to(tmp_path)]
