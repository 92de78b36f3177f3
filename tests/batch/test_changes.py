"""What a rerun must notice, and what it must not lose."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from batch.cores import QUICK, add_core, fix, run

import napari_reg as nr
from napari_reg.batch import Batch
from napari_reg.batch.fingerprint import Fingerprint
from napari_reg.batch.preview import notes_on
from napari_reg.networks import weights_file
from napari_reg.stages import Linear

pytestmark = pytest.mark.usefixtures("in_process")


def test_weights_are_an_input_wherever_the_batch_is_resumed(tmp_path, monkeypatch):
    folders = add_core(study := tmp_path / "study", "a")
    (study / "mine.safetensors").write_bytes(b"first")
    monkeypatch.chdir(study)
    recipe = [Linear(levels=1, megapixels=0.005, weights="mine.safetensors")]
    assert run(folders, "out", recipe)[1] == ["a"]

    monkeypatch.chdir(tmp_path)
    moved = study.rename(tmp_path / "moved")
    assert run(None, moved / "out")[1] == []
    (moved / "mine.safetensors").write_bytes(b"retrained")
    batch, worked_on = run(None, moved / "out")
    assert worked_on == ["a"]
    assert batch.preset[0].weights == str(moved / "mine.safetensors")

    shipped = next(weights_file.SHIPPED.glob("*.safetensors")).stem
    assert Batch.plan(batch.folder, preset=[Linear(weights=shipped)]).preset[0].weights == shipped


def test_a_result_outlasts_an_unplugged_disk_but_does_not_stand_for_another_file(tmp_path):
    folders = add_core(tmp_path, "a")
    batch, _ = run(folders, tmp_path / "out", QUICK)
    mistyped = [replace(batch.pairs[0], moving=tmp_path / "rescan" / "a.tif")]

    assert "There is no file" in next(notes_on(Batch.plan(batch.folder, mistyped)))
    assert run(mistyped, batch.folder)[0].rows()[0].status == "failed"

    shutil.rmtree(folders[1])
    assert batch.rows()[0].has_result


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no change time")
def test_other_pixels_are_noticed_under_the_same_size_and_date(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(np.zeros((4, 4), "u1")), tmp_path / "data.mhd")
    header, data = (tmp_path / "data.mhd").rename(tmp_path / "scan.mhd"), tmp_path / "data.raw"
    before, known = data.stat(), Fingerprint.of(header, tmp_path)

    while data.stat().st_ctime_ns == before.st_ctime_ns:
        data.write_bytes(bytes(range(16)))
        os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` does

    assert not known.fits(header, tmp_path)


def test_renamed_cores_keep_their_fix_and_review(tmp_path):
    folders = add_core(tmp_path, "HE1")
    add_core(tmp_path, "HE2", mirrored=True)
    batch, _ = run(folders, tmp_path / "out", QUICK)
    fix(batch, batch.pairs[0])
    batch.decide(batch.pairs[1], "rejected")
    for path in [path for folder in folders for path in folder.iterdir()]:
        path.rename(path.with_name(path.name.replace("HE", "core")))
    add_core(tmp_path, "new", has_collagen=False)

    batch, worked_on = run(folders, batch.folder)

    assert worked_on == ["new"]
    assert [(row.by_hand, row.decision) for row in batch.rows()[:2]] == [
        (True, "accepted"),
        (False, "rejected"),
    ]


def test_a_fix_is_neither_spoilt_by_a_slip_nor_dropped_with_a_damaged_record(tmp_path):
    *_, folders = (add_core(tmp_path, name) for name in "ab")
    batch, _ = run(folders, tmp_path / "out", QUICK)
    fix(batch, batch.pairs[0])
    with pytest.raises(nr.InputError, match="no decision"):
        batch.decide(batch.pairs[0], "reject")
    with pytest.raises(nr.InputError, match="was made on"):
        batch.save_fix(batch.pairs[0], batch.result(batch.pairs[1]))

    (batch.folder / "a" / "pair.json").write_text("{")

    assert run(None, batch.folder)[1] == ["a"]
    assert nr.load_result(batch.folder / "a" / "earlier-fix").preset == "by hand"


def test_a_rerun_with_other_settings_loses_no_review(tmp_path):
    *_, folders = (add_core(tmp_path, name) for name in "ab")
    first, second = ([Linear(levels=1, megapixels=size)] for size in (0.005, 0.004))
    batch, _ = run(folders, tmp_path / "out", first)
    batch.decide(batch.pairs[0], "accepted")
    batch.decide(batch.pairs[1], "rejected")

    batch, _ = run(None, batch.folder, second)
    for pair in batch.pairs:
        replace(batch.result(pair), status="ok").save(batch.place_of(pair))
    assert [(row.decision, row.passes) for row in batch.rows()] == [("", True), ("", False)]
    assert "You rejected" in batch.rows()[1].reason

    batch, _ = run(None, batch.folder, first)
    assert [row.decision for row in batch.rows()] == ["accepted", "rejected"]


def test_another_study_with_the_same_names_does_not_replace_the_results(tmp_path):
    batch, _ = run(add_core(tmp_path / "first", "a"), tmp_path / "out", QUICK)
    with pytest.raises(nr.InputError, match="results of other images"):
        run(add_core(tmp_path / "second", "a", mirrored=True), batch.folder)
    assert run(add_core(tmp_path / "copy", "a"), batch.folder)[1] == []
