"""A whole batch at a glance: a table for spreadsheets, and a page of thumbnails."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_reg import io
from napari_reg.batch.drafts import THUMBNAIL
from napari_reg.batch.folder import CONTACT_SHEET, SUMMARY, Batch, Row
from napari_reg.geometry import units
from napari_reg.io import tables
from napari_reg.io.pages import write_page
from napari_reg.io.result_folder import digest, free_path, read_report

_COLUMNS = (
    *("name", "status", "reason", "review", "by_hand", "agreeing", "tre", "tre_unit", "mirrored"),
    *("fixed", "moving", "folder", "preset", "seconds", "settings", "versions"),
)


def sum_up(folder: Path) -> None:
    """Bring the table and the page up to date, for the batch that ran in `folder` last."""
    batch = Batch.open(folder)
    with batch.drafts.locked("summary"):
        _write_summary(batch, rows := batch.rows())
        _write_contact_sheet(batch, rows)


def _write_summary(batch: Batch, rows: Sequence[Row]) -> None:
    """Write summary.csv. One that the user has edited is first set aside."""
    path, written = batch.folder / SUMMARY, batch.drafts.path / "summary.sha256"
    with io.atomic(path) as draft:
        write_table(batch, rows, draft)
        known = written.read_text().split() if written.exists() else []
        if path.exists() and digest(path) not in known:
            path.rename(free_path(path.with_stem("summary-edited")))
        written.write_text(f"{digest(draft)} {digest(path)}")


def write_table(batch: Batch, rows: Sequence[Row], path: Path) -> None:
    lines = (_cells(batch, row) for row in rows)
    tables.write_table(path, _COLUMNS, ([line.get(key, "") for key in _COLUMNS] for line in lines))


def _write_contact_sheet(batch: Batch, rows: Sequence[Row]) -> None:
    ordered = sorted(rows, key=lambda row: row.worst_first)
    write_page(
        batch.folder / CONTACT_SHEET,
        "contact_sheet.html",
        title=f"{batch.folder.name}: {len(rows)} pairs",
        tally=tally(rows),
        cards=((row, thumbnail_of(batch, row)) for row in ordered),
        symbol=units.symbol,
    )


def thumbnail_of(batch: Batch, row: Row) -> bytes | None:
    with suppress(OSError):
        return (batch.place_of(row.pair) / THUMBNAIL).read_bytes() if row.has_result else None
    return None


def tally(rows: Sequence[Row]) -> str:
    """Return a line such as "190 ok, 8 doubtful, 2 failed; 5 accepted"."""
    counts: Counter[str] = Counter([row.status for row in rows] + [row.decision for row in rows])
    groups = ("ok", "doubtful", "failed", "waiting"), ("accepted", "rejected")
    parts = (
        ", ".join(f"{counts[word]} {word}" for word in words if counts[word]) for words in groups
    )
    return "; ".join(filter(None, parts))


def _cells(batch: Batch, row: Row) -> dict[str, Any]:
    pair = row.pair
    cells: dict[str, Any] = {"name": row.name, "status": row.status, "reason": row.reason}
    cells |= {"fixed": pair.fixed.name, "moving": pair.moving.name, "folder": pair.folder_name}
    if not row.has_result:
        return cells
    report = read_report(batch.place_of(pair))
    figures = {"agreeing": row.agreeing, "tre": row.tre, "seconds": report["seconds"]}
    return cells | {
        **{key: round(value, 3) for key, value in figures.items() if value is not None},
        "review": row.decision,
        "by_hand": "yes" if row.by_hand else "no",
        "tre_unit": row.unit,
        "mirrored": "yes" if report["figures"].get("mirrored") else "no",
        "preset": report["preset"],
        "settings": json.dumps(report["recipe"]),
        "versions": ", ".join(f"{name} {number}" for name, number in report["versions"].items()),
    }
