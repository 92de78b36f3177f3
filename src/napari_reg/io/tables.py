"""Tables as people and spreadsheets save them: coordinates, lists of pairs, anything in columns."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from napari_reg.errors import InputError
from napari_reg.io.files import atomic, check_length, reading

# What a spreadsheet's own rows below the data are called.
SUMMARY = re.compile(r"(grand )?total:?|sum:?|mean:?|average:?", re.IGNORECASE)

_SEPARATORS = ";\t,|"
_TITLE_ROWS = 50
_EMPTY = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_HEADING = re.compile(r"(.*?)(?:[(\[]([^(\[]*)[)\]])?", re.DOTALL)
# Text that a spreadsheet would run as a formula, or that reading would trim.
_NEEDS_APOSTROPHE = re.compile(r"^[=+\-@'\s]|\s$")


@dataclass(frozen=True)
class Table:
    """Cells by lower-case heading, the `units` in brackets after headings, and each row's line.

    `typed` has the headings as they were written. `widths` counts the cells that each row had.
    """

    path: Path
    separator: str
    names: list[str]
    units: dict[str, str] = field(default_factory=dict)
    typed: dict[str, str] = field(default_factory=dict)
    columns: dict[str, list[str]] = field(default_factory=dict)
    lines: list[int] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"Line {self.lines[row]} of '{self.path}' {problem}.")

    def rows(self) -> list[dict[str, str]]:
        return [dict(zip(self.columns, map(str.strip, row))) for row in zip(*self.columns.values())]

    def besides(self, *names: str) -> dict[str, list[str]]:
        """Return the other columns, under their headings as they were written."""
        kept = (name for name in self.columns if name not in names)
        return {self.typed[name].strip(): list(map(plain, self.columns[name])) for name in kept}

    def file(self, row: int, name: str) -> Path | None:
        """Return the file that a cell names, from the table's folder; None if there is none."""
        cell = self.columns[name][row].strip().strip('"') if name in self.columns else ""
        if not cell:
            return None
        typed = Path(PureWindowsPath(cell).as_posix() if "\\" in cell else cell)
        return self.path.parent / (typed.expanduser() if typed.parts[:1] == ("~",) else typed)

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Return the named columns as (rows, names), with NaN for an empty cell."""
        for short in np.flatnonzero(np.less_equal(self.widths, max(map(self.names.index, names)))):
            raise self.error(int(short), "has fewer cells than it needs; complete or remove it")
        values = np.array([list(map(_value, self.columns[name])) for name in names])
        for column, row in np.argwhere(np.isinf(values)).tolist():
            cell = self.columns[names[column]][row].strip()
            raise self.error(row, f"has {cell[:40]!r} as {names[column]}; give a plain number")
        if self.separator == ";" or any("," in "".join(self.columns[name]) for name in names):
            self._check_marks(names)
        return values.T

    def _check_marks(self, names: Sequence[str]) -> None:
        cells = [
            (row, cell.strip().replace("−", "-"))
            for name in names
            for row, cell in enumerate(self.columns[name])
        ]
        commas, dotted = ([own for own in cells if mark in own[1]] for mark in ",.")
        has_whole = any(is_number(cell) and not {",", "."} & set(cell) for _, cell in cells)
        # Semicolons go with decimal commas. Elsewhere only the other numbers can tell.
        is_semicolons = self.separator == ";"
        unclear = dotted if is_semicolons else commas
        if not all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in unclear):
            unclear = []
        elif is_semicolons and not has_whole and any(abs(float(c)) >= 10 for _, c in dotted):
            unclear = []  # three decimals throughout
        for row, cell in (dotted and commas) or unclear:
            raise self.error(
                row,
                f"has '{cell}', where the mark could stand for decimals or thousands; "
                "save it with commas between cells, decimal points and no thousands marks",
            )


def read_table(path: str | Path, required: Sequence[str]) -> Table:
    """Read the rows below the first line that has all the `required` headings."""
    if table := below_header(Path(path), read_text(Path(path)), set(required).issubset):
        return table
    raise InputError(
        f"'{path}' has no header with the columns {', '.join(required)}; add one above its rows."
    )


def read_text(path: Path) -> str:
    with reading(path, "a CSV"):
        check_length(path, 50, "check that it is the right table")
        try:
            return path.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"'{path}' is not UTF-8 text; save it as 'CSV UTF-8'.") from None


def below_header(
    path: Path, text: str, is_header: Callable[[list[str]], bool], *, ragged: bool = False
) -> Table | None:
    """Return the table under the first line whose headings `is_header` accepts, if there is one.

    ragged: rows may go on past the header.
    """
    lines = list(io.StringIO(text, newline=""))
    with reading(path, "a CSV"):
        for start, separator, cells in _first_lines(lines, _SEPARATORS):
            headings = [_heading(cell) for cell in cells]
            if is_header(names := [name for name, _ in headings]):
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f"'{path}' has two columns called {repeated[0]}; remove one.")
                # A first column without a heading holds the rows' names or numbers.
                names[0] = names[0] or "#"
                table = Table(path, separator, names, dict(headings), dict(zip(names, cells)))
                return _filled(table, lines, start + 1, ragged)
    return None


def without_header(path: Path, text: str, is_row: Callable[[list[str]], bool]) -> Table | None:
    """Return the table from the first line that `is_row` accepts, as "column 1", "column 2"…"""
    lines = list(io.StringIO(text, newline=""))
    with reading(path, "a CSV"):
        for start, separator, cells in _first_lines(lines, _SEPARATORS + " "):
            if len(cells := _trimmed(cells)) > 1 and is_row(cells):
                above = [own for line in lines[:start] if (own := _cells(line, separator))]
                if above and len(above[-1]) == len(cells) and separator != " ":
                    return None  # a header after all, but not one that was asked for
                names = [f"column {number + 1}" for number in range(len(cells))]
                return _filled(Table(path, separator, names), lines, start, ragged=False)
    return None


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip().replace("−", "-")))


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    """Write a CSV file in which text stays text, even in a spreadsheet."""
    with atomic(path) as draft:
        draft.write_text(table_text(header, rows), encoding="utf-8", errors="replace", newline="")
    return Path(path)


def table_text(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, quote_all: bool = False
) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([[own if own.isspace() else _marked(own) for own in header]] if header else [])
    writer.writerows(map(_marked, row) for row in rows)
    return text.getvalue()


def plain(cell: str) -> str:
    """Return a cell's text without the apostrophe that `write_table` may have put before it."""
    return cell[1:] if cell.startswith("'") else cell.strip()


