from dataclasses import replace

import pytest
import torch
from stages.scenes import error, nudge, pair_under

import napari_reg as nr
from napari_reg import device_check, registration
from napari_reg.samples.brains import brains
from napari_reg.stages import Linear


@pytest.mark.parametrize("problem", ["CUDA out of memory.", "MPS backend out of memory"])
def test_a_full_gpu_falls_back_to_the_cpu_and_says_so(problem, monkeypatch):
    run = Linear.run

    def run_or_fill_up(stage, pair, start):
        if pair.device != "cpu":
            raise torch.OutOfMemoryError(problem)
        return run(stage, pair, start)

    monkeypatch.setattr(registration, "choose_device", lambda _: "cuda")
    monkeypatch.setattr(Linear, "run", run_or_fill_up)
    result = nr.register(*pair_under(nudge(2)), [Linear()])
    assert (result.device, "ran out of memory" in result.choice) == ("cpu", True)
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
