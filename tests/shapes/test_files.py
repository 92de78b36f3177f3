import json

import numpy as np
import pytest
from shapes.cases import animal, error, pebble
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli.commands import app
from napari_reg.io.meshes import read_shape, write_shape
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
