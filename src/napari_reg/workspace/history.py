"""Every state that the work has been in."""

from __future__ import annotations

from napari_reg.workspace.state import State


class History:
    """States in the order they were made. An edit after going back branches, and loses nothing."""

    def __init__(self, first: State) -> None:
        self.states = [first]
        self.parents: list[int | None] = [None]
        self.index = 0
        self._undone: list[int] = []

    @property
    def current(self) -> State:
        return self.states[self.index]

    @property
    def before(self) -> int | None:
        """Where undo leads."""
        return self.parents[self.index]

    @property
    def after(self) -> int | None:
        """Where redo leads."""
        if self._undone and self.parents[self._undone[-1]] == self.index:
            return self._undone[-1]
        children = (index for index, parent in enumerate(self.parents) if parent == self.index)
        return max(children, default=None)

    def add(self, state: State) -> None:
        self.states.append(state)
        self.parents.append(self.index)
        self.go_to(len(self.states) - 1)

    def go_to(self, index: int) -> None:
        self.index = index
        self._undone.clear()

    def undo(self) -> None:
        if (before := self.before) is not None:
            self._undone.append(self.index)
            self.index = before

    def redo(self) -> None:
        if (after := self.after) is not None:
            self.index = after
            del self._undone[-1:]
