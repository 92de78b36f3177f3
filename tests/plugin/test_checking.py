"""Checking other people's results, and handing ours on."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog

import napari_reg as nr
from napari_reg import io
from napari_reg.plugin.sections.loading import Chooser
from napari_reg.samples import mri_us, shg_bf
from napari_reg.transforms import SplineField


def chooser(user):
    return next((own for own in user.dock.findChildren(Chooser) if own.isVisible()), None)


def pick_best(user):
    dialog = chooser(user)
    assert not dialog.use.isEnabled()
    first = dialog.choices.visualItemRect(dialog.choices.item(0)).center()
    QTest.mouseClick(dialog.choices.viewport(), Qt.MouseButton.LeftButton, pos=first)
    shown = dialog.format.text()
    QTest.mouseClick(dialog.use, Qt.MouseButton.LeftButton)
    user.wait()
    return shown


def open_files(user, sample, folder, suffix):
    sides = ("fixed", "moving")
    paths = [nr.write_image(getattr(sample, side), folder / (side + suffix)) for side in sides]
    user.open_pair(*map(nr.read_image, paths))
    return user.work.workspace.pair.fixed, user.work.workspace.pair.moving


def test_a_colleagues_transforms_are_checked_compared_and_kept(user, tmp_path):
    sample, dock = mri_us(), user.dock
    pair = open_files(user, sample, tmp_path, ".nii")
    user.drop(nr.write_landmarks(sample.landmarks, tmp_path / "pairs.csv"))
    start = user.tre()

    # A bare matrix, made the other way round.
    pairs = sample.landmarks
    shift = nr.Affine.translation((pairs.moving - pairs.fixed).mean(axis=0))
    matrix = nr.write_transform(shift, tmp_path / "<b>x.mat", *pair, "fsl", inverse=True)
    user.pick_file(dock.check.load, matrix)
    assert not user.state.is_aligned
    assert "TRE" in chooser(user).choices.item(0).text()
    pick_best(user)
    np.testing.assert_allclose(user.state.transform.matrix, shift.matrix, atol=1e-6)
    assert user.tre() < start

    # The files of an ANTs run, dropped together, are one result.
    nr.write_transform(shift, affine := tmp_path / "run0GenericAffine.mat", *pair)
    warp = tmp_path / "run1Warp.nii"
    nodes = pair[0].grid.resized((3, 3, 3))
    bend = nr.DisplacementField(nodes, np.random.default_rng(0).normal(0, 0.02, (3, 3, 3, 3)))
    nr.write_transform(shift.inverse() @ sample.truth @ bend, warp, pair[0], pair[0])
    layers = len(user.viewer.layers)
    user.drop(affine, warp)
    assert (len(user.viewer.layers), chooser(user)) == (layers, None)
    assert user.tre() < 0.05
    assert "(loaded)" in user.verdict
    for view in ("Jacobian", "Displacement"):
        user.choose(dock.check.extra, view)
        assert view in user.viewer.layers

    user.click(dock.check.beside)
    view = dock.area.comparison
    other, now = view.panes[0], view.panes[3]
    assert now.scene.transform is user.state.transform
    np.testing.assert_allclose(other.scene.transform.matrix, shift.matrix, atol=1e-6)
    assert other.scene.plane.key == now.scene.plane.key
    assert other.legend != now.legend
    assert other.scene.map.legend == now.scene.map.legend == dock.check.legend.legend
    assert f"TRE {user.tre('before'):.2f} mm" in view.notes[0].text()
    user.click(now)
    assert len(user.state.landmarks) == len(pairs)
    user.click(dock.check.beside)
    assert (dock.bench.compared, dock.area.isVisible()) == (None, False)

    user.pick_file(dock.export.save, tmp_path / "result")
    assert nr.load_result(tmp_path / "result").choice == "Read from run1Warp.nii as itk+affine."
    user.pick_file(dock.export.save_work, tmp_path / "work")
    user.pick_file(dock.export.open_work, tmp_path / "work" / "work.json")
    assert user.state.source == "run1Warp.nii as itk+affine"
    assert user.tre() < 0.05


def test_a_loaded_start_is_refined_and_handed_on(user, tmp_path, monkeypatch):
    sample, dock = shg_bf(), user.dock
    nodes = sample.fixed.grid.resized((4, 4)).padded(2)
    rough = sample.truth @ SplineField(nodes, np.full((2, *nodes.shape), 3.0))
    user.drop(nr.write_transform(rough, tmp_path / "rough.npz"), on=dock)
    assert "Choose the fixed and the moving image" in user.message
    pair = open_files(user, sample, tmp_path, ".tif")
    assert user.state.source == "rough.npz as napari-reg"

    def error(transform):
        return np.linalg.norm(transform(sample.landmarks.fixed) - sample.landmarks.moving, axis=1)

    user.click(dock.registering.go)
    assert user.state.outcome.request.initial is not None
    assert error(user.state.transform).mean() < error(rough).mean() / 3

    user.unfold(dock.export)
    assert dock.window().height() <= 730
    user.click(dock.export.transform.inverse)
    user.pick_file(dock.export.transform.save, tmp_path / "back")
    landed = sitk.ReadTransform(tmp_path / "back.h5").TransformPoint(pair[1].grid.centre / 1e3)
    expected = user.state.transform.inverse()(pair[1].grid.centre)
    np.testing.assert_allclose(np.multiply(landed, 1e3), expected, atol=0.01)
    user.choose(dock.export.transform.format, "Plain matrix")
    user.pick_file(dock.export.transform.save, tmp_path / "t.txt")
    assert "only a matrix" in user.message

    # QuPath's objects, drawn on the moving image.
    corners = sample.moving.grid.world_to_index(sample.landmarks.moving[:3])[:, ::-1] + 0.5
    feature = {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [[*corners.tolist(), corners[0].tolist()]]},
        "properties": {"classification": {"name": "Tumor", "color": [0, 0, 255]}},
    }
    (tmp_path / "drawn.geojson").write_text(json.dumps([feature]))
    user.drop(tmp_path / "drawn.geojson")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *given: (given[2], ""))
    user.click(dock.export.annotations.sides["moving"])
    assert "1 object; none outside" in user.message
    carried = io.read_annotations(tmp_path / "drawn-on-fixed.geojson")
    index = sample.fixed.grid.world_to_index(sample.landmarks.fixed[0])
    assert carried.vertices[0] == pytest.approx(index[::-1], abs=1)
    layer = user.viewer.layers["drawn-on-fixed"]
    assert layer.data[0, 0] == pytest.approx(index, abs=1)
    assert layer.edge_color[0].tolist() == [0, 0, 1, 1]


def test_a_bare_array_is_ranked_by_the_images_alone(user, tmp_path):
    sample = shg_bf()
    pair = open_files(user, sample, tmp_path, ".tif")
    flow = np.load(nr.write_transform(sample.truth, tmp_path / "flow.npy", *pair))
    np.save(tmp_path / "flow.npy", flow[:, :, 0, ::-1])
    user.drop(tmp_path / "flow.npy")
    assert pick_best(user).endswith("--format voxels+reversed")

    (tmp_path / "cut.tfm").write_text("#Insight Transform File V1.0\n#Transform 0\nTransf")
    user.drop(tmp_path / "cut.tfm")
    assert "cut short" in user.message
    (tmp_path / "notes.docx").write_text("Not for us.")
    user.drop(tmp_path / "notes.docx", on=user.dock)
    assert "'notes.docx' is no image" in user.message
    assert user.state.source == "flow.npy as voxels+reversed"
