import json

import numpy as np
import pytest
import SimpleITK as sitk
from geometry.examples import oblique_grid
from scipy import ndimage
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli import app
from napari_reg.evaluation import evaluate, save_report
from napari_reg.quality import regularity

GRID = nr.Grid((40, 36, 30), np.diag([-0.8, -1.0, 2.0, 1]), "mm", "ras")


def labels_of(grid=GRID, shift=0):
    data = np.zeros(grid.shape, np.uint8)
    data[8 + shift : 18 + shift, 6:30, 4:26] = 3
    data[24 + shift : 34 + shift, 6:30, 4:26] = 7
    return nr.Image(data, grid, is_label=True)


def smooth_field(grid, size, seed=0):
    noise = np.random.default_rng(seed).normal(size=(grid.ndim, *grid.shape))
    noise = ndimage.gaussian_filter(noise, (0, *[4] * grid.ndim))
    return nr.DisplacementField(grid, noise * size / noise.std())


def result_of(transform, **fields):
    grids = {"fixed_grid": GRID, "moving_grid": GRID}
    return nr.Result(transform=transform, status="ok", reason="Fine.", **grids, **fields)


def test_a_known_shift_gives_the_closed_forms_in_millimetres():
    fixed = GRID.index_to_world(np.random.default_rng(0).uniform(5, 25, (10, 3)))
    apart = np.outer(np.arange(1.0, 11), [-0.8, 0, 0])
    one_voxel = nr.Affine.translation([-0.8, 0, 0])

    found = evaluate(
        one_voxel,
        landmarks=nr.Landmarks(fixed, fixed + apart),
        labels=(labels_of(), labels_of(shift=3)),
    )

    assert (found.scores["tre"].before, found["tre"]) == pytest.approx((4.4, 3.6))
    assert found["tre30"] == pytest.approx(0.8 * 8)  # those that began 8, 9 and 10 voxels apart
    assert (found.scores["dice"].before, found["dice"]) == pytest.approx((0.7, 0.8))
    assert found.scores["hd95"].details == pytest.approx({"3": 1.6, "7": 1.6})
    assert found.scores["hd95"].heading == "HD95 (mm)"
    assert (found["sdlogj"], found["ndv"], found["ice"]) == (0, 0, 0)


def test_dice_and_sdlogj_equal_simpleitk_on_its_own_field_file(tmp_path):
    shifts = np.moveaxis(smooth_field(GRID, 0.8).vectors.numpy(), 0, -1).transpose(2, 1, 0, 3)
    field = sitk.GetImageFromArray(shifts.astype(float), isVector=True)
    field.SetSpacing((0.8, 1, 2))
    sitk.WriteImage(field, tmp_path / "warp.nii.gz")
    paths = [nr.write_image(labels_of(shift=n), tmp_path / f"{n}.nii.gz") for n in (0, 2)]

    found = evaluate(tmp_path / "warp.nii.gz", labels=(labels_of(), labels_of(shift=2)))

    ratios = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field))
    assert found["sdlogj"] == pytest.approx(np.log(ratios[1:-1, 1:-1, 1:-1]).std(), rel=1e-3)
    fixed, moving = map(sitk.ReadImage, paths)
    warp, overlap = sitk.DisplacementFieldTransform(field), sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(fixed, sitk.Resample(moving, fixed, warp, sitk.sitkNearestNeighbor))
    expected = {str(label): overlap.GetDiceCoefficient(label) for label in (3, 7)}
    assert found.scores["dice"].details == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("ndim", [2, 3])
def test_slabs_change_no_figure(ndim, monkeypatch):
    grid = oblique_grid(ndim, shape=(45, 20, 16))
    field, mask = smooth_field(grid, 6 * grid.spacing.max()), np.indices(grid.shape)[0] % 5 > 0
    whole = regularity(field, grid, mask)
    monkeypatch.setattr("napari_reg.quality.jacobian._SLAB", 1)

    assert whole.folded_volume > 0
    assert regularity(field, grid, mask) == pytest.approx(whole, rel=1e-2)


def test_a_pleat_folds_its_own_volume_in_cubic_millimetres():
    steps = np.where(np.indices(GRID.shape)[0] > 10, -2.0, 0)
    pleat = nr.DisplacementField(GRID, np.multiply.outer(GRID.affine[:-1, 0], steps))
    assert evaluate(result_of(pleat))["ndv"] == pytest.approx(35 * 29 * 1.6, rel=1e-3)


def test_inverse_consistency_is_the_gap_that_the_way_back_leaves():
    forward, back = nr.Affine.translation([2, 0, 0]), nr.Affine.translation([-2, 0.3, 0.4])
    assert evaluate(result_of(forward), backward=back)["ice"] == pytest.approx(0.5)
    assert evaluate(result_of(smooth_field(GRID, 0.5)))["ice"] == 0


