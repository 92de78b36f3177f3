from pathlib import Path

import pytest

from napari_reg import InputError
from napari_reg.io import tables


def test_a_list_of_pairs_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text(
        "\ufeffStudy;;\n\nName;FIXED;Moving\nmean; SHG\\a.tif ;/d/b.tif\n;;\nb;c.tif\nTotal;2;2",
        "utf-8",
    )
    table = tables.read_table(path, ("fixed", "moving"))
    assert [row["name"] for row in table.rows()] == ["mean", "b"]
    assert table.lines == [4, 6]
    assert table.file(0, "fixed") == tmp_path / "SHG" / "a.tif"
    assert table.file(0, "moving") == Path("/d/b.tif")
    assert table.file(1, "moving") is table.file(1, "labels") is None
    with pytest.raises(InputError, match="no header with the columns fixed, mask"):
        tables.read_table(path, ("fixed", "mask"))


def test_written_text_stays_text(tmp_path):
    names = ["=1+1", "-a", "Total", "a,b"]
    path = tables.write_table(
        tmp_path / "a.csv", ["name", "value"], [[name, -2.5] for name in names]
    )
    table = tables.read_table(path, ["name"])
    assert table.columns["name"] == ["'=1+1", "'-a", "'Total", "a,b"]
    assert list(map(tables.plain, table.columns["name"])) == names
    assert (table.numbers(["value"]) == -2.5).all()
