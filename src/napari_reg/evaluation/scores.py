"""What an evaluation finds: scores, those of a pair, and those of a method on many pairs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_reg.evaluation.subject import Subject


@dataclass(frozen=True)
class Score:
    """`details` has the value at each landmark or label, and `basis` says what was measured.

    `before` is the score where the headers alone put the images.
    """

    metric: str
    title: str
    value: float
    unit: str = ""
    basis: str = ""
    details: Mapping[str, float] = field(default_factory=dict, repr=False)
    before: float | None = None
    details_before: Mapping[str, float] = field(default_factory=dict, repr=False)

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def higher_is_better(self) -> bool:
        return self.metric == "dice"


@dataclass(frozen=True)
class Evaluation:
    """The scores of one pair, as in `evaluation["tre"]`. `problem` says why it has none.

    `subject` fetches the pair again for a report, so that a study's images are not all kept.
    """

    name: str
    scores: Mapping[str, Score] = field(default_factory=dict)
    status: str = ""
    reason: str = ""
    notes: tuple[str, ...] = ()
    problem: str = ""
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    subject: Callable[[], Subject] | None = field(default=None, repr=False, compare=False)

    def __getitem__(self, key: str) -> float:
        return self.scores[key].value

    def value(self, heading: str) -> float:
        """Return the score with this title and unit, or NaN."""
        return next((s.value for s in self.scores.values() if s.heading == heading), math.nan)


@dataclass(frozen=True)
class Evaluations:
    """One method's scores on many pairs. `evaluations["tre"]` has each pair's value, or NaN.

    `task` names the Learn2Reg task whose definitions were used, if any were.
    """

    name: str
    cases: list[Evaluation]
    task: str = ""
    thirty_is_lowest: bool = False

    def __getitem__(self, key: str) -> np.ndarray:
        if not any(key in case.scores for case in self.cases):
            raise KeyError(key)
        return np.array([case[key] if key in case.scores else math.nan for case in self.cases])

    @property
    def columns(self) -> dict[str, Score]:
        """One example of each score, by heading. So lengths in different units never mix."""
        return {score.heading: score for case in self.cases for score in case.scores.values()}

    def aggregates(self) -> dict[str, dict[str, float]]:
        """Sum up each column. "30" is the value that the worst 30 % of the pairs lie beyond."""
        summaries = {}
        for heading, score in self.columns.items():
            values = np.array([case.value(heading) for case in self.cases])
            known = values[~np.isnan(values)]
            values = known if len(known) else values
            share = 0.3 if self._takes_lowest(score) else 0.7
            with np.errstate(invalid="ignore"):  # a lost label is infinitely far away
                summaries[heading] = {
                    "mean": float(values.mean()),
                    "std": float(values.std()),
                    "median": float(np.median(values)),
                    "30": float(np.quantile(values, share)),
                    "pairs": len(known),
                }
        return summaries

    def _takes_lowest(self, score: Score) -> bool:
        # Learn2Reg's script treats HD95 like Dice, and ReMIND2Reg's copy treats everything so.
        is_quirk = self.thirty_is_lowest or (bool(self.task) and score.metric == "hd95")
        return score.higher_is_better or is_quirk


def mean_of(details: Mapping[str, float]) -> float:
    return float(np.mean(list(details.values()))) if details else math.nan
