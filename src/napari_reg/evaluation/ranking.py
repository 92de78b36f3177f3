"""Learn2Reg's ranking, in which only significant differences count."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_reg.errors import InputError
from napari_reg.evaluation.scores import Evaluations, Score

Test = Literal["rank-sum", "signed-rank"]

_RANKED = ("tre", "tre30", "dice", "hd95", "sdlogj", "ndv")
_LOWEST, _SIGNIFICANT = 0.1, 0.05
_FEWEST_PAIRS = {"rank-sum": 3, "signed-rank": 6}  # below which p cannot fall under 0.05


@dataclass(frozen=True)
class Place:
    """One method's rank scores, from 0.1 to 1, and its mean scores; both by heading."""

    method: str
    overall: float
    ranks: dict[str, float]
    means: dict[str, float]


@dataclass(frozen=True)
class Ranking:
    """`places` has the best method first."""

    places: list[Place]
    methods: Sequence[Evaluations]
    explanation: str

    @property
    def headings(self) -> list[str]:
        return list(self.places[0].ranks)


def rank(
    methods: Sequence[Evaluations], by: Sequence[str] = (), test: Test = "rank-sum"
) -> Ranking:
    """Rank methods that were scored on the same pairs.

    by: the scores that count, such as ("tre", "tre", "sdlogj"); one named twice counts twice.
    test: "rank-sum" orders by losses in an unpaired test, as the challenge's code does, and
    "signed-rank" by wins in a paired one, as its papers say.
    """
    from scipy import stats

    if test not in _FEWEST_PAIRS:
        raise InputError(f"The test {test!r} is unknown; use rank-sum or signed-rank.")
    if len({method.name for method in methods}) != len(methods) or len(methods) < 2:
        raise InputError("A ranking needs two or more methods; give each its own name.")
    names = list(dict.fromkeys(case.name for method in methods for case in method.cases))
    columns = {h: score for method in methods for h, score in method.columns.items()}
    _check_units(methods)
    headings, ranks = _counted(columns, by), {}
    cases = [{case.name: case for case in method.cases} for method in methods]
    for heading in headings:
        values = np.array(
            [[own[n].value(heading) if n in own else np.nan for n in names] for own in cases]
        )
        values = values[:, ~np.isnan(values).all(axis=0)]
        whole = ~np.isnan(values).any(axis=1) & bool(values.size)
        standing = np.full(len(methods), -np.inf)
        standing[whole] = _standing(
            values[whole] * (1 if columns[heading].higher_is_better else -1), test
        )
        spread = _LOWEST + (1 - _LOWEST) * (stats.rankdata(standing) - 1) / (len(methods) - 1)
        ranks[heading] = np.where(whole, spread, _LOWEST)
    overall = stats.gmean([ranks[heading] for heading in headings])
    places = []
    for row, method in enumerate(methods):
        means = {heading: own["mean"] for heading, own in method.aggregates().items()}
        own = {heading: float(column[row]) for heading, column in ranks.items()}
        places.append(
            Place(method.name, float(overall[row]), own, {h: means.get(h, np.nan) for h in own})
        )
    places.sort(key=lambda place: -place.overall)
    return Ranking(places, methods, _explanation(test, len(names)))


def _check_units(methods: Sequence[Evaluations]) -> None:
    units: dict[tuple[str, str], str] = {}
    for method in methods:
        for case in method.cases:
            for key, score in case.scores.items():
                if (unit := units.setdefault((case.name, key), score.unit)) != score.unit:
                    raise InputError(
                        f"The {score.title} of '{case.name}' is in {unit} for one method but in "
                        f"{score.unit} for '{method.name}'; give all the same pixel sizes."
                    )


def _counted(columns: dict[str, Score], by: Sequence[str]) -> list[str]:
    if not columns:
        raise InputError("No pair could be scored, so there is nothing to rank; mend them first.")
    if not by:
        return [heading for heading, score in columns.items() if score.metric in _RANKED]
    headings = []
    for name in map(str.casefold, by):
        found = [h for h, score in columns.items() if name == score.metric]
        found = found or [h for h, score in columns.items() if name == score.title.casefold()]
        if not found:
            known = ", ".join(dict.fromkeys(score.metric for score in columns.values()))
            raise InputError(f"There is no score {name!r} to rank by; choose from {known}.")
        headings += found
    return headings


def _standing(values: np.ndarray, test: Test) -> np.ndarray:
    """Return each method's wins, or minus its losses. Higher `values` are better."""
    from scipy import stats

    values = np.nan_to_num(values, posinf=1e300, neginf=-1e300)
    beats = np.zeros((len(values), len(values)))
    for one, other in itertools.permutations(range(len(values)), 2):
        if test == "rank-sum":
            chance = stats.ranksums(values[one], values[other], "greater").pvalue
        elif (lead := values[one] - values[other]).any():
            chance = stats.wilcoxon(lead, alternative="greater").pvalue
        else:
            continue
        beats[one, other] = 2 * chance < _SIGNIFICANT  # the two-sided test, and its direction
    return -beats.sum(axis=0) if test == "rank-sum" else beats.sum(axis=1)


def _explanation(test: Test, pairs: int) -> str:
    counted = "losses" if test == "rank-sum" else "wins"
    text = (
        f"For each score, methods are compared two by two (Wilcoxon {test} test, n = {pairs}, "
        f"p < {_SIGNIFICANT}) and ordered by their {counted}, from 0.1 to 1. "
        "Ties share, and a method that lacks a pair gets 0.1. "
        "Overall is the geometric mean."
    )
    if pairs < _FEWEST_PAIRS[test]:
        text += f" With fewer than {_FEWEST_PAIRS[test]} pairs, no difference can be significant."
    return text
