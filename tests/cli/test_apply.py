import gzip
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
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
    names = {"fixed": "f.tif", "moving": "m.tif"}
    nr.Result(transform=shift, status="ok", reason="Planted.", names=names, **grids).save("result")
    return fixed, moving


def test_a_result_carries_every_kind_of_file_there_and_back(result):
    labels = np.zeros((60, 70), np.uint8)
    labels[10:30, 20:40] = 200
    nr.write_image(nr.Image(labels), "cells.png")  # which has no pixel size
    Path("spots.csv").write_text(" ,X,Y\n1,16,24\n2,1,1\n")
    ring = [[10, 10], [30, 10], [30, 20], [10, 10]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    Path("a.geojson").write_text(json.dumps([feature]))

    assert "give --points-format" in run("apply result spots.csv -o moved.csv", 2)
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
    nr.write_image(nr.Image(np.ones((60, 70), np.uint8)), "mask.png")
    nr.write_image(nr.Image(np.ones((30, 35), np.uint8), spacing=0.5), "crop.tif")
    nr.write_transform(nr.read_transform("result"), "t.h5", *result)
    before = Path("m.tif").read_bytes()
    for line, message in (
        ("apply result m.tif -o m.tif", "is an input"),
        ("apply result m.tif -o there", "exists already"),
        ("apply result half.png -o out.tif", "neither the size nor the geometry"),
        ("apply result gone.tif -o out.tif", "no file 'gone.tif'"),
        ("apply result f.tif -o out.tif", "lies on the fixed image; add --inverse"),
        ("apply result m.tif --inverse -o out.tif", "leave out --inverse"),
        ("apply result crop.tif -o out.tif", "neither the size nor the geometry"),
        ("apply result m.tif f.tif -o out.tif", "give a folder"),
        ("apply result m.tif -o f.tif", "not as this command wrote it"),
        ("apply t.h5 m.tif -o out.tif", "give it as --fixed"),
        ("apply t.h5 half.png --fixed f.tif -o out.tif", "give it as --moving"),
        ("apply t.h5 mask.png --fixed half.png -o out.tif", "give it as --moving"),
        ("convert t.h5 -o out.txt", "give --fixed and --moving"),
        ("convert result -o out.tif", "not written as '.tif'"),
        ("convert result --inverse -o result/transform_itk.h5", "is an input"),
        ("convert result -o result/transform.npz", "is an input"),
    ):
        assert message in run(line, 2)
    assert (Path("m.tif").read_bytes(), Path("there/m.tif").read_text()) == (before, "mine")
    assert not Path("out.tif").exists()


@pytest.mark.parametrize("line", ["apply result m.tif -o own.tif", "convert result -o own.tfm"])
def test_a_rerun_replaces_its_own_file_and_no_other(result, line):
    out = Path(line.split()[-1])
    for _ in range(2):  # the user's own file, and then an output that they have edited
        out.write_text("mine")
        assert "not as this command wrote it" in run(line, 2)
        assert out.read_text() == "mine"
        out.unlink()
        run(line)
        run(line)


def test_labels_on_a_background_of_nan_are_labels(result):
    labels = np.full((60, 70), np.nan, "f4")
    labels[10:30, 20:40], labels[30:40, 20:40] = 3, 7
    nr.write_image(nr.Image(labels), "cells.tif")
    assert "not interpolated" in run("apply result cells.tif -o moved.tif")
    said = run("evaluate result --fixed-labels moved.tif --moving-labels cells.tif")
    assert re.search(r"Dice +\S+ +1.00 +2 labels", said)


def test_a_report_without_digests_is_kept_aside(result):
    run("evaluate result -o report")
    Path("report/.napari-reg-export.json").unlink()
    Path("report/metrics.csv").write_text("edited")
    run("evaluate result -o report")
    assert Path("report/earlier-report/metrics.csv").read_text() == "edited"
    assert Path("report/metrics.csv").read_text().startswith("method")


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_link_to_itself_gets_a_sentence(result):
    Path("loop").symlink_to("loop")
    Path("list.csv").write_text("fixed,moving\nf.tif,m.tif\n")
    for command in ("register f.tif m.tif", "batch list.csv", "evaluate result"):
        assert "cannot be written" in run(f"{command} -o loop", 2)
    assert "cannot be written" in run("apply result m.tif -o loop/m.tif", 2)
    assert "no file or folder" in run("evaluate loop result", 2)


def test_a_scaled_copy_shares_its_pictures_outer_corner(result):
    across = np.tile(np.arange(70, dtype="f4"), (60, 1))
    nr.write_image(nr.Image(across.reshape(12, 5, 14, 5).mean(axis=(1, 3)), spacing=2.5), "s.tif")
    run("apply result/transform_itk.h5 s.tif --intensities -o out.tif")
    np.testing.assert_allclose(nr.read_image("out.tif").data[0, :50], np.arange(6, 56), atol=1e-3)


def test_a_result_keeps_the_pixel_size_that_it_was_registered_with(result):
    nr.write_image(nr.Image(result[1].data, spacing=0.8), "m.tif")
    run("apply result m.tif --moving m.tif -o out.tif")
    np.testing.assert_array_equal(nr.read_image("out.tif").data, result[0].data)


def test_qupaths_points_become_a_table_but_its_outlines_no_image(result):
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [20.5, 10.5]}}
    Path("a.geojson").write_text(json.dumps(point))
    run("apply result a.geojson -o b.csv")
    assert "7.0,3.0,um" in Path("b.csv").read_text()
    run("apply result a.geojson -o b.geojson")
    assert json.loads(Path("b.geojson").read_text())["type"] == "FeatureCollection"
    assert "use .geojson" in run("apply result a.geojson -o b.tif", 2)
    Path("a.geojson.gz").write_bytes(gzip.compress(Path("a.geojson").read_bytes()))
    assert "unpack it" in run("apply result a.geojson.gz -o c.geojson", 2)


