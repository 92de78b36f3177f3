"""Putting results in place. Each is made aside and renamed, so a kill leaves the old or the new."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from napari_reg.batch.record import RECORD, Record
from napari_reg.errors import InputError
from napari_reg.io.pages import as_jpeg
from napari_reg.io.result_folder import REPORT, free_path, read_report, unchanged_files
from napari_reg.result import Result

THUMBNAIL = "thumbnail.jpg"
_THUMBNAIL_PIXELS = 200


@dataclass(frozen=True)
class Drafts:
    """The hidden part of a batch's `folder`: unfinished results, replaced ones, and locks."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / ".napari-reg"

    def new(self) -> Path:
        return self.path / f"draft-{uuid.uuid4().hex}"

    def save(self, result: Result, record: Record) -> Path:
        """Write a pair's whole folder, for `Batch.install`."""
        thumbnail = as_jpeg(result.overlay.thumbnail(_THUMBNAIL_PIXELS), quality=70)
        draft = result.save(self.new())
        (draft / THUMBNAIL).write_bytes(thumbnail)
        record.write(draft)
        return draft

    def put(self, draft: Path, place: Path) -> None:
        with self.locked():
            old = self._replaced / place.name
            if place.exists():
                place.rename(old)
            draft.rename(place)
            if old.exists():
                self._retire(old)

    def tidy(self) -> None:
        """Finish or drop what a run that was killed has left."""
        with self.locked():
            for old in self._replaced.iterdir():
                self._retire(old)
            for draft in (*self.path.glob("draft-*"), *self.path.glob(".napari-reg-*")):
                shutil.rmtree(draft, ignore_errors=True)

    @contextmanager
    def locked(self, what: str = "change") -> Iterator[None]:
        """Keep a review and a run from changing the folder at the same moment."""
        import filelock

        try:
            self._replaced.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self.path / f"{what}.lock", is_singleton=True):
                yield
        except OSError as error:
            raise InputError(
                f"'{self.folder}' cannot be written ({(error.strerror or 'refused').lower()}); "
                "free it, and run again."
            ) from error

    @contextmanager
    def for_one_run(self) -> Iterator[None]:
        import filelock

        with self.locked():
            try:
                lock = filelock.FileLock(self.path / "run.lock", thread_local=False).acquire(0)
            except filelock.Timeout:
                raise InputError(
                    f"A batch is running in '{self.folder}'; wait for it, or cancel it."
                ) from None
        with lock:
            self.tidy()
            try:
                yield
            finally:
                self.tidy()

    @property
    def _replaced(self) -> Path:
        return self.path / "replaced"

    def _retire(self, old: Path) -> None:
        """Drop a replaced result, but keep the user's own files and handiwork. Safe to repeat."""
        place = self.folder / old.name
        if not place.exists():
            old.rename(place)
            return
        try:
            is_handiwork = Record.read(old).by_hand and not Record.read(place).by_hand
        except InputError:  # a record that cannot be read may be a fix's
            is_handiwork = True
        if is_handiwork:
            old.rename(free_path(place / "earlier-fix"))
            return
        ours = {RECORD, THUMBNAIL}
        with suppress(InputError):
            ours |= {*unchanged_files(old, read_report(old)).values(), REPORT}
        for file in old.iterdir():
            if file.name not in ours:
                file.rename(free_path(place / file.name))
        shutil.rmtree(old.rename(self.new()))
