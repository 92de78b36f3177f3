"""Tables of coordinates as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.io.files import reading

MAX_TABLE_BYTES = 50_000_000
# What a spreadsheet's own rows below the data are called.
SUMMARY = re.compile(r"(grand )?total:?|sum:?|mean:?|average:?", re.IGNORECASE)

_SEPARATORS = ";\t,|"
_TITLE_ROWS = 50
_EMPTY = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_HEADING = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?", re.DOTALL)


@dataclass(frozen=True)
class Table:
    """Cells by lower-case heading, the `units` in brackets after headings, and each row's line."""

    path: Path
    separator: str
    columns: dict[str, list[str]]
    units: dict[str, str]
    lines: list[int]

    def error(self, row: int, problem: str) -> LandmarkError:
        return LandmarkError(f"Line {self.lines[row]} of '{self.path}' {problem}.")

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Return the named columns as (rows, names), with NaN for an empty cell."""
        values = np.full((len(self.lines), len(names)), np.nan)
        commas, has_points = [], False
        for column, name in enumerate(names):
            for row, typed in enumerate(self.columns[name]):
                cell = typed.strip().replace("−", "-")
                if cell.lower() in _EMPTY:
                    continue
                value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
                if not math.isfinite(value):
                    raise self.error(row, f"has {cell[:40]!r} as {name}; give a plain number")
                values[row, column] = value
                has_points |= "." in cell
                if "," in cell:
                    commas.append((row, cell))
        # Semicolons go with decimal commas. Elsewhere only the other numbers can tell.
        unclear = self.separator != ";" and all(_MAYBE_THOUSANDS.fullmatch(c) for _, c in commas)
        if commas and (has_points or unclear):
            row, cell = commas[0]
            raise self.error(
                row,
                f"has '{cell}', where the comma could mark decimals or thousands; "
                "write every number with a decimal point and no thousands mark",
            )
        return values


def read_text(path: Path) -> str:
    with reading(path, "a CSV"):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise LandmarkError(
                f"'{path}' is over the limit of {MAX_TABLE_BYTES // 10**6} MB for points; "
                "check that it is the right file."
            )
        try:
            return path.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise LandmarkError(f"'{path}' is not UTF-8 text; save it as 'CSV UTF-8'.") from None


def parse_table(path: Path, text: str, required: Sequence[str]) -> Table:
    """Return the rows below the first line that has all the `required` headings."""
    lines = list(io.StringIO(text, newline=""))
    with reading(path, "a CSV"):
        for start, line in enumerate(lines[:_TITLE_ROWS]):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                headings = [_heading(cell) for cell in cells]
                if set(required) <= {name for name, _ in headings}:
                    return _table(path, lines, start, separator, headings)
    raise LandmarkError(
        f"'{path}' has no header with the columns {', '.join(required)}; "
        "add one above the coordinates."
    )


def _heading(cell: str) -> tuple[str, str]:
    """Split 'Fixed X (mm)' into 'fixed_x' and 'mm'."""
    name, unit = _HEADING.fullmatch(cell.strip()).groups("")  # type: ignore[union-attr]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[\W_]+", "_", name).strip("_"), unit


def _table(
    path: Path, lines: list[str], start: int, separator: str, headings: list[tuple[str, str]]
) -> Table:
    names = [name for name, _ in headings]
    while not names[-1]:
        names.pop()
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise LandmarkError(f"'{path}' has two columns called {repeated[0]}; remove one.")
    table = Table(path, separator, {name: [] for name in names if name}, dict(headings), [])
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        filled = [cell.strip() for cell in cells if cell.strip() not in ("", "-")]
        if not filled or (len(cells) < len(names) and filled[0].startswith("#")):
            continue
        if all(_heading(cell)[0] == name for cell, name in zip([*cells, ""], names)):
            continue  # the header again, where files were joined
        if SUMMARY.fullmatch(cells[0].strip()):
            continue
        table.lines.append(start + 1 + reader.line_num)
        if any(cell.strip() for cell in cells[len(headings) :]):
            raise table.error(-1, "has more cells than the header; give each value one column")
        if any(re.search(r"(^|_)[xyz]$", name) for name in names[len(cells) :]):
            raise table.error(-1, "has fewer cells than the header; complete or remove it")
        for name, cell in zip(names, cells + [""] * len(names)):
            if name:
                table.columns[name].append(cell)
    return table