def test_medical_points_and_affines_need_no_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    theirs = sitk.Euler3DTransform((5, 6, 7), 0.1, 0.2, 0.3, (1, 2, 3))
    sitk.WriteTransform(theirs, "t.tfm")
    nr.write_points([[-10, -20, 30]], "p.fcsv")
    run("apply t.tfm p.fcsv --inverse -o q.mrk.json")
    expected = theirs.TransformPoint((10, 20, 30))
    np.testing.assert_allclose(nr.read_points("q.mrk.json")[0] * (-1, -1, 1), expected)
    run("convert t.tfm --to greedy -o ras.mat")
    run("convert ras.mat --format greedy --to slicer -o t.h5")
    np.testing.assert_allclose(sitk.ReadTransform("t.h5").TransformPoint((10, 20, 30)), expected)


def test_a_mesh_is_carried_in_the_coordinates_that_it_came_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mirroring = sitk.AffineTransform([-1, 0.2, 0, 0, 1, 0, 0, 0, 1], (1, 2, 3))
    sitk.WriteTransform(mirroring, "t.tfm")
    trimesh.creation.box((2, 4, 6)).export("a.stl")

    assert "lps (LPS mm) or ras" in run("apply t.tfm a.stl -o b.stl", 2)
    run("apply t.tfm a.stl --inverse --points-format lps -o b.stl")

    before, after = trimesh.load("a.stl"), trimesh.load("b.stl")
    expected = [mirroring.TransformPoint(point) for point in before.vertices.tolist()]
    np.testing.assert_allclose(np.sort(after.vertices, 0), np.sort(expected, 0), atol=1e-5)
    assert after.volume == pytest.approx(48)  # and not inside out


def test_one_bad_input_does_not_stop_the_others(result):
    assert "lies on the fixed image" in run("apply result f.tif m.tif -o there", 2)
    assert [path.name for path in Path("there").iterdir()] == ["m.tif"]


def test_another_tools_transform_is_applied_and_converted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pair = PAIRS["oblique"](tmp_path)
    affine, field = planted("field", *pair).parts
    nr.write_transform(affine, "flirt.mat", *pair, "fsl")
    nr.write_transform(affine, "affine.mat", *pair)
    nr.write_transform(field, "warp.nii.gz", pair[0], pair[0])

    assert "--format" in run("apply flirt.mat m.nii --fixed f.nii -o out.nii", 2)
    assert "give --initial-format" in run("register f.nii m.nii --initial flirt.mat -o out", 2)
    run("convert flirt.mat --format fsl --fixed f.nii --moving m.nii --inverse -o back.tfm")
    assert pixels_apart(nr.read_transform("back.tfm").inverse(), affine, *pair) < 1e-6

    nr.write_image(nr.Image(pair[1].data, affine=np.eye(4)), "bare.nii")
    assert "geometry" in run("apply affine.mat bare.nii --fixed f.nii --moving m.nii -o o.nii", 2)

    run("apply warp.nii.gz m.nii --then affine.mat --fixed f.nii -o out.nii")
    warp = sitk.DisplacementFieldTransform(sitk.ReadImage("warp.nii.gz", sitk.sitkVectorFloat64))
    both = sitk.CompositeTransform([sitk.ReadTransform("affine.mat"), warp])
    theirs = sitk.Resample(sitk.ReadImage("m.nii"), sitk.ReadImage("f.nii"), both)
    assert np.abs(sitk.GetArrayFromImage(sitk.ReadImage("out.nii") - theirs)).max() < 0.01
