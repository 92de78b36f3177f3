import pytest

from napari_reg.batch.curvealign import naming_note
from napari_reg.errors import InputError
from napari_reg.io.pair_list import ListedPair, pair_folders, read_pair_list


def touch(folder, *names):
    folder.mkdir()
    for name in names:
        (folder / name).touch()
    return folder


def test_folders_pair_by_name_and_list_what_is_left(tmp_path):
    fixed = touch(
        tmp_path / "SHG", "c10.tif", "c2.tif", "Other.TIF", "alone.tif", "._c2.tif", "a.txt"
    )
    moving = touch(tmp_path / "HE", "c10.tif", "c2.tif", "c2.png", "other.jpg", "HE_registered")

    pairs, unmatched = pair_folders(fixed, moving)

    assert [(pair.name, pair.fixed.name, pair.moving.name) for pair in pairs] == [
        ("c2", "c2.tif", "c2.tif"),
        ("c10", "c10.tif", "c10.tif"),
        ("other", "Other.TIF", "other.jpg"),
    ]
    assert [path.name for path in unmatched] == ["alone.tif", "c2.png"]


def test_a_name_that_curvealign_would_alter_is_pointed_out(tmp_path):
    folders = (touch(tmp_path / side, "a.tif", "b_HE.tif") for side in ("SHG", "HE"))
    assert "'b_HE.tif'" in naming_note(pair_folders(*folders).pairs)


def test_a_list_from_a_spreadsheet_gives_the_same_pairs(tmp_path):
    (tmp_path / "a.csv").write_text(
        "fixed,moving,fixed_pixel_size\nx/f.tif,x/m.tif,0.5\ny/f.tif,y/m.tif,\n"
    )
    typed = "\ufeffCores\r\nFixed;Moving;Fixed pixel size (µm)\r\nx\\f.tif; x\\m.tif;0,5\r\n;;\r\n"
    (tmp_path / "b.csv").write_bytes(f"{typed}y/f.tif;y/m.tif;\r\n".encode())

    pairs = read_pair_list(tmp_path / "a.csv")

    assert pairs == read_pair_list(tmp_path / "b.csv")
    assert [(pair.name, pair.fixed_pixel_size) for pair in pairs] == [("x", (0.5,)), ("y", None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,fixed,moving\nA,a,b\na,c,d", "Line 3 .* repeats the name"),
        ("fixed,moving\na,", "Line 2 .* no moving image"),
        ("fixed,moving,fixed_labels\na,b,c", "fixed_labels alone"),
        ("fixed,moving,fixed_pixel_size (mm)\na,b,1", "give it in µm"),
        ("fixed,moving\n", "lists no pairs"),
        ("fixed,moving,fixed_masks,notes\na,b,c,d", "call it fixed_mask,"),
    ],
)
def test_a_bad_list_names_its_line(tmp_path, text, cause):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_pair_list(tmp_path / "pairs.csv")


def test_any_name_gets_a_plain_folder_of_its_own(tmp_path):
    names = ["../up", ".._up", "..", "a/b", "a_b", "CON", "summary.csv", ".napari-reg", "é" * 300]
    folders = [ListedPair(name, tmp_path, tmp_path).folder_name for name in names]
    assert len(set(folders)) == len(names)
    assert not {"CON", "summary.csv", ".napari-reg"} & set(folders)
    for folder in folders:
        (tmp_path / folder).mkdir()
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(folders)
