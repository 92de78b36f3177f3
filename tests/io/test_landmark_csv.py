import csv

import numpy as np
import pytest

import napari_reg as nr

HEADER = "fixed_x,fixed_y,moving_x,moving_y"
CLEAN = f"{HEADER}\n1.5,2,3,-4.25\n10,20,30.125,40\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "points.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "points.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , ").upper(),
        CLEAN.replace("_", " ").title(),
        CLEAN.replace("\n", ",,\n,,,,,\n\n"),
        'Core 7; "second" try,,,\n\n' + CLEAN + "# the end\n",
        f"id,{HEADER}\n,-,-,-,-\n1,1.5,2,3,-4.25\n2,10,20,30.125,40\nTotal,11.5,22,33.125,35.75",
        CLEAN.replace("10,", f"{HEADER}\n10,"),
        f'{HEADER}\n"1,5",2,3,"-4,25"\n10,20,"30,125",40',
        "Name;X target;Y target;X source;Y source\n;1,5;2;3;-4,25\n;10;20;30,125;40",
        '"1","TRUE","3","-4.25","1.5","2"\n"2","true","30.125","40","10","20"',
        "note,moving_y,moving_x,fixed_y,fixed_x\na,-4.25,3,2,1.5\nb,40,30.125,20,1e1",
    ],
)
def test_every_way_to_save_gives_the_same_pairs(saved, text):
    pairs = nr.read_landmarks(saved(text))
    assert pairs.fixed.tolist() == [[1.5, 2], [10, 20]]
    assert pairs.moving.tolist() == [[3, -4.25], [30.125, 40]]
    assert (pairs.ids, pairs.roles, pairs.fixed_unit) == (("1", "2"), ("check", "check"), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("1,2,3,4\n", "which image is fixed"),
        ("a,b,c,d\n1,2,3,4\n", "no header"),
        ("x,y\n1,2\n", "one image only"),
        (f"{HEADER}\n1,2,3,4\n1,5,2,5,3,4\n", "Line 3 .* more cells"),
        (f"{HEADER}\n1,2,3\n", "Line 2 .* fewer cells"),
        (f"{HEADER}\n1,,3,4\n", "part of a point"),
        (f"{HEADER}\n1,two,3,4\n", "'two' as fixed_y"),
        (f"{HEADER}\n1,1e999,3,4\n", "plain number"),
        (f'{HEADER}\n"1,234",2,3,4\n', "decimals or thousands"),
        (f"{HEADER}\n1.234,2,3,4\n".replace(",", ";") + "1,5;2;3;4", "decimals or thousands"),
        (f"{HEADER}\n1.234,978,3,4\n".replace(",", ";"), "decimals or thousands"),
        ("1,oops,3,4\n5,6,7,8\n", "Line 1 .* 'oops'"),
        (f"{HEADER},fixed_z\n1,2,3,4,5\n", "one side only"),
        (f"{HEADER},fixed_x\n1,2,3,4,5\n", "two columns"),
        (f"{HEADER},role\n1,2,3,4,train\n", "role 'train'"),
        (f"{HEADER},id\n1,2,3,4,a\n5,6,7,8,a\n", "Line 3 .* repeats the id 'a'"),
        (f"{HEADER},unit\n1,2,3,4,inch\n", "unit 'inch'"),
        (f"{HEADER},fixed_unit\n1,2,3,4,px\n1,2,3,4,mm\n", "mixes units"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_unclear_file_names_its_fault(saved, text, message):
    with pytest.raises(nr.LandmarkError, match=message):
        nr.read_landmarks(saved(text))


def test_roles_units_and_empty_sides(saved):
    text = "ID,Fixed X (µm),Fixed Y (µm),moving_x,moving_y,Role,moving_unit\n"
    pairs = nr.read_landmarks(saved(text + ",1,2,,,Fit,pixels\n1,3,4,5,6,,\n"))
    assert (pairs.ids, pairs.roles) == (("2", "1"), ("fit", "check"))
    assert (pairs.fixed_unit, pairs.moving_unit) == ("um", "px")
    np.testing.assert_array_equal(pairs.moving, [[np.nan, np.nan], [5, 6]])


@pytest.mark.parametrize("ndim", [2, 3])
def test_pairs_round_trip_and_ids_stay_text(tmp_path, ndim):
    ids = ("=1+1", "-a", "@b", "'c", " d ", 'e,"f";\ng', "007", "#8", "é", "Total", "µ")
    fixed, moving = np.random.default_rng(0).normal(0, 100, (2, len(ids), ndim))
    moving[1] = fixed[2] = np.nan
    pairs = nr.Landmarks(fixed, moving, ids, ["fit", "off", *["check"] * 9], "um", None)
    back = nr.read_landmarks(path := nr.write_landmarks(pairs, tmp_path / "a.csv"))
    np.testing.assert_equal(vars(back), vars(pairs))
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(row["id"].startswith(tuple("=+-@")) for row in csv.DictReader(file))


def test_no_pairs_round_trip(tmp_path):
    back = nr.read_landmarks(nr.write_landmarks(nr.Landmarks.empty(3), tmp_path / "a.csv"))
    assert back.fixed.shape == (0, 3)


@pytest.mark.parametrize(
    "text", ["x,y\n1.5,2\n3,4", " ,X,Y\n1,1.5,2\n2,3,4", "1.5,2\n3,4\n", "\n1,5;2\n3;4"]
)
def test_points_of_one_image(saved, text):
    assert nr.read_points(saved(text)).tolist() == [[1.5, 2], [3, 4]]