def _value(cell: str) -> float:
    """Return a cell's number: NaN if it is empty, and infinity if it is anything else."""
    try:
        return math.inf if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan if cell.strip().lower() in _EMPTY else math.inf


def _marked(cell: object) -> object:
    if not isinstance(cell, str) or cell.isdigit():
        return cell
    if _NEEDS_APOSTROPHE.search(cell) or SUMMARY.fullmatch(cell):
        return cell if _NUMBER.fullmatch(cell) else f"'{cell}"
    return cell


def _first_lines(lines: list[str], separators: str) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines[:_TITLE_ROWS]):
        for separator in separators:
            if cells := _cells(line, separator, trim=False):
                yield number, separator, cells


def _cells(line: str, separator: str, *, trim: bool = True) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return _trimmed(cells) if trim else cells


def _trimmed(cells: list[str]) -> list[str]:
    last = max((index for index, cell in enumerate(cells) if cell.strip()), default=-1)
    return [cell.strip() for cell in cells[: last + 1]]


def _heading(cell: str) -> tuple[str, str]:
    """Split 'Fixed X (mm)' into 'fixed_x' and 'mm'."""
    name, unit = _HEADING.fullmatch(cell.strip()).groups("")  # type: ignore[union-attr]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[\W_]+", "_", name).strip("_"), unit


def _filled(table: Table, lines: list[str], start: int, ragged: bool) -> Table:
    names, width = table.names, len(_trimmed(table.names))
    reader = csv.reader(lines[start:], delimiter=table.separator, skipinitialspace=True)
    every_cell: list[str] = []
    for cells in reader:
        if not (cells and _NUMBER.fullmatch(cells[0])) and _is_no_data(cells, names[:width]):
            continue
        table.lines.append(start + reader.line_num)
        table.widths.append(len(cells))
        if len(cells) != len(names):
            if not ragged and "".join(cells[len(names) :]).strip():
                raise table.error(-1, "has more cells than there are columns; give each value one")
            cells = (cells + [""] * len(names))[: len(names)]
        every_cell += cells
    table.columns.update(
        {name: every_cell[n :: len(names)] for n, name in enumerate(names) if name}
    )
    return table


def _is_no_data(cells: list[str], names: list[str]) -> bool:
    """Whether a row is empty, a comment, a total, or the header again where files were joined."""
    filled = [cell.strip() for cell in cells if cell.strip() not in ("", "-")]
    if not filled or (filled[0].startswith("#") and (len(cells) < len(names) or not filled[1:])):
        return True
    if SUMMARY.fullmatch(cells[0].strip()) and all(map(is_number, filled[1:])):
        return True
    return all((_heading(cell)[0] or "#") == name for cell, name in zip([*cells, ""], names))