def test_the_residual_of_a_fit_is_never_called_tre():
    points = GRID.index_to_world(np.random.default_rng(1).uniform(5, 25, (6, 3)))
    pairs = nr.Landmarks(points, points + 1)
    still = nr.Affine.identity(3)

    some = evaluate(
        result_of(still, landmarks=pairs.subset([0, 1]).as_role("fit")), landmarks=pairs
    )
    every = evaluate(result_of(still, landmarks=pairs.as_role("fit")), landmarks=pairs)

    assert list(some.scores["tre"].details) == ["3", "4", "5", "6"]
    assert "tre" not in every.scores
    assert "6 landmark pairs steered the fit" in every.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": (labels_of(), None)}, "Only one label map"),
        ({"labels": (labels_of(), np.ones((3, 3, 3)))}, "has the shape"),
        ({"labels": (labels_of(), labels_of().data / 2)}, "not whole"),
        ({"labels": (labels_of(), labels_of().data * 2)}, "no label in common"),
        ({"mask": np.zeros(GRID.shape)}, "mask is empty"),
        ({"fixed": nr.Image(np.ones((9, 9, 9))), "moving": labels_of()}, "not the fixed image"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(nr.InputError, match=cause):
        evaluate(result_of(nr.Affine.identity(3)), **options)


def test_the_report_stands_alone_keeps_text_as_text_and_overwrites_only_its_own(tmp_path):
    image = labels_of().replace(is_label=False, name="<script>alert(1)</script>")
    points = GRID.index_to_world([[9, 9, 9], [20, 20, 20]])
    pairs = nr.Landmarks(points, points + 1, ids=["<img src=x>", "b"])
    found = evaluate(result_of(smooth_field(GRID, 1)), image, image, landmarks=pairs)

    for _ in range(2):
        page = save_report(found, tmp_path / "report").read_text()

    assert "<script" not in page
    assert "&lt;img src=x&gt;" in page
    assert page.count("<img ") == page.count('src="data:image/jpeg') == 2
    assert "http" not in page.replace("http-equiv", "")
    stored = json.loads((tmp_path / "report" / "metrics.json").read_text())
    assert stored["aggregates"]["TRE (mm)"]["mean"] == found["tre"]
    (tmp_path / "report" / "metrics.csv").write_text("with my notes")
    with pytest.raises(nr.InputError, match="would overwrite"):
        save_report(found, tmp_path / "report")


def test_a_mean_says_how_many_pairs_it_lacks_and_a_report_names_no_home(tmp_path):
    (home := tmp_path / "O'Brien" / "study").mkdir(parents=True)
    nr.write_image(nr.Image(np.eye(20)), home / "a.tif")
    sitk.WriteTransform(sitk.TranslationTransform(2), home / "t.tfm")
    (home / "pairs.csv").write_text("fixed,moving,transform\na.tif,a.tif,t.tfm\na.tif,b.tif,t.tfm")

    done = CliRunner().invoke(app, ["evaluate", str(home / "pairs.csv"), "-o", str(home)])

    assert (done.exit_code, "1 of 2" in done.stdout) == (1, True)
    page = (home / "report.html").read_text()
    assert "no file study/b.tif" in page
    assert "Brien" not in page


def test_the_command_scores_foreign_files_as_apply_reads_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, left in (("f", 10), ("m", 16)):
        cells = np.zeros((40, 40), np.uint8)
        cells[10:20, left : left + 6] = 1
        nr.write_image(nr.Image(cells, spacing=500, unit="um"), f"{name}.tif")
        nr.write_image(nr.Image(cells), f"{name}-cells.tif")
    for name, millimetres in (("first.tfm", 1), ("second.tfm", 2)):
        sitk.WriteTransform(sitk.TranslationTransform(2, (millimetres, 0)), name)
    np.savetxt("microns.csv", [[1, 0, 3000], [0, 1, 0], [0, 0, 1]], delimiter=",")
    cells = "--fixed-labels f-cells.tif --moving-labels m-cells.tif"
    images = "--fixed f.tif --moving m.tif --out report"

    for given in ("first.tfm --then second.tfm", "microns.csv --format matrix"):
        done = CliRunner().invoke(app, f"evaluate {given} {cells} {images}")
        assert done.exit_code == 0, done.output
        figures = json.loads((tmp_path / "report" / "metrics.json").read_text())
        assert figures["aggregates"]["Dice"]["mean"] == 1

    unsized = CliRunner().invoke(app, f"evaluate first.tfm --then second.tfm {cells}")
    assert (unsized.exit_code, "no pixel size" in unsized.output) == (2, True)
