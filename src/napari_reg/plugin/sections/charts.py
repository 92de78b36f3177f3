"""The two small drawings of the Check step: the course of a run, and a map's legend."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_reg.plugin.widgets import describe
from napari_reg.workspace.views.maps import FOLD, Legend

_Align = Qt.AlignmentFlag
_SCORE, _TRE = QColor("#d98e04"), QColor("#2b9be0")


class Course(QWidget):
    """The score, scaled within each stage, and the mean TRE from zero up."""

    def __init__(self) -> None:
        super().__init__()
        self.scores: Sequence[tuple[int, float]] = ()
        self.errors: list[tuple[float, float]] = []
        self.setMinimumSize(70, 44)
        describe(self, "The last run or drag. Scores compare only within one level of one stage.")

    def paintEvent(self, event: QPaintEvent | None) -> None:
        line = self.fontMetrics().height()
        box = QRectF(self.rect()).adjusted(3, line + 1, -3, -2)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), QColor(128, 128, 128, 30))
            scores = [(step, *own) for step, own in enumerate(list(self.scores), 1)]
            end = len(scores) or max(1, len(self.errors) - 1)
            for _, steps in groupby(scores, key=lambda step: step[1]):
                along, _, score = np.nan_to_num(list(steps)).T
                height = (score - score.min()) / (np.ptp(score) or 1)
                _curve(painter, box, along / end, height, _SCORE)
            if self.errors:
                along, error = np.transpose(self.errors)
                _curve(painter, box, along / end, error / (error.max() or 1), _TRE)
            for text, colour, side in (
                ("score" * bool(self.scores), _SCORE, _Align.AlignLeft),
                ("TRE" * bool(self.errors), _TRE, _Align.AlignRight),
            ):
                painter.setPen(colour)
                painter.drawText(QRectF(3, 0, self.width() - 6, line), side, text)


class LegendBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.legend: Legend | None = None
        self.setFixedHeight(self.fontMetrics().height() + 12)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not (legend := self.legend):
            return
        fold = self.fontMetrics().horizontalAdvance("folded") + 4 if legend.marks_folds else 0
        left = fold + 8 * bool(fold)
        bar = QRectF(left, 0, self.width() - left, 9)
        shades = QLinearGradient(bar.topLeft(), bar.topRight())
        for place, colour in zip(np.linspace(0, 1, len(legend.colours)), legend.colours):
            shades.setColorAt(place, QColor(*colour))
        with QPainter(self) as painter:
            painter.fillRect(bar, shades)
            painter.fillRect(QRectF(0, 0, fold, 9), QColor(*FOLD))
            words = QRectF(left, 10, bar.width(), self.height() - 10)
            painter.drawText(words, _Align.AlignLeft, legend.low)
            painter.drawText(words, _Align.AlignRight, legend.high)
            if fold:
                painter.drawText(QRectF(0, 10, fold, words.height()), _Align.AlignLeft, "folded")


def _curve(painter: QPainter, box: QRectF, x: np.ndarray, y: np.ndarray, colour: QColor) -> None:
    across, down = box.left() + x * box.width(), box.bottom() - y * box.height()
    points = QPolygonF([QPointF(*point) for point in zip(across.tolist(), down.tolist())])
    painter.setPen(QPen(colour, 1.5))
    painter.drawPolyline(points)
    painter.drawEllipse(points.last(), 1.2, 1.2)
