"""A small simulated data set, scored here again straight from the challenge's definitions."""

import itertools
import json

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli import app
from napari_reg.evaluation import evaluate_learn2reg, evaluate_pairs, write_submission
from napari_reg.io.learn2reg import read_task
from napari_reg.io.pair_list import read_pair_list

SHAPE, SPACING, CASES = (20, 18, 16), (1.5, 1.0, 2.0), ("0001", "0002", "0003")
AFFINE = np.diag([*SPACING, 1])
MEASURES = [
    {"name": "LogJacDetStd", "metric": "sdlogj"},
    {"name": "NDV", "metric": "ndv"},
    {"name": "TRE_lm", "metric": "tre", "dest": "landmarks"},
    {"name": "DSC", "metric": "dice", "labels": [1, 2, 9]},
    {"name": "HD95", "metric": "hd95", "labels": [1, 2, 9]},
]


def save(data, path):
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(data, AFFINE), path)


def load(root, kind, case, modality):
    path = root / f"{kind}Tr" / f"Toy_{case}_000{modality}"
    if kind == "landmarks":
        return np.loadtxt(f"{path}.csv", delimiter=",")
    return nibabel.load(f"{path}.nii.gz").get_fdata()


@pytest.fixture
def root(tmp_path):
    random, root = np.random.default_rng(0), tmp_path / "images of Toy"
    (root / "landmarksTr").mkdir(parents=True)
    for name in (f"Toy_{case}_000{modality}" for case in CASES for modality in (0, 1)):
        noise = ndimage.gaussian_filter(random.normal(size=SHAPE), 2)
        save(noise.astype(np.float32), root / "imagesTr" / f"{name}.nii.gz")
        save(
            np.digitize(noise, [-0.03, 0, 0.04]).astype("u1"), root / "labelsTr" / f"{name}.nii.gz"
        )
        save((noise > -0.02).astype("u1"), root / "masksTr" / f"{name}.nii.gz")
        np.savetxt(
            root / "landmarksTr" / f"{name}.csv", random.uniform(1, 14, (10, 3)), delimiter=","
        )
    pairs = [
        {side: f"./imagesTr/Toy_{case}_000{n}.nii.gz" for n, side in enumerate(("fixed", "moving"))}
        for case in CASES
    ]
    (root / "Toy_dataset.json").write_text(json.dumps({"name": "Toy", "registration_val": pairs}))
    config = {"task_name": "Toy", "eval_pairs": pairs, "evaluation_methods": MEASURES}
    (tmp_path / "config.json").write_text(json.dumps(config | {"masked_evaluation": True}))
    return root


def submit(folder, size):
    folder.mkdir()
    for seed, case in enumerate(CASES):
        noise = np.random.default_rng(seed).normal(size=(*SHAPE, 3))
        field = np.round(2 * size * ndimage.gaussian_filter(noise, (1, 1, 1, 0))) / 2  # with ties
        np.savez(folder / f"disp_{case}_{case}.npz", field.astype(np.float16))
    return folder


def folded_percent(positions, mask):
    def step(*offset):
        return np.roll(positions, np.negative(offset), (0, 1, 2)) - positions

    frames = [
        [sign * step(*sign * axis) for sign, axis in zip(signs, np.eye(3, dtype=int))]
        for signs in itertools.product((1, -1), repeat=3)
    ]
    frames.append([step(-1, -1, 0), step(-1, 0, -1), step(0, -1, -1)])
    frames.append([step(1, 1, 0), step(0, 1, 1), step(1, 0, 1)])
    negative = sum(np.minimum(np.linalg.det(np.stack(frame, -1)), 0) for frame in frames)
    inner = (slice(1, -1),) * 3
    return -100 * negative[inner][mask[inner]].mean() / 12


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_score_follows_the_challenge_with_its_quirks(root, tmp_path):
    peer = pytest.importorskip("surface_distance")
    fields = submit(tmp_path / "fields", 8)

    found = evaluate_learn2reg(fields, root, tmp_path / "config.json")

    for case, ours in zip(CASES, found.cases, strict=True):
        field = np.load(fields / f"disp_{case}_{case}.npz")["arr_0"].astype(float)
        positions = np.moveaxis(np.indices(SHAPE), 0, -1) + field
        fixed, moving = (load(root, "landmarks", case, n) for n in (0, 1))
        moved = fixed.T + [ndimage.map_coordinates(field[..., k], fixed.T) for k in range(3)]
        errors = np.linalg.norm((moved.T - moving) * SPACING, axis=1)
        hardest = np.argsort(np.linalg.norm((fixed - moving) * SPACING, axis=1))[-3:]
        ratios = np.linalg.det(np.stack(np.gradient(positions, axis=(0, 1, 2)), -1))
        inner = (slice(2, -2),) * 3
        logs = np.log((ratios + 3).clip(1e-9))[inner][load(root, "masks", case, 0)[inner] > 0]
        labels = load(root, "labels", case, 0)
        warped = ndimage.map_coordinates(
            load(root, "labels", case, 1), np.moveaxis(positions, -1, 0), order=0
        )
        both = [(labels == label, warped == label) for label in (1, 2)]
        surfaces = [peer.compute_surface_distances(*pair, np.ones(3)) for pair in both]
        assert ours.name == f"{case}_0000<--{case}_0001"
        assert ours["NDV"] > 1
        assert {key: ours[key] for key in ours.scores} == pytest.approx(
            {
                "LogJacDetStd": logs.std(),
                "num_foldings": 0,
                "NDV": folded_percent(positions, load(root, "images", case, 1) > 0),
                "TRE_lm": errors.mean(),
                "TRE30_lm": errors[hardest].mean(),
                "DSC": np.mean([peer.compute_dice_coefficient(*pair) for pair in both]),
                "HD95": np.mean([peer.compute_robust_hausdorff(own, 95) for own in surfaces]),
            }
        )
    summary = found.aggregates()
    assert summary["TRE_lm (mm)"]["30"] == np.quantile(found["TRE_lm"], 0.7)
    assert summary["HD95 (voxels)"]["30"] == np.quantile(found["HD95"], 0.3)


