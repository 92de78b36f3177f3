from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from simulated_gpu import DEVICE, simulated_gpu
from stages.scenes import error, nudge, outcome, pair_under, wave

import napari_reg as nr
from napari_reg import device_check, registration
from napari_reg.samples.brains import brains
from napari_reg.similarity import Measure
from napari_reg.stages import BlockMatch, Deformable, DisplacementSearch, Linear, Tiles

RECIPES = {
    **{f"{name}, 2D": (2, name) for name in ("shg-bf", "brain-polished", "pose-network")},
    **{f"{name}, 3D": (3, name) for name in ("mri-us", "brain-network")},
    "keypoints": (2, "keypoints"),
    "other stages": (2, [DisplacementSearch(), BlockMatch(starts=20), Tiles()]),
}


@pytest.mark.parametrize(("ndim", "recipe"), RECIPES.values(), ids=RECIPES)
def test_a_simulated_gpu_gives_what_the_cpu_gives(ndim, recipe, monkeypatch, tmp_path):
    monkeypatch.setattr(registration, "choose_device", str)
    pair = pair_under(nudge(ndim) @ wave(ndim, 1))
    expected = nr.register(*pair, recipe, device="cpu")
    with simulated_gpu() as usage:
        found = nr.load_result(nr.register(*pair, recipe, device=DEVICE).save(tmp_path))
    assert usage.operations > 500
    assert found.status == expected.status
    assert error(found.transform, expected.transform) < 0.05


@pytest.mark.parametrize(
    ("ndim", "settings"),
    [
        *((2, {"measure": measure}) for measure in get_args(Measure)),
        (2, {"regulariser": "total-variation", "project_gradients": True, "cell": 4}),
        (3, {"regulariser": "bending", "inverse_consistent": True}),
    ],
    ids=str,
)
def test_no_step_of_a_deformation_waits_for_the_gpu(ndim, settings, monkeypatch):
    monkeypatch.setattr(registration, "choose_device", str)
    points = np.random.default_rng(0).uniform(-15, 15, (5, ndim))
    options = {"landmarks": nr.Landmarks(points, nudge(ndim)(points), roles="fit")}
    pair, stage = pair_under(nudge(ndim)), Deformable(steps=(4,), **settings)
    with simulated_gpu() as usage:
        steps = nr.register_steps(*pair, [stage], device=DEVICE, initial=nudge(ndim), **options)
        waits = [usage.waits for _ in zip(range(4), steps)]
        last = outcome(stage, *pair, nudge(ndim), device=DEVICE)
        assert isinstance(last.score, float)
    assert len(set(waits)) == 1
    assert usage.waits > waits[0] > 0


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate"), "ran out of memory, so"),
        (RuntimeError("MPS backend out of memory"), "ran out of memory, so"),
        (NotImplementedError("No operator 'x'. Please vote"), "failed (No operator 'x'), so"),
    ],
)
def test_a_failing_gpu_falls_back_to_the_cpu_and_says_so(problem, words, monkeypatch):
    run = Linear.run

    def run_or_fill_up(stage, pair, start):
        if pair.device != "cpu":
            raise problem
        return run(stage, pair, start)

    monkeypatch.setattr(registration, "choose_device", lambda _: "cuda")
    monkeypatch.setattr(Linear, "run", run_or_fill_up)
    result = nr.register(*pair_under(nudge(2)), [Linear()])
    assert (result.device, words in result.choice) == ("cpu", True)
    assert error(result.transform, nudge(2)) < 0.1


def test_the_device_check_tells_equal_results_from_unequal_ones(monkeypatch, capsys):
    sample = brains(2, spacing=2)
    assert device_check.check([sample], "cpu")

    def a_pixel_off(fixed, moving, preset, device):
        result = nr.register(fixed, moving, preset, device="cpu")
        slip = nr.Affine.translation([2.0 * (device != "cpu"), 0])
        return replace(result, transform=slip @ result.transform, device=device)

    monkeypatch.setattr(device_check, "register", a_pixel_off)
    assert not device_check.check([sample], "cuda")
    assert "| 1.000 | NO |" in capsys.readouterr().out
