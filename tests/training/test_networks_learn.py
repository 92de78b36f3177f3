"""Small networks learn small problems, and what they learn is usable as a stage."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import ndimage
from simulated_gpu import DEVICE, simulated_gpu
from torch.overrides import TorchFunctionMode
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli import app
from napari_reg.cli.train import _without_folders
from napari_reg.geometry.preparation import Preparation
from napari_reg.networks import weights_file
from napari_reg.stages import Network, Pose
from napari_reg.training import devices, loop
from napari_reg.training.deformation_setup import deformation_task
from napari_reg.training.features import FeatureTask, SimulatedStream, simulated_example
from napari_reg.training.pose import PoseTask
from napari_reg.training.simulated_tissue import Simulator
from napari_reg.training.subjects import list_files, load_subjects

SMALL = {"size": 32, "stride": 1, "widths": (8, 8)}


def phantom(seed, ndim=2, side=40, play=0.04):
    """A disc with a bright and a dark spot inside, whose places and sizes vary. And its labels."""
    random, index = np.random.default_rng(seed), np.indices([side] * ndim).T / side
    labels = np.zeros([side] * ndim, np.uint8)
    for label, (centre, radius) in enumerate([(0.5, 0.38), (0.36, 0.12), (0.62, 0.09)], start=1):
        offsets = index - centre - random.uniform(-play, play, ndim)
        labels[np.linalg.norm(offsets, axis=-1) < radius * random.uniform(0.9, 1.1)] = label
    values = ndimage.gaussian_filter(np.float32([0, 0.5, 1, 0.15])[labels], 0.7)
    return nr.Image(values), nr.Image(labels, is_label=True)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    home = tmp_path_factory.mktemp("images")
    for seed in range(12):
        image, labels = phantom(seed)
        nr.write_image(image, home / f"plain/{seed}.tif")
        nr.write_image(image, home / f"labelled/S{seed}.TIF")
        nr.write_image(labels, home / f"labelled/s{seed}_Seg.tif")
    for seed in range(8):
        nr.write_image(phantom(seed, 3, 24, play=0.09)[1], home / f"volumes/{seed}.nii.gz")
    return home


@pytest.fixture(autouse=True)
def folder(images, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(images, tmp_path, dirs_exist_ok=True))


def scores_of(task, steps, out="net.safetensors", **options):
    run = loop.train(task, Path(out), steps, device="cpu", **options)
    return [progress.score for progress in run if progress.score is not None]


def train(line):
    return CliRunner().invoke(app, ["train", *line.split()], catch_exceptions=False)


@pytest.mark.parametrize(
    "shape",
    [
        {"architecture": "voxelmorph"},
        {"architecture": "rp-net"},
        {"architecture": "dual-prnet"},
        {"architecture": "symmetric"},
        {"architecture": "dual-prnet", "steerable": True},
    ],
    ids=str,
)
def test_each_architecture_learns_to_align_subjects_that_it_never_saw(shape):
    task = deformation_task(Path("labelled"), smoothness=0.3, **SMALL, **shape)
    task.rate, task.tests = 0.01, task.tests[:8]
    scores = scores_of(task, 72)
    assert scores[-1] > scores[0] + 0.04
    before, after = [], []
    for seed in (100, 102, 104):
        (fixed, _), (moving, _) = phantom(seed), phantom(seed + 1)
        result = nr.register(fixed, moving, [Network(weights="net.safetensors")])
        before.append(np.square(moving.data - fixed.data).mean())
        after.append(np.square(result.warp(moving).data - fixed.data).mean())
    assert np.mean(after) < 0.7 * np.mean(before)


def test_images_alone_are_enough():
    task = deformation_task(Path("plain"), **SMALL)
    task.rate, task.tests = 0.01, task.tests[:8]
    scores = scores_of(task, 48)
    assert task.score_name.startswith("Likeness")
    assert scores[-1] > scores[0] + 0.03
    assert not task.warning


def test_a_run_that_does_harm_says_so():
    task = deformation_task("plain", start="brain", size=32)
    task.rate, task.tests = 0.1, task.tests[:2]
    scores_of(task, 1)
    assert "no better" in task.warning
    assert task.warning in Path("net.md").read_text()


def test_a_3d_network_learns_from_label_maps_alone():
    task = deformation_task(Path("volumes"), synthetic="same", **SMALL | {"size": 16})
    task.rate = 0.005
    scores = scores_of(task, 72)
    assert scores[-1] > scores[0] + 0.03


@pytest.mark.parametrize("kind", ["any", "ultrasound"])
def test_other_simulated_contrasts_train(kind):
    task = deformation_task(Path("volumes"), synthetic=kind, size=16, widths=(8, 8))
    first, second = (crop.values.flatten() for crop in task.tests[0][:2])
    assert abs(torch.corrcoef(torch.stack([first, second]))[0, 1]) < 0.95
    assert np.isfinite(scores_of(task, 2)).all()


def test_the_pose_network_learns_any_angle():
    scores = scores_of(PoseTask(Path("plain"), occlusion=0), 200)
    assert scores[-1] < 15 < scores[0]
    fixed = phantom(100)[0]
    moving = nr.Image(np.rot90(fixed.data).copy())
    result = nr.register(fixed, moving, [Pose(weights="net.safetensors")])
    assert np.linalg.norm(result.transform([29.0, 19.5]) - [19.5, 10]) < 2.5


@pytest.mark.parametrize("kind", ["deformable", "pose"])
def test_a_resumed_run_ends_with_the_very_weights_of_an_unbroken_one(kind, monkeypatch):
    def task():
        if kind == "pose":
            return PoseTask(Path("plain"))
        made = deformation_task(Path("labelled"), **SMALL)
        made.tests = made.tests[:1]
        return made

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    scores_of(task(), 6, "whole.safetensors")
    for progress in loop.train(task(), Path("broken.safetensors"), 6, device="cpu"):
        if progress.step == 4:
            break
    assert not Path("broken.safetensors").exists()
    with pytest.raises(nr.InputError, match="other data or settings"):
        scores_of(task(), 6, "broken.safetensors", seed=1)
    assert len(scores_of(task(), 6, "broken.safetensors")) == 3
    whole, broken = (load_file(f"{name}.safetensors") for name in ("whole", "broken"))
    assert all(torch.equal(whole[name], broken[name]) for name in whole)
    scores_of(task(), 6, "other.safetensors", seed=1)
    assert not any(torch.equal(whole[k], v) for k, v in load_file("other.safetensors").items())


def test_one_command_adapts_the_shipped_network_to_a_pair_list():
    rows = [f"plain/{n}.tif;plain/{n + 1}.tif" for n in range(5)]
    Path("pairs.csv").write_text("\n".join(["Our pairs", "Fixed;Moving", *rows]))
    done = train("pairs.csv --start brain --size 32 --out ours.safetensors --steps 2")
    assert done.exit_code == 0
    assert sorted(path.name for path in Path().glob("ours*")) == [
        *("ours.curve.svg", "ours.md", "ours.safetensors")
    ]
    assert "1 pairs held out" in Path("ours.md").read_text()
    line = "register plain/0.tif plain/1.tif -o out --preset brain-network"
    done = CliRunner().invoke(app, [*line.split(), "--set", "network.weights=ours.safetensors"])
    assert done.exit_code == 0
    assert nr.load_result("out").recipe[0].weights == "ours.safetensors"


def test_cancelling_says_how_to_carry_on(monkeypatch):
    def interrupted(task, network, done, rng):
        if done:
            raise KeyboardInterrupt
        return sum(values.sum() for values in network.parameters())

    monkeypatch.setattr(PoseTask, "loss", interrupted)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    done = train("pose plain --out new.safetensors")
    assert (done.exit_code, "same command" in done.stderr) == (130, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nowhere", "nowhere"),
        ("plain/0.tif", "one image"),
        ("plain --synthetic same", "no label map"),
        ("--synthetic same", "label maps"),
        ("volumes --view features", "plain 2D"),
        ("plain --stride 3", "stride"),
        ("plain --start brain --architecture voxelmorph", "another architecture"),
        ("plain --start pose", "other weights"),
        ("strays", "no image of the same name"),
        ("mixed", "3D, unlike"),
        ("moved.csv", "lists transforms"),
    ],
)
def test_bad_input_gets_one_sentence(line, message):
    for name in ("strays", "mixed"):
        Path(name).mkdir()
        nr.write_image(phantom(0)[0], f"{name}/a.tif")
    nr.write_image(phantom(0)[1], "strays/b-labels.tif")
    nr.write_image(phantom(0, 3, 16)[0], "mixed/b.nii")
    Path("t.tfm").touch()
    Path("moved.csv").write_text("fixed,moving,transform\nplain/0.tif,plain/1.tif,t.tfm")
    done = train(f"{line} --out ours.safetensors")
    assert done.exit_code == 2
    assert message in done.stderr
    assert not list(Path().glob("ours*"))


def test_no_file_is_overwritten():
    Path("ours.md").write_text("notes")
    assert "exists already" in train("plain --out ours.safetensors").stderr
    assert ".safetensors" in train("plain --out ours.pt").stderr
    assert "too long" in train(f"plain --out {'x' * 240}.safetensors").stderr
    assert Path("ours.md").read_text() == "notes"


@pytest.mark.parametrize("name", ["net.md", "net.safetensors"])
def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_work(name):
    task = PoseTask("plain")
    run = loop.train(task, "net.safetensors", 1)
    next(run)
    Path(name).write_text("notes")
    with pytest.raises(nr.InputError, match="appeared"):
        list(run)
    with pytest.raises(nr.InputError, match="exists already"):
        scores_of(task, 1)
    assert Path(name).read_text() == "notes"
    Path(name).unlink()
    assert [progress.step for progress in loop.train(task, "net.safetensors", 1)] == [1]
    assert len(list(Path().glob("net.*"))) == 3


def test_a_damaged_checkpoint_gets_one_sentence():
    task = PoseTask("plain")
    damaged = weights_file.to_bytes({}, task.blueprint, record="{")
    Path("net.checkpoint.safetensors").write_bytes(damaged)
    with pytest.raises(nr.InputError, match="damaged"):
        scores_of(task, 2)


def test_weights_spoilt_by_the_last_step_are_not_saved(monkeypatch):
    task = PoseTask("plain")
    monkeypatch.setattr(task, "loss", lambda network, *_: network.head.bias.sqrt().sum())
    with pytest.raises(nr.InputError, match="diverged"):
        scores_of(task, 1)
    assert not list(Path().glob("net.*"))


def test_the_start_that_a_task_is_given_is_what_gets_adapted():
    task = deformation_task("plain", start="symmetric", size=32)
    task.tests = task.tests[:1]
    scores_of(task, 1)
    ours, shipped = load_file("net.safetensors"), load_file(weights_file.locate("symmetric"))
    assert max((ours[name] - shipped[name]).abs().max() for name in shipped) < 0.01


def test_a_3d_pose_network_gets_true_gradients_in_16_bits(monkeypatch):
    Path("two").mkdir()
    nr.write_image(phantom(0, 3, 16)[0], "two/a.nii")
    task = PoseTask("two")
    torch.manual_seed(0)
    network = task.blueprint.build()
    torch.nn.init.normal_(network.head.weight, std=0.01)

    def gradient():
        loss = task.loss(network, 0, np.random.default_rng(0))
        return torch.autograd.grad(loss, network.layers[4][0].weight)[0]

    short = gradient()
    monkeypatch.setattr(devices, "short_type", lambda _: None)
    torch.testing.assert_close(short, gradient(), atol=1e-5, rtol=0.1)


class Uploads(TorchFunctionMode):
    """Counts the copies that a GPU does not wait for, but that the simulated one counts."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += bool(kwargs and kwargs.get("non_blocking"))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "make",
    [
        lambda: deformation_task("labelled", architecture="symmetric", steerable=True, **SMALL),
        lambda: deformation_task("volumes", synthetic="ultrasound", size=16, widths=(8, 8)),
        lambda: deformation_task(None, size=32, widths=(8, 8)),
        lambda: PoseTask("plain"),
        lambda: FeatureTask([simulated_example(Simulator(0))]),
    ],
    ids=["labels", "ultrasound", "tissue", "pose", "features"],
)
def test_a_step_on_a_gpu_gives_the_same_loss_and_never_waits(make, monkeypatch):
    monkeypatch.setattr(devices, "short_type", lambda _: None)
    monkeypatch.setattr("napari_reg.training.deformation._TESTS", {2: 1, 3: 1})
    monkeypatch.setattr("napari_reg.training.deformation._BATCH", {2: 2, 3: 1})
    monkeypatch.setattr(SimulatedStream, "draw", lambda *_: task._own[0])  # not the same twice
    task = make()
    network = task.blueprint.build()

    def loss():
        return task.loss(network, 0.5, np.random.default_rng(0))

    expected = loss().item()
    with simulated_gpu() as usage:
        network.to(DEVICE)
        assert loss().item() == pytest.approx(expected, rel=1e-3)
        usage.waits = 0  # now that the caches are full
        with Uploads() as uploads:
            loss().backward()
        assert usage.waits <= uploads.count


def test_masks_are_passed_over_and_labels_need_no_pixel_size():
    image, labels = phantom(0)
    noise = np.random.default_rng(0).normal(0, 0.03, (120, 120))
    grid = nr.Grid.upright((120, 120), 0.5, unit="um")
    nr.write_image(nr.Image(np.abs(np.pad(image.data, 40) + noise), grid), "lab/a.tif")
    for name in ("a_seg.png", "A_mask.png"):
        nr.write_image(nr.Image(np.pad(labels.data, 40)), f"lab/{name}")
    (subject,), _ = load_subjects(list_files(Path("lab")).files, Preparation(), 32)
    assert subject.labels.grid.matches(grid)
    assert subject.width == pytest.approx(0.5 * 0.76 * 40, rel=0.25)  # the noise is left out


def test_a_card_does_not_give_away_folders():
    path = Path("ours.safetensors").absolute()
    words = map(_without_folders, [str(path), f"--out={path}", "--steps=2"])
    assert list(words) == [path.name, f"--out={path.name}", "--steps=2"]
