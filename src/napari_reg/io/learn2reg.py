"""The layout of a Learn2Reg data set: its cases, their files, and the scores that it asks for."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from napari_reg.errors import InputError
from napari_reg.io.files import reading
from napari_reg.io.listed_pair import ListedPair

_PAIR_KEYS = ("eval_pairs", "registration_val", "validation", "registration_test")
_IDS = re.compile(r"(\d{4})_(\d{4})\.nii\.gz$")


class Measure(BaseModel, frozen=True):
    """One entry of an evaluation config. No `labels` means all those of the fixed map."""

    name: str
    metric: Literal["tre", "dice", "hd95", "sdlogj", "ndv"]
    labels: tuple[int, ...] = ()
    dest: str = "landmarks"


@dataclass(frozen=True)
class Case:
    """`images` are the fixed and the moving one's paths below `root`, and `ids` their numbers."""

    root: Path
    images: tuple[str, str]
    ids: tuple[str, str, str, str]  # fixed case and modality, then moving
    prefers_long_name: bool

    @property
    def title(self) -> str:
        return "{}_{}<--{}_{}".format(*self.ids)

    @property
    def field_names(self) -> list[str]:
        """The names that this case's field may have; a submission gets the first."""
        long, short = "disp_" + "_".join(self.ids), "disp_" + "_".join(self.ids[::2])
        if not self._is_plain:
            return [long]
        return [long, short] if self.prefers_long_name else [short, long]

    def files(self, kind: str = "images") -> tuple[Path, Path]:
        fixed, moving = (self.root / image.replace("images", kind) for image in self.images)
        return fixed, moving

    def point_files(self, kind: str) -> tuple[Path, Path]:
        """Return the landmarks or keypoints: CSV files, or else LUMIR's label images."""
        numbers = "".join(map(str, sorted(map(int, self.ids[1::2]))))
        has_own = not self._is_plain and self.files(kind + numbers)[0].parent.is_dir()
        fixed, moving = self.files(kind + numbers * has_own)
        if fixed.exists():
            return fixed, moving
        return _as_csv(fixed), _as_csv(moving)

    def listed(self) -> ListedPair:
        """Return the case as a batch takes it. The masks are for scoring, so they are left out."""
        files: dict[str, Path] = {}
        for role, both in (
            ("labels", self.files("labels")),
            ("landmarks", tuple(map(_as_csv, self.point_files("landmarks")))),
        ):
            if all(file.exists() for file in both):
                files |= {f"fixed_{role}": both[0], f"moving_{role}": both[1]}
        return ListedPair(self.field_names[0], *self.files(), **files, landmark_format="learn2reg")  # type: ignore[arg-type]

    @property
    def _is_plain(self) -> bool:
        modalities = self.ids[1::2]
        return modalities[0] == modalities[1] or modalities == ("0000", "0001")


@dataclass(frozen=True)
class Task:
    name: str
    cases: list[Case]
    measures: list[Measure]
    is_masked: bool

    @property
    def is_remind(self) -> bool:
        """Whether this is ReMIND2Reg, which has its own copy of the challenge's script."""
        return _is_remind(self.name)


def read_task(dataset: str | Path, config: str | Path | None = None) -> Task:
    """Read a data set's folder or JSON file. `config` is an evaluation config kept elsewhere.

    Without a config, the cases are the validation pairs, and the scores those that the files allow.
    """
    dataset = Path(dataset).absolute()
    root = dataset if dataset.is_dir() else dataset.parent
    path = Path(config) if config else _description_in(root) if dataset.is_dir() else dataset
    with reading(path, "a Learn2Reg JSON"):
        stored = json.loads(path.read_bytes())
        name = str(stored.get("task_name") or stored.get("name") or root.name)
        listed = next((stored[key] for key in _PAIR_KEYS if stored.get(key)), None)
        if not listed:
            raise InputError(f"'{path}' lists no pairs to evaluate; give an evaluation config.")
        cases = [_case(root, (pair["fixed"], pair["moving"]), name, path) for pair in listed]
        try:
            measures = [Measure(**entry) for entry in stored.get("evaluation_methods", [])]
        except ValidationError:
            raise InputError(
                f"'{path}' has an evaluation method that is not known; "
                "give each a name and the metric tre, dice, hd95, sdlogj or ndv."
            ) from None
    return Task(
        name, cases, measures or _possible(cases, name), bool(stored.get("masked_evaluation"))
    )


def _description_in(folder: Path) -> Path:
    for pattern in ("*evaluation_config.json", "*dataset.json"):
        found = sorted(folder.glob(pattern))
        if len(found) > 1:
            names = ", ".join(file.name for file in found)
            raise InputError(f"'{folder}' has several descriptions ({names}); give one of them.")
        if found:
            return found[0]
    raise InputError(f"'{folder}' has no <Task>_dataset.json; choose the data set's own folder.")


def _case(root: Path, images: tuple[str, str], task: str, source: Path) -> Case:
    fixed, moving = map(_IDS.search, images)
    if not (fixed and moving):
        raise InputError(
            f"'{source}' lists '{images[bool(fixed)]}'; "
            "name each image like Task_0001_0000.nii.gz, with its case and modality."
        )
    return Case(root, images, (fixed[1], fixed[2], moving[1], moving[2]), _is_remind(task))


def _possible(cases: list[Case], task: str) -> list[Measure]:
    measures = [Measure(name="LogJacDetStd", metric="sdlogj")]
    if "lumir" in task.lower():
        measures = [Measure(name="Non-diffeomorphic Volumes", metric="ndv")]
    for name, kind in (("TRE_lm", "landmarks"), ("TRE_kp", "keypoints")):
        if all(case.point_files(kind)[0].exists() for case in cases):
            measures.append(Measure(name=name, metric="tre", dest=kind))
    if all(case.files("labels")[0].exists() for case in cases):
        measures += [Measure(name="DSC", metric="dice"), Measure(name="HD95", metric="hd95")]
    return measures


def _is_remind(task: str) -> bool:
    return "remind" in task.lower()


def _as_csv(path: Path) -> Path:
    return path.with_name(path.name.replace(".nii.gz", ".csv"))
