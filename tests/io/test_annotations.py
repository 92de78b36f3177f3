import json

import numpy as np
import pytest
import shapely
from geometry.examples import field_of, quick, seeds
from hypothesis import given

import napari_reg as nr
from napari_reg import io

SOURCE = nr.Grid.upright((800, 1000), 0.5, unit="um")
TARGET = nr.Grid.upright((900, 1200), 0.4, unit="um")
WAVE = field_of(lambda points: 12 * np.sin(points[..., ::-1] / 30), SOURCE.coarsened(2))


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def feature(kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def carried(folder, document, transform, source=SOURCE, target=TARGET):
    (folder / "in.geojson").write_text(json.dumps(document))
    moved = io.carry_annotations(
        io.read_annotations(folder / "in.geojson"), transform, source, target
    )
    return moved, json.loads(io.write_annotations(moved, folder / "out.geojson").read_bytes())


def test_only_the_coordinates_change(tmp_path):
    def document(scale, **stale):
        def box(*place):
            return (scale * np.array(square(*place))).tolist()

        cell = feature("Polygon", [box(8, 8, 20)], measurements={"Area": float("inf")})
        cell["nucleusGeometry"] = {"type": "Polygon", "coordinates": [box(12, 12, 4)]}
        region = feature("MultiPolygon", [[box(4, 4, 400), box(40, 40, 80)], [box(500, 4, 8)]])
        region["properties"] = {
            "name": "Tumör <b>1</b>",
            "classification": {"name": "Tumor", "color": [200, 0, 0]},
            "childObjects": [cell],
        }
        region["geometry"] |= {"plane": {"c": -1, "z": 2, "t": 0}, **stale}
        rest = [feature("Point", box(4, 8, 4)[0]), feature("MultiPoint", box(4, 8, 4)[:2])]
        rest += [feature("LineString", box(4, 8, 4)[:3]), {"type": "Feature", "geometry": None}]
        return {"type": "FeatureCollection", "note": "kept", "features": [region, *rest], **stale}

    # The two images share their top left corner, which is QuPath's origin.
    same_corner = nr.Affine.translation([0.05, 0.05])
    moved, found = carried(tmp_path, document(1, isEllipse=True, bbox=[0] * 4), same_corner)
    assert found == document(1.25)
    assert moved.summary == "5 objects; none outside the image"


def test_long_edges_bend_and_small_outlines_gain_nothing(tmp_path):
    objects = [feature("Polygon", [square(100, 100, side)]) for side in (600, 3)]
    _, (large, small) = carried(tmp_path, objects, WAVE)
    assert len(small["geometry"]["coordinates"][0]) == 5
    along = shapely.get_coordinates(
        shapely.segmentize(shapely.LineString(square(100, 100, 600)), 1)
    )
    true = WAVE((along - 0.5) * 0.5) / 0.4 + 0.5
    outline = shapely.LineString(large["geometry"]["coordinates"][0])
    assert shapely.distance(outline, shapely.points(true)).max() < 0.2


def test_what_falls_outside_is_counted_named_and_kept(tmp_path):
    places = {"in": 100, "edge": 950, "gone": 990}
    objects = [feature("Polygon", [square(x, 10, 20)], name=name) for name, x in places.items()]
    moved, found = carried(tmp_path, objects, nr.Affine.identity(2))
    assert moved.summary == "3 objects; 1 outside the image (gone); 1 partly outside (edge)"
    assert len(found) == 3


def test_an_outline_that_a_fold_crosses_is_mended(tmp_path):
    fold = field_of(lambda points: 40 * np.sin(points[..., ::-1] / 12 + points / 9), WAVE.grid)
    moved, (found,) = carried(tmp_path, [feature("Polygon", [square(200, 200, 300)])], fold)
    assert moved.mended == (0,)
    shape = shapely.geometry.shape(found["geometry"])
    assert shape.is_valid
    assert shape.contains(shapely.box(360, 360, 515, 515))  # what no edge can reach


@quick
@given(seeds)
def test_there_and_back(tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("both")
    transform = nr.Affine.similarity(rng.uniform(-180, 180), centre=SOURCE.centre) @ WAVE
    path = rng.uniform(0, 800, (4, 2)).round(2)
    _, there = carried(folder, [feature("LineString", path.tolist())], transform)
    _, (back,) = carried(folder, there, transform.inverse(), TARGET, SOURCE)
    line = shapely.LineString(back["geometry"]["coordinates"])
    assert shapely.hausdorff_distance(line, shapely.LineString(path)) < 0.3


@pytest.mark.parametrize(
    ("name", "count", "vertices", "first"),
    [("bare-list", 3, 303, [855.5, 136.5]), ("collection", 3, 164, [8908.5, 6276.5])],
)
def test_qupaths_own_files(shared_data, tmp_path, name, count, vertices, first):
    path = shared_data / "formats" / "landmarks" / f"qupath-{name}.geojson"
    found = io.read_annotations(path)
    assert (len(found), len(found.outline(0)), found.vertices[0].tolist()) == (
        count,
        vertices,
        first,
    )
    again = io.write_annotations(found, tmp_path / "again.geojson")
    assert json.loads(again.read_bytes()) == json.loads(path.read_bytes())


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([feature("Polygon", [square(1, 1, 5)])])[:70],
        json.dumps([feature("Polygon", [square(1, 1, 5)[:2]])]),
        json.dumps([feature("Circle", [1, 2])]),
        json.dumps([feature("Point", [1, float("nan")])]),
        json.dumps([feature("Point", [1, 2, 3])]),
        json.dumps({"markups": []}),
        "[" * 100_000,
    ],
    ids=range(7),
)
def test_bad_files_get_a_sentence(tmp_path, text):
    (tmp_path / "bad.geojson").write_text(text)
    with pytest.raises(nr.InputError, match=r"bad\.geojson"):
        io.read_annotations(tmp_path / "bad.geojson")
