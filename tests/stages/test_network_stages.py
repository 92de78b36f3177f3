"""The shipped networks do their jobs, on simulations unlike those that they were trained on."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import napari_reg as nr
from napari_reg.geometry import Pair, matrices
from napari_reg.geometry.preparation import Preparation
from napari_reg.networks import weights_file
from napari_reg.networks.blueprints import DeformationBlueprint, PoseBlueprint
from napari_reg.optimisation.scene import Scene
from napari_reg.quality import dice
from napari_reg.quality.jacobian import folded_share
from napari_reg.samples import SAMPLES
from napari_reg.samples.brains import brains
from napari_reg.stages import Network, Pose, network


@pytest.fixture(scope="module", params=[2, 3], ids=["2D", "3D"])
def sample(request):
    return brains(request.param, spacing=request.param - 1)


def miss(transform, sample):
    marks = sample.landmarks
    return np.linalg.norm(transform(marks.fixed) - marks.moving, axis=1).mean()


def test_the_brain_network_removes_most_of_a_bend_and_polishing_more(sample):
    alone, polished = (
        nr.register(sample.fixed, sample.moving, preset)
        for preset in ("brain-network", "brain-polished")
    )
    unaligned = miss(nr.Affine.identity(sample.fixed.ndim), sample)
    assert miss(polished.transform, sample) < miss(alone.transform, sample) < unaligned / 2
    assert (alone.figures["agreeing"] > 0.85, alone.figures["folded_share"]) == (True, 0)


def test_storage_order_and_units_do_not_matter():
    sample = brains(2)
    usual = nr.register(sample.fixed, sample.moving, "brain-network").transform

    def restored(image):
        swap = matrices.homogeneous([[0, -1], [1, 0]], [image.grid.shape[0] - 1, 0])
        affine = np.diag([1000, 1000, 1]) @ image.grid.affine @ swap
        return nr.Image(image.data[::-1].T.copy(), nr.Grid(image.grid.shape[::-1], affine, "um"))

    other = nr.register(restored(sample.fixed), restored(sample.moving), "brain-network").transform
    points = sample.landmarks.fixed
    np.testing.assert_allclose(other(1000 * points) / 1000, usual(points), atol=0.02)


@pytest.mark.parametrize("shape", [(5, 300), (9, 9), (6, 7, 90)])
def test_any_size_runs(shape):
    image = nr.Image(ndimage.gaussian_filter(np.random.default_rng(0).random(shape), 1))
    result = nr.register(image, image, "brain-network")
    points = image.grid.points()
    assert np.linalg.norm(result.transform(points) - points, axis=-1).mean() < 0.5


def test_a_network_alone_can_be_ok_but_not_on_a_brain_upside_down():
    sample = brains(2)
    assert nr.register(sample.fixed, sample.moving, "brain-network").status == "ok"
    turned = sample.moving.replace(data=sample.moving.data[::-1, ::-1].copy())
    assert nr.register(sample.fixed, turned, "brain-network").status != "ok"


@pytest.mark.parametrize("measure", ["ncc", "mae", "mse", "psnr"])
def test_iterstop_shows_each_run_and_stops_by_gain_or_cap(measure):
    sample, seen = brains(2), []
    eager = Network(iterations=3, stop_measure=measure, threshold=1e-9)
    far = nr.Affine.similarity(12, shift=(9, -7))
    result = nr.register(sample.fixed, sample.moving, [eager], initial=far, on_progress=seen.append)
    runs = result.figures["iterations"]
    assert (len(runs), max(runs)) == (4, 3)
    assert [progress.note for progress in seen[:-1]] == [
        f"level {level}, run {run + 1}" for level, n in enumerate(runs, 1) for run in range(n)
    ]
    lazy = Network(iterations=9, stop_measure=measure, threshold=10)
    assert (
        max(nr.register(sample.fixed, sample.moving, [lazy], initial=far).figures["iterations"])
        == 2
    )


def round_trip(sample, weights):
    stage = [Network(weights=str(weights))]
    there = nr.register(sample.fixed, sample.moving, stage).transform
    back = nr.register(sample.moving, sample.fixed, stage).transform
    points = sample.landmarks.fixed
    assert np.abs(there(points) - points).max() > 1
    assert np.linalg.norm(back(there(points)) - points, axis=1).max() < 0.01
    assert folded_share(there, sample.fixed.grid) == 0
    return there


def test_the_shipped_symmetric_network_aligns_and_comes_back(tmp_path):
    sample = brains(2)
    there = round_trip(sample, "symmetric")
    assert miss(there, sample) < miss(nr.Affine.identity(2), sample) / 2
    nr.write_transform(there, tmp_path / "t.npz")
    assert miss(nr.read_transform(tmp_path / "t.npz"), sample) == pytest.approx(miss(there, sample))


def test_a_symmetric_network_is_so_with_any_weights(sample, tmp_path):
    shape = {"view": "intensity", "size": 32, "stride": 2, "widths": (8, 8, 8)}
    blueprint = DeformationBlueprint(architecture="symmetric", ndim=sample.fixed.ndim, **shape)
    torch.manual_seed(0)
    wild = {name: torch.randn_like(x) for name, x in blueprint.build().state_dict().items()}
    (tmp_path / "wild").write_bytes(weights_file.to_bytes(wild, blueprint))
    round_trip(sample, tmp_path / "wild")


@pytest.mark.parametrize(
    ("name", "amplitude", "slack"), [("shg-bf", 11, 1e-6), ("mri-us", 3.5, 0.5)]
)
def test_the_multimodal_network_mends_a_bent_pair_and_leaves_a_straight_one(name, amplitude, slack):
    straight = SAMPLES[name]()
    grid = straight.fixed.grid.coarsened(straight.fixed.grid.extent.max() / 24)
    phase = np.roll(grid.points() - grid.centre, 1, axis=-1) / (grid.extent.max() / 7)
    bend = nr.DisplacementField(grid, np.moveaxis(amplitude * np.cos(phase), -1, 0))
    fixed = nr.resample(straight.fixed, bend, onto=straight.fixed.grid, fill=0).replace(mask=None)
    marks = replace(straight.landmarks, fixed=bend.inverse()(straight.landmarks.fixed))
    bent = replace(straight, fixed=fixed, landmarks=marks)
    for sample, share, extra in ((bent, 0.75, 0), (straight, 1, slack)):
        seen = []
        result = nr.register(sample.fixed, sample.moving, "network", on_progress=seen.append)
        prealigned = [step for step in seen if step.stage.method != "network"][-1].transform
        assert miss(result.transform, sample) < share * miss(prealigned, sample) + extra


def test_real_brain_slices_at_any_angle(shared_data):
    fixed, moving, *labels = (
        nr.read_image(shared_data / "brain-2d" / f"{name}.nii.gz", is_label="labels" in name)
        for name in ("0174", "0176", "0174-labels", "0176-labels")
    )
    aligned = nr.register(fixed, moving, "brain-network").warp(labels[1])
    before, after = (list(dice(labels[0].data, x.data).values()) for x in (labels[1], aligned))
    assert np.mean(after) > np.mean(before) + 0.15
    for degrees in (-140, 75, 180):
        turn = nr.Affine.similarity(degrees, shift=(20, -9), centre=moving.grid.centre).matrix
        turned = moving.replace(grid=replace(moving.grid, affine=turn @ moving.grid.affine))
        found = nr.register(fixed, turned, "pose-network").transform.matrix
        assert np.abs(matrices.nearest_rotation(found[:2, :2]) - turn[:2, :2]).max() < 0.15


def test_the_pose_network_follows_a_turn_of_any_brain():
    fixed = brains(2).moving
    turn = nr.Affine.similarity(90, centre=fixed.grid.centre).matrix
    turned = fixed.replace(grid=replace(fixed.grid, affine=turn @ fixed.grid.affine))
    found = nr.register(fixed, turned, "pose-network").transform.matrix
    np.testing.assert_allclose(found[:2, :2], turn[:2, :2], atol=0.1)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("nowhere.safetensors", "no weights file"),
        ("~no-such-user/a", "no weights file"),
        ("", "No weights are named"),
        ("features", "other weights"),
        ("symmetric", "is for 2D images"),
        (weights_file.SHIPPED / "brain-2d.safetensors", "network for 2D images"),
        (__file__, "damaged"),
    ],
)
def test_weights_that_do_not_fit_get_one_sentence(weights, message):
    volume = nr.Image(np.random.default_rng(0).random((8, 8, 8)))
    with pytest.raises(nr.InputError, match=message):
        nr.register(volume, volume, [Network(weights=str(weights))])


@pytest.mark.parametrize(
    ("stage", "kind"), [(Network, DeformationBlueprint), (Pose, PoseBlueprint)]
)
def test_weights_with_wild_numbers_get_one_sentence(stage, kind, tmp_path):
    shipped, sample = weights_file.load(stage().weights, kind), brains(2, spacing=2)
    wild = {name: 1e12 * values for name, values in shipped.state_dict().items()}
    (tmp_path / "wild").write_bytes(weights_file.to_bytes(wild, shipped.blueprint))
    with pytest.raises(nr.InputError, match="no usable answer"):
        nr.register(sample.fixed, sample.moving, [stage(weights=str(tmp_path / "wild"))])


def test_a_huge_network_is_shown_fewer_voxels():
    shape = {"view": "intensity", "size": 256, "stride": 1, "widths": (128, 128)}
    huge = DeformationBlueprint(architecture="rp-net", ndim=3, **shape)
    volume = nr.Image(np.random.default_rng(0).random((8, 8, 8)))
    scene = Scene(Pair(volume, volume), nr.Affine.identity(3), Preparation())
    assert 4 * 128 * network._lattice(scene, huge, zoom=4).size < 250e6  # bytes in one layer


@pytest.mark.parametrize("is_bright", [False, True])
def test_a_wide_noisy_background_does_not_set_the_scale(is_bright):
    sample, random = brains(2), np.random.default_rng(0)

    def framed(image):
        data = np.pad(image.data / image.data.max(), 150)
        data = np.abs(data + random.normal(0, 0.1, data.shape))
        return nr.Image(1 - data if is_bright else data, image.grid.padded(150))

    fixed = framed(sample.fixed)
    found = nr.register(fixed, framed(sample.moving), "brain-network").transform
    assert miss(found, sample) < miss(nr.Affine.identity(2), sample) / 2
    pose = nr.register(fixed, sample.fixed, "pose-network").transform.matrix
    assert matrices.mean_scale(pose) == pytest.approx(1, abs=0.15)


def test_the_edge_of_a_mask_is_not_taken_for_an_outline():
    image = brains(2).fixed
    mask = np.ones(image.grid.shape, bool)
    mask[70:110, 60:100] = False
    found = nr.register(image, image, "brain-network", masks=(mask, None)).transform
    points = image.grid.points()[mask & (image.data > 0.2 * image.data.max())]
    assert np.linalg.norm(found(points) - points, axis=1).max() < 2


def test_shipped_weights_are_small_and_have_cards():
    files = list(weights_file.SHIPPED.glob("*.safetensors"))
    sizes = [file.stat().st_size for file in files]
    assert max(sizes) < 3e6
    assert sum(sizes) < 12e6
    assert all("## Limits" in file.with_suffix(".md").read_text("utf-8") for file in files)