def test_our_results_become_a_submission_that_scores_as_they_do(root, tmp_path):
    turn = nr.Affine.similarity((0, 0, 5), shift=(1, 2, -1)).with_units("mm", "mm")
    for pair in read_pair_list(root / "Toy_dataset.json"):
        grids = {"fixed_grid": pair.read()[0].grid, "moving_grid": pair.read()[1].grid}
        nr.Result(transform=turn, status="ok", reason="", **grids).save(
            tmp_path / "ours" / pair.name
        )

    fields = write_submission(tmp_path / "ours", root, tmp_path / "fields")

    assert nibabel.load(fields / "disp_0002_0002.nii.gz").shape == (*SHAPE, 3)
    physical = evaluate_pairs(tmp_path / "ours", root / "Toy_dataset.json")
    for folder in (fields, tmp_path / "ours"):
        assert evaluate_learn2reg(folder, root)["TRE_lm"] == pytest.approx(
            physical["tre"], abs=0.01
        )
    with pytest.raises(nr.InputError, match="exists already"):
        write_submission(tmp_path / "ours", root, fields)


def test_landmarks_as_label_images_are_compared_by_centroid_in_voxels(root, tmp_path):
    for case, modality in itertools.product(CASES, (0, 1)):
        spots = np.zeros(SHAPE, "u1")
        spots[4 + 3 * modality : 7 + 3 * modality, 5:8, 5:8] = 1
        save(spots, root / "landmarksTr" / f"Toy_{case}_000{modality}.nii.gz")
        field = np.broadcast_to(np.float32([1, 0, 0])[:, None, None, None], (3, *SHAPE))
        save(field, tmp_path / "fields" / f"disp_{case}_{case}.nii.gz")

    score = evaluate_learn2reg(tmp_path / "fields", root).cases[0].scores["TRE_lm"]

    assert (score.before, score.value, score.unit) == (3, 2, "voxels")


def test_fields_are_named_as_each_task_wants(tmp_path):
    pairs = [
        {"fixed": "imagesTr/R_0098_0000.nii.gz", "moving": f"imagesTr/R_0098_000{n}.nii.gz"}
        for n in (1, 2)
    ]
    names = {}
    for task in ("ReMIND2Reg", "Other"):
        (tmp_path / "dataset.json").write_text(
            json.dumps({"name": task, "registration_val": pairs})
        )
        names[task] = [case.field_names[0] for case in read_task(tmp_path).cases]
    assert names["ReMIND2Reg"] == ["disp_0098_0000_0098_0001", "disp_0098_0000_0098_0002"]
    assert names["Other"] == ["disp_0098_0098", "disp_0098_0000_0098_0002"]


def test_the_command_ranks_submissions_and_names_a_missing_field(root, tmp_path):
    folders = [
        submit(tmp_path / name, size) for name, size in (("calm", 3), ("wild", 20), ("cut", 1))
    ]
    (folders[2] / "disp_0002_0002.npz").unlink()
    options = ["--learn2reg", root, "--rank-by", "sdlogj", "--out", tmp_path / "report"]

    run = CliRunner().invoke(app, list(map(str, ["evaluate", *folders, *options])))

    assert run.exit_code == 1
    assert "'cut' has nothing called 'disp_0002_0002'" in run.stderr
    places = json.loads((tmp_path / "report" / "metrics.json").read_text())["ranking"]
    assert [place["method"] for place in places] == ["calm", "wild", "cut"]
    assert [place["overall"] for place in places] == pytest.approx([1, 0.55, 0.1])


@pytest.mark.parametrize("depth", ["", ",0"])
def test_a_flat_task_is_scored_in_its_plane(tmp_path, depth):
    (tmp_path / "landmarksTr").mkdir()
    for modality, point in enumerate(("4,5", "7,9")):
        save(np.ones((20, 18, 1), "u1"), tmp_path / "imagesTr" / f"F_0001_000{modality}.nii.gz")
        (tmp_path / "landmarksTr" / f"F_0001_000{modality}.csv").write_text(f"{point}{depth}\n" * 2)
    pair = {"fixed": "imagesTr/F_0001_0000.nii.gz", "moving": "imagesTr/F_0001_0001.nii.gz"}
    (tmp_path / "F_dataset.json").write_text(json.dumps({"registration_val": [pair]}))
    save(np.tile(np.float32([1, 0]), (20, 18, 1, 1)), tmp_path / "in" / "disp_0001_0001.nii.gz")

    (case,) = evaluate_learn2reg(tmp_path / "in", tmp_path).cases

    assert (case.problem, case["TRE_lm"]) == ("", pytest.approx(np.hypot(2 * 1.5, 4)))
