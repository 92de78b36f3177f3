"""Small pieces that the dock's sections are made of. Text is always shown as plain text."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

_BANNER = "background: {}; color: white; border-radius: 3px; padding: 3px;"
_COLOURS = {"ok": "#0b7a5c", "doubtful": "#9a6200", "failed": "#b3261e", "": "#5a626c"}


def set_tip(widget: Any, text: str) -> None:
    widget.setToolTip(f"<qt>{html.escape(text)}</qt>" if text else "")


def describe(widget: Any, text: str) -> Any:
    """Give a control the tooltip that it has whenever it can be used."""
    widget.setProperty("purpose", text)
    set_tip(widget, text)
    return widget


def allow(widget: QWidget, obstacle: str) -> None:
    """Enable a control, or disable it with the reason as its tooltip."""
    widget.setEnabled(not obstacle)
    set_tip(widget, obstacle or widget.property("purpose") or "")


def button(
    text: str, tip: str, action: Callable[[], object], *, toggles: bool = False
) -> QPushButton:
    made = describe(QPushButton(text), tip)
    made.setCheckable(toggles)
    made.clicked.connect(lambda: action())
    return made


class Text(QLabel):
    """A label that wraps, and takes no room while it is empty."""

    def __init__(self, text: str = "", name: str = "") -> None:
        super().__init__()
        self.setObjectName(name)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setMinimumWidth(1)
        self.setText(text)
        if not text:
            self.hide()

    def say(self, text: str) -> None:
        self.setText(text)
        self.setVisible(bool(text))


class Banner(Text):
    """Text on the colour of a verdict, or on grey. Each is dark enough for white letters."""

    def say(self, text: str, status: str = "") -> None:
        if text != self.text():
            self.setStyleSheet(_BANNER.format(_COLOURS[status]))
            super().say(text)


class Combo(QComboBox):
    """A list of values with titles. `action` hears only of the user's own choices."""

    def __init__(self, tip: str, action: Callable[[Any], object]) -> None:
        super().__init__()
        self._values: list[Any] = []
        describe(self, tip)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(4)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.currentIndexChanged.connect(lambda index: action(self._values[index]))

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()]

    def offer(self, choices: Iterable[tuple[str, Any]], value: Any) -> Combo:
        titles, values = map(list, zip(*choices))
        with QSignalBlocker(self):
            if titles != [self.itemText(index) for index in range(self.count())]:
                self.clear()
                self.addItems(titles)
        self._values = values
        self.show_value(value)
        return self

    def show_value(self, value: Any) -> None:
        with QSignalBlocker(self):
            self.setCurrentIndex(self._values.index(value) if value in self._values else 0)

    def wheelEvent(self, event: QWheelEvent) -> None:  # type: ignore[override]
        event.ignore()  # scrolling the dock must not change a choice


def row(*parts: QWidget | str | None) -> QHBoxLayout:
    """Lay widgets and captions side by side; None is a gap that stretches."""
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for part in parts:
        if part is None:
            layout.addStretch()
        else:
            layout.addWidget(caption(part) if isinstance(part, str) else part)
    return layout


def caption(text: str) -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setMinimumWidth(label.fontMetrics().horizontalAdvance("Moving") + 16)
    return label


def column(parent: QWidget, *parts: QWidget | QLayout) -> QVBoxLayout:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(3)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def form(parent: QWidget) -> QFormLayout:
    layout = QFormLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(3)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


class Fold(QPushButton):
    """Shows and hides `body`."""

    def __init__(self, title: str, body: QWidget) -> None:
        super().__init__(f"{title} ▸")
        self.setObjectName("fold")
        self.setCheckable(True)
        self.toggled.connect(lambda is_open: self.setText(f"{title} {'▸▾'[is_open]}"))
        self.toggled.connect(body.setVisible)
        body.hide()


class Section(QWidget):
    """A numbered step. What is seldom needed goes in `more`, which starts folded away."""

    def __init__(self, title: str, more_title: str) -> None:
        super().__init__()
        self.heading, self.more = caption(title), QWidget()
        self.heading.setObjectName("heading")
        self.fold = Fold(more_title, self.more)

    def lay_out(self, *parts: QWidget | QLayout, links: Iterable[QPushButton] = ()) -> None:
        """`links` are small buttons that go in the heading's line."""
        for link in (links := list(links)):
            link.setObjectName("fold")
        column(self, row(self.heading, None, *links, self.fold), *parts, self.more)


def ask_to_open(parent: QWidget, title: str, kinds: str, then: Callable[[Path], object]) -> None:
    if name := QFileDialog.getOpenFileName(parent, title, "", kinds)[0]:
        then(Path(name))


def ask_to_save(
    parent: QWidget, title: str, suggestion: str, then: Callable[[Path], object], kinds: str = ""
) -> None:
    if name := QFileDialog.getSaveFileName(parent, title, suggestion, kinds)[0]:
        then(Path(name))


def figure(value: float) -> str:
    """Return three significant digits or so, never with an exponent."""
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"
