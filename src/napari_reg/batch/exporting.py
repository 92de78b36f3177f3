"""Folders of exported files, in which we replace or remove only what we wrote."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.io.files import check_version, reading
from napari_reg.io.result_folder import digest

MANIFEST = ".napari-reg-export.json"
_FORMAT, _VERSION = "napari-reg export", 1


class Export(NamedTuple):
    """The names of the pairs written to `folder`, and why each of the others was left out."""

    folder: Path
    written: list[str]
    left_out: dict[str, str]

    def __str__(self) -> str:
        reasons = list(self.left_out.values())
        counts = ", ".join(f"{reasons.count(why)} {why}" for why in dict.fromkeys(reasons))
        done = f"Exported {len(self.written)} to {self.folder}."
        return f"{done} Left out: {counts}." if counts else done


@contextmanager
def exporting(folder: Path, names: Collection[str] | None = None) -> Iterator[Path]:
    """Yield a draft folder whose files then take the place of the last export.

    names: the only files that this export may write or remove, as others' may share the folder.
    """
    ours = _unchanged(folder)
    due = ours.keys() if names is None else ours.keys() & names
    with io.atomic(folder, remove=due) as draft:
        draft.mkdir()
        yield draft
        _check_free(folder, {file.name for file in draft.iterdir()} - ours.keys())
        # Old and new are both listed before anything moves, in case we are killed in between.
        files = [*ours.items(), *((file.name, digest(file)) for file in draft.iterdir())]
        with io.atomic(folder / MANIFEST if folder.exists() else draft / MANIFEST) as manifest:
            stored = {"format": _FORMAT, "format_version": _VERSION, "files": files}
            manifest.write_text(json.dumps(stored))


def check_export(folder: Path, names: Collection[str]) -> None:
    """Refuse before the work, and not after it, files that could not be exported."""
    io.check_writable(folder)
    _check_free(folder, set(names) - _unchanged(folder).keys())


def _check_free(folder: Path, names: set[str]) -> None:
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(
            f"Writing would overwrite '{folder / min(taken)}', which is not as napari-reg wrote "
            "it; move such files away, or choose another folder."
        )


def _unchanged(folder: Path) -> dict[str, str]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"'{folder}' is a file; move it, or choose another folder.")
    if not (path := folder / MANIFEST).exists():
        return {}
    with reading(path, "a napari-reg export"):
        stored = json.loads(path.read_bytes())
        check_version(path, stored, _FORMAT, _VERSION)
        here = {file.name for file in folder.iterdir()}
        return {
            name: own
            for name, own in stored["files"]
            if name in here and digest(folder / name) == own
        }
