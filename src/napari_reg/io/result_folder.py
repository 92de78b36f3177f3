"""Which files in a result folder are ours to replace.

A report lists its files with their digests. Any other file, one changed since, and any input of
the present run belong to the user.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari_reg.errors import InputError
from napari_reg.io import native
from napari_reg.io.files import atomic, check_version, check_writable, reading

REPORT, OVERLAY, TRANSFORM = "report.json", "overlay.png", native.FILE_NAME
ITK_TRANSFORM = "transform_itk.h5"
_FORMAT, _VERSION = "napari-reg result", 1


class ResultFolder:
    """A place to save a result that will have `names` besides its report and transforms.

    Making one checks that saving can work, and writes nothing.
    """

    def __init__(self, path: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
        check_writable(path)
        if path.exists() and not path.is_dir():
            raise InputError(f"'{path}' is a file; choose a folder for the result.")
        self.path = path
        inputs = [file for file in inputs if file.exists()]
        earlier = self._earlier_files()
        self._replaceable = {
            name for name in earlier if not any(map((path / name).samefile, inputs))
        }
        for name in (REPORT, TRANSFORM, ITK_TRANSFORM, *names):
            if not self._is_free(name):
                what = "an input" if name in earlier else "a file that napari-reg did not write"
                raise InputError(
                    f"Saving would overwrite '{path / name}', {what}; choose another folder."
                )

    def free_name(self, stem: str, suffix: str) -> str:
        """Return a name that takes nothing of the user's, for files that they may have too."""
        return next(filter(self._is_free, _numbered(stem, suffix)))

    @contextmanager
    def saving(self, report: dict[str, Any], files: dict[str, str]) -> Iterator[Path]:
        """Yield a draft folder to write `files` (role: name) in. Then all of it lands, or none."""
        with atomic(self.path, remove=self._replaceable) as draft:
            draft.mkdir()
            yield draft
            listed = {
                role: {"name": name, "sha256": digest(draft / name)} for role, name in files.items()
            }
            whole = {"format": _FORMAT, "format_version": _VERSION, **report, "files": listed}
            (draft / REPORT).write_text(strict_json(whole))

    def _is_free(self, name: str) -> bool:
        return name in self._replaceable or not os.path.lexists(self.path / name)

    def _earlier_files(self) -> set[str]:
        try:
            report = read_report(self.path)
        except InputError:
            return set()
        return {REPORT, *unchanged_files(self.path, report).values()}


def read_report(folder: Path) -> dict[str, Any]:
    path = folder / REPORT
    with reading(path, "a napari-reg report"):
        report = json.loads(path.read_bytes())
        check_version(path, report, _FORMAT, _VERSION)
        for file in report["files"].values():
            if Path(file["name"]).name != file["name"] or not file["sha256"]:
                raise ValueError("a result's files lie in its folder")
    return report


def unchanged_files(folder: Path, report: dict[str, Any]) -> dict[str, str]:
    """Return the names, by role, of the report's files that are still as it saved them."""
    return {
        role: file["name"]
        for role, file in report["files"].items()
        if digest(folder / file["name"]) == file["sha256"]
    }


def strict_json(value: Any) -> str:
    """Return JSON that every parser reads: NaN and infinity become null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2) + "\n"


def free_path(path: Path) -> Path:
    """Return `path`, or the first of name-2, name-3, ... that is not taken."""
    paths = map(path.with_name, _numbered(path.stem, path.suffix))
    return next(own for own in paths if not os.path.lexists(own))


def _numbered(stem: str, suffix: str) -> Iterator[str]:
    return (stem + f"-{number}" * (number > 1) + suffix for number in itertools.count(1))


def digest(path: Path) -> str | None:
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
