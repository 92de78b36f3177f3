"""Saving, reopening and recovering the work on the bench."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_reg.errors import InputError
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.layers.taking import origin_of
from napari_reg.plugin.pairing import Pairing
from napari_reg.workspace import Workspace
from napari_reg.workspace.autosave import Abandoned, Autosave, abandoned
from napari_reg.workspace.project import INDEX, Project, Snapshot, open_project


class Keeper(QObject):
    offered = Signal(object)  # the newest abandoned work, or None

    def __init__(self, bench: Bench, pairing: Pairing) -> None:
        super().__init__()
        self.bench, self.pairing = bench, pairing
        self._work: Work | None = None
        self._autosaves: dict[tuple[int, ...], Autosave] = {}
        self._kept: tuple[int, int] = (1, 0)
        self._soon = QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._autosave)
        bench.opened.connect(self._on_opened)
        bench.settled.connect(self._on_settled)
        bench.progressed.connect(self._on_settled)
        self._look_for_abandoned()

    @property
    def is_idle(self) -> bool:
        return not self._soon.isActive()

    def save(self, work: Work, folder: Path) -> None:
        work.folder = folder = folder.parent if folder.name == INDEX else folder
        with suppress(InputError):  # a mask with nothing painted yet must not stop the save
            self.pairing.read_masks(work)
        snapshot, autosave = Snapshot.of(work.workspace), self._autosave_of(work)
        self._autosave()

        def write() -> None:
            Project(folder).save(snapshot)
            autosave.discard()

        self.bench.chores.submit(write, lambda _: self.bench.tell(f"Saved the work in {folder}"))

    def open(self, folder: Path, *, is_autosave: bool = False) -> None:
        def show(workspace: Workspace) -> None:
            self.pairing.adopt(workspace)
            self.bench.tell("")
            if is_autosave and self._work:
                autosave = self._autosaves[_key(self._work)] = Autosave(folder)
                self.bench.chores.submit(partial(autosave.save, Snapshot.of(workspace)))
                self._look_for_abandoned()
            elif self._work:
                self._work.folder = folder

        self.bench.tell("Opening the work…")
        self.bench.chores.submit(partial(open_project, folder, self.pairing.image_named), show)

    def discard(self, work: Abandoned) -> None:
        self.bench.chores.submit(Autosave(work.folder).discard)
        self._look_for_abandoned()

    def forget(self, work: Work) -> None:
        """Drop the autosave of work whose outcome is safe, until it is changed again."""
        self._autosave()
        self.bench.chores.submit(self._autosave_of(work).discard)

    def _autosave_of(self, work: Work) -> Autosave:
        return self._autosaves.setdefault(_key(work), Autosave())

    def _on_opened(self) -> None:
        self._autosave()
        old, self._work = self._work, self.bench.work
        self._kept = _position(self._work) if self._work else (1, 0)
        if old and not (self._work and _key(self._work) == _key(old)):
            autosave = self._autosave_of(old)
            self.bench.chores.submit(autosave.discard if _is_a_trial(old) else autosave.release)
            self._look_for_abandoned()

    def _on_settled(self) -> None:
        if self._work and _position(self._work) != self._kept and not self._soon.isActive():
            self._soon.start(300)

    def _autosave(self) -> None:
        self._soon.stop()
        if (work := self._work) and _position(work) != self._kept:
            self._kept, autosave = _position(work), self._autosave_of(work)
            job = partial(autosave.save, Snapshot.of(work.workspace))
            self.bench.chores.submit(job, key=autosave)

    def _look_for_abandoned(self) -> None:
        current = self._work and self._autosave_of(self._work).folder

        def offer(found: list[Abandoned]) -> None:
            self.offered.emit(next((work for work in found if work.folder != current), None))

        self.bench.chores.submit(abandoned, offer)


def _is_a_trial(work: Work) -> bool:
    """A sample on which nothing was done by hand is not worth recovering."""
    origin, (first, *rest) = origin_of(work.taken["fixed"].layer), work.workspace.history.states
    return bool(origin and origin.sample) and all(s.landmarks is first.landmarks for s in rest)


def _key(work: Work) -> tuple[int, ...]:
    return tuple(taken.layer.unique_id for taken in work.taken.values())


def _position(work: Work) -> tuple[int, int]:
    return len(work.workspace.history.states), work.workspace.history.index
