"""Scores for finished registrations, ours or anyone's, and reports and rankings of them."""

from napari_reg.evaluation.learn2reg import evaluate_learn2reg, write_submission
from napari_reg.evaluation.pairs import evaluate_pairs
from napari_reg.evaluation.physical import evaluate
from napari_reg.evaluation.ranking import Ranking, rank
from napari_reg.evaluation.report import save_report
from napari_reg.evaluation.scores import Evaluation, Evaluations, Score

__all__ = [
    "Evaluation",
    "Evaluations",
    "Ranking",
    "Score",
    "evaluate",
    "evaluate_learn2reg",
    "evaluate_pairs",
    "rank",
    "save_report",
    "write_submission",
]
