"""The keys. They are ones that napari leaves free, and work in the dock and in every view."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence

from napari_reg.plugin.bench import Bench, Work
from napari_reg.workspace import State, edits
from napari_reg.workspace.views.scene import BLENDS

Keys = dict[str, Callable[[], None]]


def actions(bench: Bench, register: Callable[[], None]) -> Keys:
    def place(work: Work) -> None:
        bench.show("overlay" if bench.is_placing else "side by side")

    def next_blend(work: Work) -> None:
        names = list(BLENDS)
        bench.restyle(blend=names[(names.index(bench.look.blend) + 1) % len(names)])

    def visit(step: int, work: Work) -> None:
        state = work.workspace.state
        if ids := state.landmarks.ids:
            row = state.row(work.workspace.selected)
            bench.visit(ids[0 if row is None else (row + step) % len(ids)])

    on_work: dict[str, Callable[[Work], object]] = {
        "N": place,
        "J": lambda work: work.placer.accept_prediction(),
        "K": snap,
        "G": lambda work: register(),
        "W": next_blend,
        "H": lambda work: work.navigator.show_all(),
        "U": partial(_edit_selected, _next_role),
        "Q": partial(_edit_selected, edits.toggle_lock),
        "8": lambda work: visit(-1, work),
        "9": lambda work: visit(1, work),
        "Delete": partial(_edit_selected, edits.delete),
        "Backspace": partial(_edit_selected, edits.delete),
        "Escape": lambda work: work.placer.abandon(),
        "Ctrl+Z": lambda work: work.workspace.undo(),
        "Ctrl+Shift+Z": lambda work: work.workspace.redo(),
    }
    return {key: bench.doing(action) for key, action in on_work.items()}


def for_canvas(keys: Keys) -> Keys:
    """In napari's canvas, Delete stays napari's."""
    return {key: act for key, act in keys.items() if key not in ("Delete", "Backspace")}


def snap(work: Work) -> None:
    # About as much detail as the user is looking at.
    work.placer.snap(step=work.navigator.viewpoints["fixed"].width / 400)


class KeyListener(QObject):
    """An event filter that takes our keys when the widget with the focus has no use for them."""

    def __init__(self, keys: Keys, parent: QObject) -> None:
        super().__init__(parent)
        self._actions = {QKeySequence(key).toString(): action for key, action in keys.items()}

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:  # type: ignore[override]
        kind = event.type()
        if kind not in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride):
            return False
        assert isinstance(event, QKeyEvent)
        modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        pressed = QKeySequence(event.key() | modifiers.value).toString()
        if pressed not in self._actions:
            return False
        event.accept()
        if kind == QEvent.Type.KeyPress:
            self._actions[pressed]()
        return True


def _edit_selected(edit: edits.Edit, work: Work) -> None:
    if selected := work.workspace.selected:
        work.workspace.commit(edit(work.workspace.state, [selected]))


def _next_role(state: State, ids: list[str]) -> State:
    roles = list(edits.ROLE_PHRASES)
    now = roles.index(state.landmarks.roles[state.landmarks.ids.index(ids[0])])
    return edits.set_role(state, ids, roles[(now + 1) % len(roles)])
