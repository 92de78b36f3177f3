"""Which single files `apply` and `convert` wrote, so that a rerun replaces those and no others."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from napari_reg.errors import InputError
from napari_reg.io.result_folder import digest

# A line for each file of the folder. Only ever appended to, so that runs side by side lose none.
_RECEIPTS = ".napari-reg-written"
_VERSION = 1


def check_replaceable(out: Path) -> None:
    if out.is_file() and out.stat().st_size and _receipt(out) not in _receipts(out.parent):
        raise InputError(
            f"'{out}' exists, and is not as this command wrote it; "
            "choose another --out, or remove it."
        )


def note_written(out: Path) -> None:
    if out.is_file():
        with suppress(OSError), (out.parent / _RECEIPTS).open("ab") as file:
            file.write(_receipt(out) + b"\n")


def _receipts(folder: Path) -> list[bytes]:
    path = folder / _RECEIPTS
    return path.read_bytes().splitlines() if path.is_file() else []


def _receipt(path: Path) -> bytes:
    name = hashlib.sha256(os.fsencode(path.name)).hexdigest()  # as it may be a patient's
    return f"{_VERSION} {name} {digest(path)}".encode()
