"""A batch's folder: its list of pairs, one result folder for each, and what was decided on them.

A result is made in a draft folder and renamed into place, so a kill leaves the old one or the new.
"""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from napari_reg import io
from napari_reg.batch.record import RECORD, Decision, Record
from napari_reg.errors import InputError
from napari_reg.io.files import check_version, reading
from napari_reg.io.overlay import thumbnail
from napari_reg.io.pages import as_jpeg
from napari_reg.io.pair_list import ListedPair, PixelSize, as_pixel_size
from napari_reg.io.result_folder import REPORT, free_path, read_report, unchanged_files
from napari_reg.presets import PRESETS
from napari_reg.result import Result, load_result
from napari_reg.stages import Stage, stage_from_settings

INDEX, SUMMARY, CONTACT_SHEET = "batch.json", "summary.csv", "contact-sheet.html"
THUMBNAIL = "thumbnail.jpg"
RowStatus = Literal["ok", "doubtful", "failed", "waiting"]

_FORMAT, _VERSION = "napari-reg batch", 1
_THUMBNAIL_PIXELS = 200


@dataclass(frozen=True)
class Row:
    """Where one pair stands. Without `has_result` it is waiting, or could not be registered."""

    pair: ListedPair
    status: RowStatus
    reason: str
    has_result: bool = False
    decision: Decision = ""
    by_hand: bool = False
    agreeing: float | None = None
    tre: float | None = None
    unit: str = ""

    @property
    def name(self) -> str:
        return self.pair.name

    @property
    def passes(self) -> bool:
        """Whether it is fit to export: accepted, or ok and not rejected."""
        return self.decision == "accepted" or (self.status == "ok" and not self.decision)

    @property
    def worst_first(self) -> tuple[int, float, float]:
        """A key to sort by."""
        order = ("failed", "doubtful", "ok", "waiting").index(self.status)
        return order, -(self.tre or 0.0), self.agreeing or 0.0


