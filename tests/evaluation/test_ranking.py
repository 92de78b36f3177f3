import numpy as np
import pytest

from napari_reg.errors import InputError
from napari_reg.evaluation import Evaluation, Evaluations, Score, rank

SPREAD = np.linspace(1, 5, 10)


def method(name, **columns):
    cases = [
        Evaluation(
            str(row), {key: Score(key, key.upper(), value) for key, value in zip(columns, values)}
        )
        for row, values in enumerate(zip(*columns.values()))
    ]
    return Evaluations(name, cases)


def overall(ranking):
    return {place.method: place.overall for place in ranking.places}


def test_only_significant_differences_count_and_ties_share():
    methods = [method(name, tre=SPREAD + lag) for name, lag in zip("abcd", (0, 0.1, 10, 20))]
    assert overall(rank(methods)) == pytest.approx({"a": 0.85, "b": 0.85, "c": 0.4, "d": 0.1})
    paired = rank(methods, test="signed-rank")  # which sees that a is ahead in every pair
    assert overall(paired) == pytest.approx({"a": 1, "b": 0.7, "c": 0.4, "d": 0.1})


def test_higher_dice_wins_and_a_score_named_twice_counts_twice():
    methods = [method("a", tre=SPREAD, dice=SPREAD), method("b", tre=SPREAD + 9, dice=SPREAD + 9)]
    assert overall(rank(methods)) == pytest.approx({"a": 0.1**0.5, "b": 0.1**0.5})
    weighted = rank(methods, ["tre", "TRE", "dice"])
    assert overall(weighted) == pytest.approx({"a": 0.1 ** (1 / 3), "b": 0.1 ** (2 / 3)})


def test_leaving_out_a_hard_pair_never_pays():
    methods = [method("all", tre=SPREAD + 9), method("some", tre=SPREAD[:-1])]
    assert overall(rank(methods)) == pytest.approx({"all": 1, "some": 0.1})


def test_an_unknown_score_and_too_few_pairs_are_named():
    methods = [method("a", tre=[1, 2]), method("b", tre=[8, 9])]
    assert "no difference can be significant" in rank(methods).explanation
    with pytest.raises(InputError, match="choose from tre"):
        rank(methods, ["dice"])


def test_pixels_are_not_ranked_against_micrometres():
    methods = [
        Evaluations(unit, [Evaluation("a", {"tre": Score("tre", "TRE", 1, unit)})])
        for unit in ("px", "µm")
    ]
    with pytest.raises(InputError, match="same pixel sizes"):
        rank(methods)
