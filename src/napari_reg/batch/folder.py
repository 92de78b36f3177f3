"""A batch: its list of pairs, one result folder for each, and what was decided on them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from napari_reg import io
from napari_reg.batch.drafts import Drafts
from napari_reg.batch.fingerprint import Fingerprint
from napari_reg.batch.method import Method, method_from_json, method_to_json, settled, weights_of
from napari_reg.batch.record import RECORD, Decision, Record, carry_review
from napari_reg.errors import InputError
from napari_reg.io.files import check_version, reading, real_path
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.pixel_sizes import PixelSize, as_pixel_size
from napari_reg.io.result_folder import REPORT, read_report
from napari_reg.result import Result, load_result

INDEX, SUMMARY, CONTACT_SHEET = "batch.json", "summary.csv", "contact-sheet.html"
ALIGNED = "aligned"
RowStatus = Literal["ok", "doubtful", "failed", "waiting"]

_FORMAT, _VERSION = "napari-reg batch", 1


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
    preset: Method = "auto"
    is_series: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", real_path(self.folder))
        if len({pair.folder_name.casefold() for pair in self.pairs}) < len(self.pairs):
            raise InputError("Two pairs have the same name; give each its own.")
        object.__setattr__(self, "preset", settled(self.preset))

    @classmethod
    def open(cls, folder: str | Path) -> Batch:
        folder = real_path(folder)
        folder = folder.parent if folder.name == INDEX else folder
        if not (path := folder / INDEX).is_file():
            raise InputError(f"'{folder}' holds no batch; choose the folder of its results.")
        with reading(path, "a napari-reg batch"):
            stored = json.loads(path.read_bytes())
            check_version(path, stored, _FORMAT, _VERSION)
            pairs = [ListedPair.from_json(pair, folder) for pair in stored["pairs"]]
            return cls(
                folder, pairs, method_from_json(stored["method"], folder), stored["is_series"]
            )

    @classmethod
    def plan(
        cls,
        folder: str | Path,
        pairs: Sequence[ListedPair] | None = None,
        preset: Method | None = None,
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
        batch._check_continues(earlier)
        return batch

    @property
    def drafts(self) -> Drafts:
        return Drafts(self.folder)

    @property
    def inputs(self) -> set[Path]:
        files = (file for pair in self.pairs for file in pair.files().values())
        return {*files, *weights_of(self.preset).values()}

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
            if not (record.holds_for(pair, self.preset, self.folder) and (place / REPORT).exists()):
                if record.problem:
                    return Row(pair, "failed", record.problem)
                why = "Its files or settings have changed." if record.inputs else "Not run yet."
                return Row(pair, "waiting", why)
            report = read_report(place)
            with reading(place / REPORT, "a napari-reg report"):
                tre = report["figures"].get("tre") or {"after": {}}
                status, reason = report["status"], report["reason"]
                if status == "ok" and not record.decision and "rejected" in record.earlier.values():
                    status, reason = "doubtful", f"You rejected its earlier result. {reason}"
                return Row(
                    pair,
                    status,
                    reason,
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

    def renamed(self) -> dict[ListedPair, Path]:
        """Return the results that lie here under another name than their pair has now."""
        places = {self.place_of(pair): pair for pair in self.pairs}
        spare: dict[str, dict[Path, Record]] = {}
        for place in sorted({path.parent for path in self.folder.glob(f"*/{RECORD}")} - {*places}):
            with suppress(InputError, KeyError):  # damaged, or without a result
                record = Record.read(place)
                spare.setdefault(record.inputs["moving"].content, {})[place] = record
        found = {}
        for pair in (pair for place, pair in places.items() if spare and not place.exists()):
            with suppress(InputError):
                alike = spare.get(Fingerprint.of(pair.moving, self.folder).content, {})
                for place, record in alike.items():
                    if record.holds_for(pair, self.preset, self.folder):
                        found[pair] = place
                        del alike[place]
                        break
        return found

    def decide(self, pair: ListedPair, decision: Decision) -> None:
        """Accept or reject a pair's result, or with "" take that back."""
        if decision not in get_args(Decision):
            raise InputError(f"{decision!r} is no decision; give 'accepted', 'rejected' or ''.")
        with self.drafts.locked():
            if not self.row(pair).has_result:
                raise InputError(f"'{pair.name}' has no result to decide on; run the batch again.")
            Record.read(place := self.place_of(pair)).write(place, decision=decision)

    def save_fix(self, pair: ListedPair, result: Result) -> None:
        """Put a result made by hand in a pair's place, as accepted. Later runs keep it."""
        for image, path in ((result.fixed, pair.fixed), (result.moving, pair.moving)):
            if image and image.path and real_path(image.path) != real_path(path):
                raise InputError(
                    f"The fix was made on '{image.path}', not on '{path}'; "
                    f"make it on the images of '{pair.name}'."
                )
        with self.drafts.locked():
            self.install(pair, self.drafts.save(result, Record.of_fix(pair, self.folder)))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Take the folder for one run, and make this the batch that it holds."""
        self._check_folder()
        with self.drafts.for_one_run():
            for pair, place in self.renamed().items():
                self.drafts.put(place, self.place_of(pair))
            stored = {
                **{"format": _FORMAT, "format_version": _VERSION},
                "method": method_to_json(self.preset, self.folder),
                "is_series": self.is_series,
                "pairs": [pair.to_json(self.folder) for pair in self.pairs],
            }
            with io.atomic(self.folder / INDEX) as draft:
                draft.write_text(json.dumps(stored, indent=2) + "\n")
            yield

    def install(self, pair: ListedPair, draft: Path) -> None:
        """Move a finished draft into place, unless the pair was fixed by hand meanwhile."""
        with self.drafts.locked():
            if Record.read(draft).by_hand or not self.row(pair).by_hand:
                with suppress(InputError):  # a damaged record has no review to pass on
                    carry_review(self.place_of(pair), draft)
                self.drafts.put(draft, self.place_of(pair))

    def note_problem(self, pair: ListedPair, problem: str) -> None:
        """Record why a pair gave no result. An earlier one stays, as its files may come back."""
        with self.drafts.locked(), suppress(InputError):  # a damaged record is a failed row already
            if (place := self.place_of(pair)).exists():
                return Record.read(place).write(place, problem=problem)
            Record(problem=problem).write(draft := self.drafts.new())
            draft.rename(place)

    def _check_continues(self, earlier: Batch) -> None:
        """Studies often name their cores alike, and one must not replace the other's results."""
        if {real_path(p.moving) for p in self.pairs} & {real_path(p.moving) for p in earlier.pairs}:
            return
        others = {earlier.place_of(pair): pair.moving for pair in earlier.pairs}
        for pair in self.pairs:
            other = others.get(place := self.place_of(pair))
            if not (other and all(path.exists() for path in (other, pair.moving, place / REPORT))):
                continue
            if not Fingerprint.of(other, self.folder).fits(pair.moving, self.folder):
                raise InputError(
                    f"'{self.folder}' has the results of other images, such as '{other}'; "
                    "choose another folder for these."
                )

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
        if self.is_series:
            places.add(self.folder / ALIGNED)
        for file in sorted(self.inputs):
            if places & {real := real_path(file), *real.parents}:
                raise InputError(
                    f"The input '{file}' lies in a folder that this batch replaces; "
                    "move it, or choose another folder for the results."
                )
