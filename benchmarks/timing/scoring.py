"""Scoring another tool's transform. There is no truth, so the scores stand beside the peer's."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

import napari_reg as nr
from timing.feature import Case, Feature


class Labels(Feature):
    """Dice, HD95 and ASSD for every label, and SDlogJ, from files.

    Ours also has the Dice before, the folded volume and the inverse consistency. SimpleITK takes
    the voxels on a label's edge as its surface, so its distances differ a little from ours.
    """

    def error(self, case: Case, answer: Any) -> str:
        return f"Dice {float(answer['dice']):.4f}"

    def python(self, case: Case) -> Any:
        with case.timed():
            labels = [nr.read_image(path, is_label=True) for path in _label_files(case)]
            return nr.evaluate(case["transform"], labels=labels)

    def cli(self, case: Case) -> Any:
        fixed, moving = _label_files(case)
        return _evaluated(case, "--fixed-labels", fixed, "--moving-labels", moving)

    def peer(self, case: Case) -> Any:
        from timing import simpleitk_scores

        with case.timed():
            return simpleitk_scores.scores(*_label_files(case), case["transform"])


class Check(Feature):
    """The verdict, the folds and the TRE of the true field, from its file."""

    def error(self, case: Case, answer: Any) -> str:
        return f"{float(answer['tre']):.2f} mm"

    def python(self, case: Case) -> Any:
        pair, checks = case.read_pair(), nr.read_landmarks(case["checks"])
        with case.timed():
            return nr.evaluate(case["transform"], *pair, landmarks=checks)

    def cli(self, case: Case) -> Any:
        pair = "--fixed", case["fixed"], "--moving", case["moving"]
        return _evaluated(case, *pair, "--landmarks", case["checks"])

    def dock(self, case: Case) -> Any:
        dock = case.workbench()
        case.window.press(dock.landmarks.load, case["checks"])
        case.window.wait()
        case.press(dock.check.load, case["transform"])
        return {"tre": dock.check.figures.cells["now", "mean"].text()}


def _label_files(case: Case) -> tuple[Path, Path]:
    return case["fixed-labels"], case["moving-labels"]


def _evaluated(case: Case, *options: object) -> dict[str, str]:
    case.command("evaluate", case["transform"], *options, "--out", case.out)
    with (case.out / "metrics.csv").open(encoding="utf-8-sig") as file:
        return {name.split()[0].lower(): cell for name, cell in next(csv.DictReader(file)).items()}
