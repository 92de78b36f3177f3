"""One real pair of each kind, from files. `benchmarks/` runs them all."""

import csv

import numpy as np
import pytest

import napari_reg as nr
from napari_reg.quality import dice


def first_pair(folder):
    with (folder / "pairs.csv").open() as table:
        row = next(csv.DictReader(table))
    return {name: folder / path for name, path in row.items()}


@pytest.mark.parametrize(
    ("name", "preset", "limit"),
    [
        ("shg-bf-turned", "shg-bf", 1.5),
        ("histology", "histology", 8),
        ("mri-us", "mri-us", 3.2),
        ("lung", "lung", 1.5),
    ],
)
def test_auto_picks_the_preset_and_lands_on_the_landmarks(shared_data, name, preset, limit):
    files = first_pair(shared_data / name)
    images = nr.read_image(files["fixed"]), nr.read_image(files["moving"])
    result = nr.register(*images, landmarks=nr.read_landmarks(files["landmarks"]))
    assert (result.preset, result.status) == (preset, "ok")
    assert result.figures["tre"]["after"]["mean"] < limit


def test_brain_slices_of_two_people_overlap(shared_data):
    files = first_pair(shared_data / "brain-2d")
    result = nr.register(nr.read_image(files["fixed"]), nr.read_image(files["moving"]))
    fixed, moving = (
        nr.read_image(files[f"{side}_labels"], is_label=True) for side in ("fixed", "moving")
    )
    before, after = (
        np.mean(list(dice(fixed.data, labels.data).values()))
        for labels in (moving, result.warp(moving))
    )
    assert result.preset == "brain"
    assert after > before + 0.1
