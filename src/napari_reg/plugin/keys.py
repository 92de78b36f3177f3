"""The keys. They are ones that napari leaves free, and work in the dock and in every view."""

from __future__ import annotations

from collections.abc import Callable

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence

from napari_reg.plugin.bench import Bench, Work
from napari_reg.workspace import edits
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
        "U": _next_role,
        "Q": _toggle_lock,
        "8": lambda work: visit(-1, work),
        "9": lambda work: visit(1, work),
        "Delete": _delete,
        "Backspace": _delete,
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


def _delete(work: Work) -> None:
    workspace = work.workspace
    if workspace.selected:
        workspace.commit(edits.delete(workspace.state, [workspace.selected]))


def _next_role(work: Work) -> None:
    workspace, state = work.workspace, work.workspace.state
    if workspace.selected:
        roles = list(edits.ROLE_PHRASES)
        now = roles.index(state.landmarks.roles[state.landmarks.ids.index(workspace.selected)])
        workspace.commit(edits.set_role(state, [workspace.selected], roles[(now + 1) % len(roles)]))


def _toggle_lock(work: Work) -> None:
    workspace, state = work.workspace, work.workspace.state
    if name := workspace.selected:
        workspace.commit(edits.set_locked(state, [name], name not in state.locked))
