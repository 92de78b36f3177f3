import numpy as np
import pytest
import tifffile
from batch.cores import QUICK, add_core, fix, run, summary
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.batch import export_curvealign
from napari_reg.cli import app
from napari_reg.io.pair_list import pair_folders

pytestmark = pytest.mark.usefixtures("in_process")


def test_an_export_follows_the_review_and_makes_deep_pixels_eight_bit(tmp_path):
    folders = add_core(tmp_path, "a")
    stain = tifffile.imread(folders[1] / "a.tif")
    tifffile.imwrite(folders[1] / "a.tif", stain.astype(np.uint16) * 16, photometric="rgb")
    batch, _ = run(folders, tmp_path / "out", QUICK)
    fix(batch, batch.pairs[0])

    exported = export_curvealign(batch).folder / "a.tif"

    assert np.abs(tifffile.imread(exported) - stain[4:260, 3:259].astype(int)).max() <= 1
    batch.decide(batch.pairs[0], "rejected")
    assert export_curvealign(batch).left_out == {"a": "rejected"}
    assert not exported.exists()
    assert summary(batch.folder)["a"]["review"] == "rejected"


def test_an_export_spares_another_batchs_cores_and_its_own_inputs(tmp_path):
    *_, folders = (add_core(tmp_path, name) for name in "ab")
    for pair in pair_folders(*folders).pairs:
        batch, _ = run([pair], tmp_path / f"out-{pair.name}", QUICK)
        batch.decide(pair, "accepted")
        exported = export_curvealign(batch).folder

    assert sorted(path.name for path in exported.glob("*.tif")) == ["a.tif", "b.tif"]
    assert (exported / "napari-reg" / "a.transform.npz").exists()
    again, _ = run((folders[0], exported), tmp_path / "again", QUICK)
    with pytest.raises(nr.InputError, match="overwrite the input"):
        export_curvealign(again, exported)


def test_an_export_that_cannot_work_is_refused_before_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        add_core(tmp_path / name, name)
    rows = "".join(f"{name}/SHG/{name}.tif,{name}/HE/{name}.tif\n" for name in "ab")
    (tmp_path / "pairs.csv").write_text(f"fixed,moving\n{rows}")

    said = CliRunner().invoke(app, ["batch", "pairs.csv", "--out", "out", "--curvealign"])

    assert (said.exit_code, "several folders" in said.output) == (2, True)
    assert not (tmp_path / "out").exists()
