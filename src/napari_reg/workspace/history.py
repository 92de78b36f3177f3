"""Every state that the work has been in."""

from __future__ import annotations

from napari_reg.workspace.state import State


class History:
    """States in the order they were made. An edit after going back branches, and loses nothing."""

    def __init__(self, first: State) -> None:
        self.states = [first]
        self.parents: list[int | None] = [None]
        self.index = 0
        self._undone: dict[int, int] = {}  # the branch that each state was last undone from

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
        children = (index for index, parent in enumerate(self.parents) if parent == self.index)
        return self._undone.get(self.index) or max(children, default=None)

    def add(self, state: State) -> None:
        self.states.append(state)
        self.parents.append(self.index)
        self._undone.pop(self.index, None)
        self.index = len(self.states) - 1

    def undo(self) -> None:
        if (before := self.before) is not None:
            self._undone[before], self.index = self.index, before

    def redo(self) -> None:
        self.index = self.after or self.index
