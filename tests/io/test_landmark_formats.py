"""Every landmark format: real files, round trips on awkward grids, and what is asked."""

import csv
import json
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from skimage.measure import regionprops_table

import napari_reg as nr
from napari_reg import io
from napari_reg.geometry import matrices
from napari_reg.io import spaces
from napari_reg.io.landmarks import POINT_FORMATS, AmbiguousFile, read_point_file

ONE_IMAGE = [name for name, kind in POINT_FORMATS.items() if 1 in kind.images]
MICRONS = nr.Grid.upright((400, 600), 2.0, unit="um")
HEAD = nr.Grid((100, 100, 100), matrices.homogeneous(2 * np.eye(3), -99), "mm", "ras")


def some_grid(kind, rng):
    turn = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 2, 3) * rng.choice([-1, 1], 3)
    oblique = matrices.homogeneous(turn, rng.normal(0, 50, 3))
    return {
        "picture": nr.Grid.upright((300, 500)),
        "calibrated": nr.Grid.upright((300, 500), rng.uniform(0.2, 3, 2), unit="um"),
        "stack": nr.Grid.upright((20, 300, 500), rng.uniform(0.2, 3, 3), unit="um"),
        "oblique": nr.Grid((40, 50, 60), oblique, "mm", "ras"),
        "slice": spaces.medical_grid((40, 1, 60), oblique),
    }[kind]


def inside(grid, rng, count=6):
    return grid.index_to_world(rng.uniform(0, np.subtract(grid.shape, 1), (count, grid.ndim)))


