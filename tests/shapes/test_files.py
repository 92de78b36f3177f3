import json

import numpy as np
import pytest
from shapes.cases import animal, cells, error, pebble
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli.commands import app
from napari_reg.io.meshes import read_shape, write_shape
from napari_reg.io.shape_results import attachments
from napari_reg.pointsets.shape import Shape

_CORNERS = "0 0 0\n2 0 0\n0 3 0\n0 0 4\n"
_OBJ = "".join(f"v {line}\n" for line in _CORNERS.splitlines())
_TYPED = {
    "a.off": f"OFF\n# a comment\n4 2 0\n{_CORNERS}3 0 1 2\n3 0 1 3\n",
    "A.OBJ": f"mtllib no.mtl\n{_OBJ}usemtl one\nf 1 2 3\nusemtl two\nf 1 2 4\n",
    "a.ply": "ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\n"
    "property float z\nelement face 2\nproperty list uchar int vertex_indices\nend_header\n"
    f"{_CORNERS}3 0 1 2\n3 0 1 3\n",
}


@pytest.mark.parametrize("name", _TYPED)
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_typed_meshes_keep_their_vertices_in_order(tmp_path, name, start, end):
    (tmp_path / name).write_bytes((start + _TYPED[name].replace("\n", end)).encode())
    shape = read_shape(tmp_path / name)
    np.testing.assert_array_equal(shape.points, [(0, 0, 0), (2, 0, 0), (0, 3, 0), (0, 0, 4)])
    assert sorted(shape.faces.tolist()) == [[0, 1, 2], [0, 1, 3]]


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".off", ".stl"])
def test_a_mesh_comes_back_as_written_and_a_cut_one_is_refused(tmp_path, suffix):
    points, faces = pebble()
    path = write_shape(Shape(points, faces), tmp_path / f"a{suffix}")
    shape = read_shape(path)
    np.testing.assert_allclose(shape.points[shape.faces], points[faces], atol=1e-5)
    if suffix != ".obj":  # which does not say how long it is
        path.write_bytes(path.read_bytes()[:-100])
        with pytest.raises(nr.InputError, match="cut short"):
            read_shape(path)


def test_the_command_aligns_tables_and_keeps_its_inputs(tmp_path):
    fixed, moving, truth = animal(2, 300)
    files = [
        str(write_shape(Shape(p), tmp_path / f"{n}.csv")) for n, p in enumerate((fixed, moving))
    ]
    out = tmp_path / "out"

    def run(*words):
        return CliRunner().invoke(app, ["register", *words, "--out", str(out)])

    assert run(*files, "--set", "shapes.rings=3").exit_code == 0
    assert error(nr.read_transform(out), fixed, truth) < 3
    assert json.loads((out / "report.json").read_text())["recipe"][0]["rings"] == 3
    before = (out / "warped.csv").read_bytes()
    assert "an input" in run(files[0], str(out / "warped.csv")).output
    assert (out / "warped.csv").read_bytes() == before
    assert "is for images" in run(*files, "--preset", "brain").output


def test_tables_keep_their_units_and_columns(tmp_path):
    points = cells(2, 100)[0]
    for name, unit, factor in ("a", "µm", 1), ("b", "mm", 1e-3):
        rows = [f"{x},{y},kind {row % 3}" for row, (x, y) in enumerate(points * factor)]
        text = "\n".join([f"x ({unit}),y ({unit}),class", *rows])
        (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
    result = nr.register_points(read_shape(tmp_path / "a.csv"), read_shape(tmp_path / "b.csv"))
    assert result.figures["structures"][0]["volume_change_percent"] == pytest.approx(0, abs=0.1)
    warped = read_shape(result.save(tmp_path / "out") / "warped.csv")
    np.testing.assert_allclose(warped.points, points, atol=0.1)
    assert (warped.unit, warped.table.others["class"][:2]) == ("um", ["kind 0", "kind 1"])


def test_a_mesh_is_never_rounded_away(tmp_path):
    points, faces = pebble()
    for suffix in ".obj", ".off":
        tiny = read_shape(write_shape(Shape(points * 1e-9, faces), tmp_path / f"a{suffix}"))
        np.testing.assert_allclose(tiny.points * 1e9, points, atol=1e-5)
    far = Shape(points + 5e7, faces)
    with pytest.raises(nr.InputError, match="far from the origin"):
        write_shape(far, tmp_path / "far.ply")
    name, write = attachments(far, far, nr.Affine.identity(3), [])["warped"]
    write(tmp_path / name)
    np.testing.assert_allclose(read_shape(tmp_path / name).points, far.points, rtol=0, atol=1e-5)


def test_a_cut_obj_file_is_refused_and_textures_raise_no_warning(tmp_path, recwarn):
    path = tmp_path / "a.obj"
    path.write_text(f"{_OBJ}f 1 2 3\nf 1")
    with pytest.raises(nr.InputError, match="cut short"):
        read_shape(path)
    path.write_text(f"v 5 5 5\n{_OBJ}vt 0 0\nvn 0 0 1\nf 2/1/1 3/1/1 4/1/1 5/1/1\n")
    assert len(read_shape(path).faces) == 2
    assert not recwarn