@dataclass(frozen=True, eq=False)
class Batch:
    """Pairs, how to register them, and where the results go. Making one writes nothing.

    In a series, one pair's moving image can be another's fixed one.
    """

    folder: Path
    pairs: Sequence[ListedPair] = field(repr=False)
    preset: str | Sequence[Stage] = "auto"
    is_series: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder).resolve())
        if len({pair.folder_name.casefold() for pair in self.pairs}) < len(self.pairs):
            raise InputError("Two pairs have the same name; give each its own.")
        if isinstance(self.preset, str) and self.preset not in ("auto", *PRESETS):
            raise InputError(
                f"There is no preset {self.preset!r}; choose one of auto, {', '.join(PRESETS)}."
            )

    @classmethod
    def open(cls, folder: str | Path) -> Batch:
        folder = Path(folder).resolve()
        folder = folder.parent if folder.name == INDEX else folder
        if not (path := folder / INDEX).is_file():
            raise InputError(f"'{folder}' holds no batch; choose the folder of its results.")
        with reading(path, "a napari-reg batch"):
            stored = json.loads(path.read_bytes())
            check_version(path, stored, _FORMAT, _VERSION)
            pairs = [ListedPair.from_json(pair, folder) for pair in stored["pairs"]]
            method = stored["method"]
            preset = method if isinstance(method, str) else tuple(map(stage_from_settings, method))
            return cls(folder, pairs, preset, stored["is_series"])

    @classmethod
    def plan(
        cls,
        folder: str | Path,
        pairs: Sequence[ListedPair] | None = None,
        preset: str | Sequence[Stage] | None = None,
        pixel_sizes: Sequence[Any] = (None, None),
        *,
        is_series: bool = False,
    ) -> Batch:
        """Return a batch that can be run. What is not given stays as in the folder's last run.

        A pixel size of 0 drops the last run's.
        """
        has_run = (Path(folder) / INDEX).exists()
        earlier = cls.open(folder) if has_run or pairs is None else cls(Path(folder), [])
        is_resumed = pairs is None
        if pairs is None:
            pairs, is_series = earlier.pairs, earlier.is_series
        if not pairs:
            raise InputError("There are no pairs; give at least one.")
        for side, size in zip(("fixed", "moving"), pixel_sizes):
            key = f"{side}_pixel_size"
            if size is None and not any(getattr(pair, key) for pair in pairs):
                size = earlier.pixel_size(side)
            if size or (size == 0 and is_resumed):
                sized: dict[str, Any] = {key: as_pixel_size(size) if size else None}
                pairs = [replace(pair, **sized) for pair in pairs]
        batch = cls(earlier.folder, pairs, preset or earlier.preset, is_series)
        batch._check_folder()
        return batch

    @property
    def method(self) -> str | list[dict[str, Any]]:
        """The preset's name or the stages' settings, for JSON."""
        if isinstance(self.preset, str):
            return self.preset
        return [stage.model_dump(mode="json") for stage in self.preset]

    @property
    def scratch(self) -> Path:
        return self.folder / ".napari-reg"

    def pixel_size(self, side: str) -> PixelSize | None:
        """Return the pixel size that was given for all the fixed or all the moving images."""
        sizes = {getattr(pair, f"{side}_pixel_size") for pair in self.pairs}
        return sizes.pop() if len(sizes) == 1 else None

    def place_of(self, pair: ListedPair) -> Path:
        return self.folder / pair.folder_name

    def rows(self) -> list[Row]:
        return [self.row(pair) for pair in self.pairs]

    def row(self, pair: ListedPair) -> Row:
        place = self.place_of(pair)
        try:
            record = Record.read(place)
            if not (record.holds_for(pair, self.method) and (place / REPORT).exists()):
                if record.problem:
                    return Row(pair, "failed", record.problem)
                why = "Its files or settings have changed." if record.inputs else "Not run yet."
                return Row(pair, "waiting", why)
            report = read_report(place)
            with reading(place / REPORT, "a napari-reg report"):
                tre = report["figures"].get("tre") or {"after": {}}
                return Row(
                    pair,
                    report["status"],
                    report["reason"],
                    True,
                    record.decision,
                    record.by_hand,
                    report["figures"].get("agreeing"),
                    tre["after"].get("mean"),
                    tre.get("unit", ""),
                )
        except InputError as error:
            return Row(pair, "failed", str(error))

    def result(self, pair: ListedPair) -> Result:
        """Return a pair's result, with its images."""
        return load_result(self.place_of(pair)).with_images(*pair.read_images())

    def decide(self, pair: ListedPair, decision: Decision) -> None:
        """Accept or reject a pair's result, or with "" take that back."""
        with self._changing():
            if not self.row(pair).has_result:
                raise InputError(f"'{pair.name}' has no result to decide on; run the batch again.")
            Record.read(place := self.place_of(pair)).write(place, decision=decision)

    def save_fix(self, pair: ListedPair, result: Result) -> None:
        """Put a result made by hand in a pair's place, as accepted. Later runs keep it."""
        with self._changing():
            record = Record.of(pair, by_hand=True, decision="accepted")
            self.install(pair, save_draft(result, record, self.scratch))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Take the folder for one run, and tidy up after any that was killed."""
        import filelock

        with self._changing():
            self._check_folder()
            try:
                lock = filelock.FileLock(self.scratch / "run.lock", thread_local=False).acquire(0)
            except filelock.Timeout:
                raise InputError(
                    f"A batch is running in '{self.folder}'; wait for it, or cancel it."
                ) from None
        with lock:
            self._tidy()
            pairs = [pair.to_json(self.folder) for pair in self.pairs]
            stored = {"method": self.method, "is_series": self.is_series, "pairs": pairs}
            with io.atomic(self.folder / INDEX) as draft:
                header = {"format": _FORMAT, "format_version": _VERSION}
                draft.write_text(json.dumps(header | stored, indent=2) + "\n")
            try:
                yield
            finally:
                self._tidy()

    def install(self, pair: ListedPair, draft: Path) -> None:
        """Move a finished draft into place, unless the pair was fixed by hand meanwhile."""
        place = self.place_of(pair)
        with self._changing():
            row = self.row(pair)
            if row.has_result and row.by_hand and not Record.read(draft).by_hand:
                return
            old = self.scratch / "replaced" / place.name
            if place.exists():
                place.rename(old)
            draft.rename(place)
            if old.exists():
                self._retire(old)

    def note_problem(self, pair: ListedPair, problem: str) -> None:
        """Record why a pair gave no result. An earlier one stays, as its files may come back."""
        with self._changing(), suppress(InputError):  # a damaged record is a failed row already
            if (place := self.place_of(pair)).exists():
                return Record.read(place).write(place, problem=problem)
            Record(problem=problem).write(draft := new_draft(self.scratch))
            draft.rename(place)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Keep a review and a run from changing the folder at the same moment."""
        import filelock

        try:
            (self.scratch / "replaced").mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self.scratch / "change.lock", is_singleton=True):
                yield
        except OSError as error:
            raise InputError(
                f"'{self.folder}' cannot be written ({(error.strerror or 'refused').lower()}); "
                "free it, and run again."
            ) from error

    def _tidy(self) -> None:
        with self._changing():
            for old in (self.scratch / "replaced").iterdir():
                self._retire(old)
            for draft in (*self.scratch.glob("draft-*"), *self.scratch.glob(".napari-reg-*")):
                shutil.rmtree(draft, ignore_errors=True)

    def _retire(self, old: Path) -> None:
        """Drop a replaced result, but keep the user's own files and handiwork. Safe to repeat."""
        place = self.folder / old.name
        if not place.exists():
            old.rename(place)
            return
        ours = {RECORD}
        with suppress(InputError):
            if Record.read(old).by_hand and not Record.read(place).by_hand:
                old.rename(free_path(place / "earlier-fix"))
                return
        with suppress(InputError):
            ours |= {*unchanged_files(old, read_report(old)).values(), REPORT}
        for file in old.iterdir():
            if file.name not in ours:
                file.rename(free_path(place / file.name))
        shutil.rmtree(old.rename(new_draft(self.scratch)))

    def _check_folder(self) -> None:
        io.check_writable(self.folder)
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"'{self.folder}' is a file; choose a folder for the results.")
        places = set(map(self.place_of, self.pairs))
        taken = [
            place for place in places if os.path.lexists(place) and not (place / RECORD).exists()
        ]
        if not (self.folder / INDEX).exists():
            taken += [
                file for name in (SUMMARY, CONTACT_SHEET) if (file := self.folder / name).exists()
            ]
        if taken:
            raise InputError(
                f"'{min(taken)}' is in the way, and is not from a batch; choose another folder."
            )
        for file in (file for pair in self.pairs for file in pair.files().values()):
            if places & {real := file.resolve(), *real.parents}:
                raise InputError(
                    f"The input '{file}' lies in a folder that this batch replaces; "
                    "move it, or choose another folder for the results."
                )


def new_draft(scratch: Path) -> Path:
    return scratch / f"draft-{uuid.uuid4().hex}"


def save_draft(result: Result, record: Record, scratch: Path) -> Path:
    """Write a pair's whole folder in `scratch`, for `Batch.install`."""
    draft = new_draft(scratch)
    replace(result, attachments={"thumbnail": (THUMBNAIL, partial(_write_thumbnail, result))}).save(
        draft
    )
    record.write(draft)
    return draft


def _write_thumbnail(result: Result, path: Path) -> None:
    if not (result.fixed and result.moving):
        raise InputError("The result has no images; add them with its with_images method.")
    picture = thumbnail(result.fixed, result.moving, result.transform, _THUMBNAIL_PIXELS)
    path.write_bytes(as_jpeg(picture, quality=70))