def saved(tmp_path, text, name="points.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


def test_real_files_give_their_answers(shared_data):
    folder = shared_data / "formats"
    with (folder / "expected.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    answers = {row["file"]: json.loads(row["expected"]) for row in rows}
    answers = {name: own for name, own in answers.items() if "count" in own}
    assert len(answers) >= 25
    for name, expected in answers.items():
        path, found = folder / name, {}
        if "bigwarp" in name or name.endswith(".tag"):
            pairs = nr.read_landmarks(path, format="fixed-first" * name.endswith(".tag"))
            points, axes = pairs.fixed, "xyz"[: pairs.ndim]
            found = {f"first_moving_{axes}": pairs.moving[0], "first_ras_volume2": pairs.moving[0]}
        else:
            points = nr.read_points(path)
        if "elastix-index" in name:
            found["first_ras"] = nr.read_points(
                path, nr.read_image(shared_data / "lung/fixed.mha")
            )[0]
        assert len(points) == expected["count"], name
        for key in expected.keys() - {"count", "rows", "note", "first_as_stored_xy"}:
            np.testing.assert_allclose(
                found.get(key, points[0]), expected[key], 0, 1e-3, err_msg=name
            )


def test_resect_tags_equal_their_table_once_the_side_is_given(shared_data):
    path = shared_data / "formats/landmarks/resect-case2.tag"
    with pytest.raises(AmbiguousFile, match=r"which image is fixed.*'moving-first'"):
        nr.read_landmarks(path)
    pairs = nr.read_landmarks(path, format="moving-first")
    known = nr.read_landmarks(shared_data / "mri-us/case2.csv")
    np.testing.assert_allclose([pairs.fixed, pairs.moving], [known.fixed, known.moving], atol=1e-2)


@pytest.mark.parametrize("kind", ["picture", "calibrated", "stack", "oblique", "slice"])
@pytest.mark.parametrize("format", POINT_FORMATS)
def test_pairs_round_trip(tmp_path, format, kind):
    rng, own = np.random.default_rng(len(kind)), POINT_FORMATS[format]
    grids = {"fixed": some_grid(kind, rng), "moving": some_grid(kind, rng)}
    ids = ["=A1", "two words", "a,b;c", "7", "µ", "#6"]
    pairs = nr.Landmarks(*(inside(grid, rng) for grid in grids.values()), ids)
    for images in own.images:
        paths = [tmp_path / f"{side}{own.suffix}" for side in grids][: 3 - images]
        if pairs.ndim not in own.ndims:
            with pytest.raises(nr.LandmarkError, match="for 2D"):
                nr.write_landmarks(pairs, *paths, **grids, format=format)
            continue
        nr.write_landmarks(pairs, *paths, **grids, format=format)
        is_silent = format in ("imagej", "learn2reg")  # on what their numbers are
        back = nr.read_landmarks(*paths, **grids, format=format if is_silent else None)
        np.testing.assert_allclose(
            [back.fixed, back.moving], [pairs.fixed, pairs.moving], atol=1e-9
        )
        assert is_silent or format == "elastix" or list(back.ids) == ids


def test_itk_agrees_on_what_elastix_points_and_voxel_indices_mean(tmp_path):
    sitk, rng = pytest.importorskip("SimpleITK"), np.random.default_rng(1)
    grid = some_grid("oblique", rng)
    nr.write_image(nr.Image(np.zeros(grid.shape, np.uint8), grid), tmp_path / "a.nii")
    image, points = sitk.ReadImage(tmp_path / "a.nii"), inside(grid, rng)
    lps = np.loadtxt(io.write_points(points, tmp_path / "a.txt", grid), skiprows=2)
    path = io.write_points(points, tmp_path / "a.csv", grid, format="learn2reg")
    indices = [image.TransformPhysicalPointToContinuousIndex(point) for point in lps]
    np.testing.assert_allclose(np.loadtxt(path, delimiter=","), indices, atol=1e-3)


def test_napari_puts_our_points_on_the_voxels_they_mark(tmp_path):
    from napari_builtins.io import csv_to_layer_data

    from napari_reg.plugin.layers.showing import layer_data

    grid = some_grid("oblique", np.random.default_rng(2))
    data = np.zeros(grid.shape, np.uint8)
    data[3, 14, 15] = 1
    path = io.write_points(
        grid.index_to_world([[3, 14, 15]]), tmp_path / "a.csv", grid, format="napari"
    )
    (point,) = csv_to_layer_data(str(path))[0]
    assert layer_data(nr.Image(data, grid))[0][tuple(np.rint(point).astype(int))] == 1


@pytest.mark.parametrize(
    ("text", "grid", "answers"),
    [
        ("x,y\n100,50", MICRONS, {"world": [100, 50], "pixels": [200, 100]}),
        (" ,X,Y\n1,100,50", MICRONS, {"pixels": [200, 100], "world": [100, 50]}),
        (" ,Area,XM,YM\n1,9,101,51", MICRONS, {"pixels": [201, 101], "world": [100, 50]}),
        ("centroid-0,centroid-1\n50,100", MICRONS, {"zyx": [200, 100], "world-zyx": [100, 50]}),
        ("100 50", nr.Grid.upright((400, 600)), {"world": [100, 50], "zyx": [50, 100]}),
        ("x,y,z\n1,2,-3", HEAD, {"world": [1, 2, -3], "lps": [-1, -2, -3]}),
        ("# columns = id,x,y,z\n1,1,2,3", None, {"ras": [1, 2, 3], "lps": [-1, -2, 3]}),
        ("x1,y1,x2,y2\n1,2,3,4", None, {"first": [1, 2], "second": [3, 4]}),
    ],
)
def test_what_a_file_leaves_open_is_asked(tmp_path, text, grid, answers):
    with pytest.raises(AmbiguousFile) as asked:
        nr.read_points(path := saved(tmp_path, text), grid)
    assert list(pickle.loads(pickle.dumps(asked.value)).choices) == list(answers)
    for answer, point in answers.items():
        assert nr.read_points(path, grid, format=answer).tolist() == [point]


@pytest.mark.parametrize(
    ("text", "grid", "point"),
    [
        ("x,y\n1000,700", MICRONS, [1000, 700]),  # which as pixels is off the image
        ("Centroid X µm,Centroid Y µm\n100,50", MICRONS, [100, 50]),
        (" ,X,Y,XM,YM,FeretX,FeretY\n1,1000,700,1,2,3,4", MICRONS, [1000, 700]),
        ("x_px;y_px\n100;50", MICRONS, [200, 100]),
        ("row,col,unit\n50,100,px", MICRONS, [200, 100]),
        ("x [mm],y [mm]\n0.125,0.25", MICRONS, [125, 250]),
        ("label,l,p,s,defined\nF,1,2,3,1", HEAD, [-1, -2, 3]),
        ("2\n0 0 0\n1 1 1", HEAD, [-99, -99, -99]),
    ],
)
def test_what_the_file_or_the_image_settles_is_not_asked(tmp_path, text, grid, point):
    assert nr.read_points(saved(tmp_path, text), grid)[0].tolist() == point


@pytest.mark.parametrize(("shape", "at"), [((9, 12), (5, 8)), ((6, 9, 12), (2, 5, 8))])
@pytest.mark.parametrize("measure", ["centroid", "centroid_weighted"])
def test_scikit_images_centroids_land_on_their_objects(tmp_path, shape, at, measure):
    labels = np.zeros(shape, int)
    labels[at] = 7
    table = regionprops_table(labels, labels, properties=("label", "bbox", measure))
    rows = [",".join(table), ",".join(str(column[0]) for column in table.values())]
    found = read_point_file(saved(tmp_path, "\n".join(rows)), nr.Grid.upright(shape))
    assert (found.points.tolist(), found.names) == ([list(at[::-1])], ["7"])


def test_our_own_headings_are_questioned_only_if_the_images_contradict_them(tmp_path):
    grid = nr.Grid.upright((400, 600), 0.5, unit="um")
    path = saved(tmp_path, "fixed_x,fixed_y,moving_x,moving_y\n100,50,110,60")
    assert nr.read_landmarks(path, fixed=grid, moving=grid).fixed.tolist() == [[100, 50]]
    with pytest.raises(AmbiguousFile, match=r"outside the image.*'pixels'"):
        nr.read_landmarks(
            saved(tmp_path, path.read_text() + "\n500,300,510,310"), fixed=grid, moving=grid
        )


def test_two_files_pair_by_name_and_else_in_order(tmp_path):
    def read(first, second, **options):
        files = [
            saved(tmp_path, f"name,x,y\n{own}", f"{i}.csv") for i, own in enumerate((first, second))
        ]
        return nr.read_landmarks(*files, **options)

    pairs = read("a,1,1\nb,2,2\nc,3,3", "c,30,30\na,10,10")
    assert pairs.ids == ("a", "b", "c")
    np.testing.assert_array_equal(pairs.moving[:, 0], [10, np.nan, 30])
    assert read("F-1,1,1\nF-2,2,2", "G-1,10,10\nG-2,20,20").moving[:, 0].tolist() == [10, 20]
    with pytest.raises(AmbiguousFile, match="share a name"):
        read("F-1,1,1\nF-3,3,3", "F-1,10,10\nF-2,20,20")
    with pytest.raises(AmbiguousFile, match="2 and 1 points"):
        read(",1,1\n,2,2", ",10,10")
    assert read(",1,1\n,2,2", ",10,10", format="by-row").complete.tolist() == [True, False]


def test_slicer_points_that_are_not_placed_keep_their_row(tmp_path):
    paths = [io.write_points(np.eye(3), tmp_path / f"{side}.mrk.json") for side in "ab"]
    paths[0].write_text(paths[0].read_text().replace('"defined"', '"undefined"', 1))
    assert read_point_file(paths[0]).names == ["2", "3"]
    assert nr.read_landmarks(*paths).complete.tolist() == [False, True, True]


@pytest.mark.parametrize("format", ONE_IMAGE)
def test_a_damaged_file_is_read_or_refused_in_a_sentence(tmp_path, format):
    rng = np.random.default_rng(3)
    path = io.write_points(inside(MICRONS, rng), tmp_path / "a", MICRONS, format=format)
    whole, refused = path.read_bytes(), 0
    for _ in range(40):
        damaged = np.frombuffer(whole, np.uint8)[
            : rng.integers(len(whole) // 2, len(whole) * 2)
        ].copy()
        damaged[rng.integers(len(damaged), size=4)] = rng.integers(9, 127, 4)
        path.write_bytes(damaged)
        try:
            assert np.isfinite(nr.read_points(path, MICRONS, format="pixels")).all()
        except nr.LandmarkError:
            refused += 1
    assert refused


def test_a_table_of_cells_keeps_its_other_columns_and_its_unit(tmp_path):
    text = (
        "Class,X [px],Y [px],Area µm^2,role\n=Tumour,10,20,-3.5,edge\nStroma,,,1,\nb,30,40,7,core"
    )
    cells = read_point_file(saved(tmp_path, text), MICRONS)
    path = io.write_points(cells.points + 2, tmp_path / "b.csv", MICRONS, like=cells)
    assert path.read_text(encoding="utf-8").splitlines() == [
        "id,x,y,unit,Class,Area µm^2,role",
        "1,11.0,21.0,px,'=Tumour,-3.5,edge",
        "3,31.0,41.0,px,b,7,core",
    ]
    with pytest.raises(nr.LandmarkError, match="names no point format"):
        io.write_points(cells.points, tmp_path / "b.xlsx")


@pytest.mark.parametrize(
    ("suffix", "good", "bad"),
    [(".mrk.json", "33.0", "NaN"), (".geojson", "33.5", "NaN"), (".mrk.json", "defined", "set")],
)
def test_no_point_of_a_json_file_is_dropped_in_silence(tmp_path, suffix, good, bad):
    path = nr.write_points([[1, 2], [33, 44]], tmp_path / f"a{suffix}")
    path.write_text(path.read_text().replace(good, bad, 1))
    with pytest.raises(nr.InputError, match="again"):
        nr.read_points(path)
