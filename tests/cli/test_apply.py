import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from transform_files.pairs import PAIRS, pixels_apart, planted
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli import app


def run(line, exit_code=0):
    done = CliRunner().invoke(app, line.split(" "), catch_exceptions=False)
    assert done.exit_code == exit_code, done.output
    return done.output


@pytest.fixture
def result(tmp_path, monkeypatch):
    """A saved result, in which the moving pixel is the fixed one plus 6 in x and 4 in y."""
    monkeypatch.chdir(tmp_path)
    data = np.random.default_rng(0).integers(0, 250, (60, 70), np.uint8)
    nr.write_image(nr.Image(data[4:, 6:], spacing=0.5), "f.tif")
    nr.write_image(nr.Image(data, spacing=0.5), "m.tif")
    fixed, moving = nr.read_image("f.tif"), nr.read_image("m.tif")
    shift = nr.Affine.translation([3, 2]).with_units("um", "um")
    grids = {"fixed_grid": fixed.grid, "moving_grid": moving.grid}
    nr.Result(transform=shift, status="ok", reason="Planted.", **grids).save("result")
    return fixed, moving


def test_a_result_carries_every_kind_of_file_there_and_back(result):
    labels = np.zeros((60, 70), np.uint8)
    labels[10:30, 20:40] = 200
    nr.write_image(nr.Image(labels), "cells.png")  # which has no pixel size
    Path("spots.csv").write_text(" ,X,Y\n1,16,24\n2,1,1\n")
    ring = [[10, 10], [30, 10], [30, 20], [10, 10]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    Path("a.geojson").write_text(json.dumps([feature]))

    said = run("apply result m.tif cells.png spots.csv a.geojson --points-format pixels -o there")
    assert "labels, not interpolated" in said
    assert "2 points; 1 outside" in said
    np.testing.assert_array_equal(nr.read_image("there/m.tif").data, result[0].data)
    np.testing.assert_array_equal(nr.read_image("there/cells.tif").data, labels[4:, 6:])
    moved = nr.read_points("there/spots.csv", result[0], format="pixels")
    np.testing.assert_allclose(moved[0], [5, 10])
    (carried,) = json.loads(Path("there/a.geojson").read_text())
    assert carried["geometry"]["coordinates"][0][:2] == [[4, 6], [24, 6]]

    run("apply result there/cells.tif there/a.geojson --inverse -o back")
    np.testing.assert_array_equal(nr.read_image("back/cells.tif").data, labels)
    assert json.loads(Path("back/a.geojson").read_text()) == [feature]


def test_nothing_is_overwritten_or_misplaced(result):
    Path("there").mkdir()
    Path("there/m.tif").write_text("mine")
    nr.write_image(nr.Image(np.ones((30, 35), np.uint8)), "half.png")
    before = Path("m.tif").read_bytes()
    for line, message in (
        ("apply result m.tif -o m.tif", "overwrite the input"),
        ("apply result m.tif -o there", "exists already"),
        ("apply result half.png -o out.tif", "neither the size nor the geometry"),
        ("apply result gone.tif -o out.tif", "no file 'gone.tif'"),
        ("apply result/transform_itk.h5 m.tif -o out.tif", "give it as --fixed"),
        ("convert result -o result/transform.npz", "overwrite the input"),
    ):
        assert message in run(line, 2)
    assert (Path("m.tif").read_bytes(), Path("there/m.tif").read_text()) == (before, "mine")
    assert not Path("out.tif").exists()


def test_another_tools_transform_is_applied_and_converted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pair = PAIRS["oblique"](tmp_path)
    affine, field = planted("field", *pair).parts
    nr.write_transform(affine, "flirt.mat", *pair, "fsl")
    nr.write_transform(affine, "affine.mat", *pair)
    nr.write_transform(field, "warp.nii.gz", pair[0], pair[0])

    assert "--format" in run("apply flirt.mat m.nii --fixed f.nii -o out.nii", 2)
    run("convert flirt.mat --format fsl --fixed f.nii --moving m.nii --inverse -o back.tfm")
    assert pixels_apart(nr.read_transform("back.tfm").inverse(), affine, *pair) < 1e-6

    run("apply warp.nii.gz m.nii --then affine.mat --fixed f.nii -o out.nii")
    warp = sitk.DisplacementFieldTransform(sitk.ReadImage("warp.nii.gz", sitk.sitkVectorFloat64))
    both = sitk.CompositeTransform([sitk.ReadTransform("affine.mat"), warp])
    theirs = sitk.Resample(sitk.ReadImage("m.nii"), sitk.ReadImage("f.nii"), both)
    assert np.abs(sitk.GetArrayFromImage(sitk.ReadImage("out.nii") - theirs)).max() < 0.01
