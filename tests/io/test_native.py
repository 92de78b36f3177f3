import json

import numpy as np
import pytest

import napari_reg as nr
from napari_reg import io

RNG = np.random.default_rng(0)
GRID = nr.Grid.upright((6, 7), (2.0, 3.0), (1 / 3, -5), "um")
KNOTS = RNG.uniform(0, 15, (6, 2))
AFFINE = nr.Affine.similarity(20, 1.1, (1 / 3, 2))
SPLINE = nr.ThinPlateSpline(KNOTS, KNOTS + RNG.normal(0, 0.2, (6, 2)), 0.01)
FIELD = nr.DisplacementField(GRID, RNG.normal(0, 0.2, (2, 6, 7)))
FLOW = nr.VelocityField(GRID, RNG.normal(0, 0.2, (2, 6, 7)))


@pytest.mark.parametrize(
    "transform",
    [AFFINE, SPLINE, FIELD, FLOW, FIELD.inverse(), AFFINE @ SPLINE.inverse() @ FLOW @ FIELD],
)
def test_every_kind_round_trips_exactly(tmp_path, transform):
    back = nr.read_transform(io.write_transform(transform.with_units("um", "px"), tmp_path / "t"))
    assert list(map(type, back.parts)) == list(map(type, transform.parts))
    assert (back.fixed_unit, back.moving_unit) == ("um", "px")
    np.testing.assert_array_equal(back(KNOTS + 1), transform(KNOTS + 1))


def stored(tmp_path, version, transform, **arrays):
    header = {"format": "napari-reg transform", "format_version": version, "transform": transform}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "t.npz", header=text, **arrays)
    return tmp_path / "t.npz"


FIRST_VERSION = {
    "kind": "displacement",
    "grid": {
        "shape": [2, 2],
        "affine": np.eye(3).tolist(),
        "unit": "px",
        "frame": "raster",
        "placement": None,
    },
    "vectors": "v",
    "fixed_unit": "px",
    "moving_unit": None,
}


def test_the_first_version_opens_and_a_later_one_says_so(tmp_path):
    transform = nr.read_transform(stored(tmp_path, 1, FIRST_VERSION, v=np.ones((2, 2, 2))))
    assert transform([[0.5, 0]]).tolist() == [[1.5, 1]]
    with pytest.raises(nr.InputError, match="newer napari-reg"):
        nr.read_transform(stored(tmp_path, 2, {}))


def test_pickled_arrays_are_not_loaded(tmp_path):
    with pytest.raises(nr.InputError, match="not a napari-reg transform") as refusal:
        nr.read_transform(stored(tmp_path, 1, FIRST_VERSION, v=np.ones((2, 2, 2), object)))
    assert "allow_pickle" in str(refusal.value.__cause__)


def test_a_transform_must_suit_the_images(tmp_path):
    path = io.write_transform(AFFINE.with_units("um", "um"), tmp_path / "t.npz")
    with pytest.raises(nr.InputError, match="made for this pair"):
        nr.read_transform(path, moving=nr.Image(np.ones((5, 5))))
