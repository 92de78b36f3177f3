"""The course of a search: each trial's error, the interval foreseen for it, and the best so far."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

if TYPE_CHECKING:
    from napari_reg.tuning import Trial

_BEST, _TRIED, _GUIDE = QColor("#2b9be0"), QColor("#d98e04"), QColor(128, 128, 128, 130)
_Align = Qt.AlignmentFlag


class SearchPlot(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.trials: list[Trial] = []
        self.total, self.title = 1, ""
        self.setMinimumSize(380, 200)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), QColor(128, 128, 128, 30))
            if self.trials:
                self._draw(painter)

    def _draw(self, painter: QPainter) -> None:
        line, default, best = (
            self.fontMetrics().height(),
            self.trials[0].error,
            self.trials[-1].best,
        )
        box = QRectF(self.rect()).adjusted(3.5 * line, 1.5 * line, -8, -1.5 * line)
        worst = max(trial.error for trial in self.trials if math.isfinite(trial.error))
        high = min(worst, default + 2 * max(default - best, 0.1 * default))
        margin = 0.12 * (high - best) or 0.1 * default or 1
        low, high = best - margin, high + margin

        def at(number: float, error: float) -> QPointF:
            height = min(max((error - low) / (high - low), 0), 1)
            across = box.left() + number / (self.total + 0.5) * box.width()
            return QPointF(across, box.bottom() - height * box.height())

        caption = f"{self.title}; bars: the intervals foreseen"
        painter.drawText(QRectF(4, 2, self.width(), line), _Align.AlignLeft, caption)
        foot = QRectF(box.left(), box.bottom() + 4, box.width(), line)
        painter.drawText(foot, _Align.AlignLeft, "1 (default)")
        painter.drawText(foot, _Align.AlignRight, f"evaluation {self.total}")
        is_apart = at(0, best).y() - at(0, default).y() > line
        for error in (best, default)[: 1 + is_apart]:
            place = QRectF(0, at(0, error).y() - line / 2, box.left() - 3, line)
            painter.drawText(place, _Align.AlignRight, f"{error:.3g}")
        painter.setPen(QPen(_GUIDE, 1, Qt.PenStyle.DashLine))
        painter.drawLine(at(0, default), at(self.total, default))
        painter.setPen(QPen(_GUIDE, 3))
        for trial in self.trials:
            if trial.interval:
                painter.drawLine(*(at(trial.number, end) for end in trial.interval))
        painter.setPen(QPen(_BEST, 2))
        corners = [at(t.number + side, t.best) for t in self.trials for side in (0, 0.99)]
        painter.drawPolyline(QPolygonF(corners[:-1]))
        painter.setPen(_TRIED)
        for trial in self.trials:  # hollow at the top where it is off the scale
            painter.setBrush(_TRIED if trial.error <= high else QColor(0, 0, 0, 0))
            painter.drawEllipse(at(trial.number, trial.error), 2.5, 2.5)
