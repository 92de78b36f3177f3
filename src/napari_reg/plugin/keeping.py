"""Saving, reopening and recovering the work on the bench."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.lane import delayed
from napari_reg.plugin.layers.taking import origin_of
from napari_reg.plugin.pairing import Pairing
from napari_reg.workspace import Workspace
from napari_reg.workspace.autosave import Abandoned, Autosave, abandoned
from napari_reg.workspace.project import INDEX, Project, Snapshot, open_project
from napari_reg.workspace.regridding import SWAPPED


class Keeper(QObject):
    offered = Signal(object)  # the newest abandoned work, or None

    def __init__(self, bench: Bench, pairing: Pairing) -> None:
        super().__init__()
        self.bench, self.pairing = bench, pairing
        self._work: Work | None = None
        self._autosaves: dict[object, Autosave] = {}  # by each work's identity
        self._held: dict[object, Work] = {}  # within reach, so not offered for recovery
        self._kept: Snapshot | None = None  # the work as it was last autosaved, or opened
        self._soon = delayed(self, self._autosave)
        bench.opened.connect(self._on_opened)
        pairing.changed.connect(self._let_go)
        for signal in (bench.settled, bench.progressed, pairing.masked):
            signal.connect(self._on_settled)
        self._look_for_abandoned()

    @property
    def is_idle(self) -> bool:
        return not self._soon.isActive()

    def save(self, work: Work, folder: Path) -> None:
        folder = folder.parent if folder.name == INDEX else folder
        self.pairing.read_masks(work, strict=False)
        snapshot, autosave = Snapshot.of(work.workspace), self._autosave_of(work)
        self._autosave()

        def write() -> None:
            Project(folder).save(snapshot)
            work.folder = folder
            autosave.discard()

        self.bench.chores.submit(write, lambda _: self.bench.tell(f"Saved the work in {folder}"))

    def open(self, folder: Path, *, is_autosave: bool = False) -> None:
        def show(workspace: Workspace) -> None:
            self.pairing.adopt(workspace)
            self.bench.tell("")
            if workspace.replaced:
                self.bench.warn(
                    f"'{workspace.replaced[0]}' is not the image that this work was saved with. "
                    "The landmarks are kept, and the alignment is judged afresh."
                )
            if is_autosave and self._work:
                # Work that was set aside must not write over this if it comes back.
                self._autosaves = {
                    key: own for key, own in self._autosaves.items() if own.folder != folder
                }
                autosave = self._autosaves[self._work.identity] = Autosave(folder)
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
        return self._autosaves.setdefault(work.identity, Autosave())

    def _on_opened(self) -> None:
        self._autosave()
        old, self._work = self._work, self.bench.work
        if self._work:
            # A new pixel size or channel changes work that was begun, and is autosaved too.
            is_begun = len(self._work.workspace.history.states) > 1
            if not (old and old.identity is self._work.identity and is_begun):
                self._kept = Snapshot.of(self._work.workspace)
            is_back = self._work.identity in self._autosaves.keys() - self._held.keys()
            self._held[self._work.identity] = self._work
            if is_back:
                self._look_for_abandoned()
        self._let_go()

    def _let_go(self) -> None:
        """Offer the work that choosing its layers again would no longer bring back."""
        for work in list(self._held.values()):
            if work is not self._work and not self.pairing.shelf.can_return_to(work):
                autosave = self._autosave_of(self._held.pop(work.identity))
                is_needed = _is_worth_recovering(work)
                self.bench.chores.submit(autosave.release if is_needed else autosave.discard)
                self._look_for_abandoned()

    def _on_settled(self) -> None:
        if self._unkept() and not self._soon.isActive():
            self._soon.start(300)

    def _unkept(self) -> Snapshot | None:
        now = Snapshot.of(self._work.workspace) if self._work else None
        return now if now and self._kept and not now.is_same(self._kept) else None

    def _autosave(self) -> None:
        self._soon.stop()
        if self._work and (now := self._unkept()):
            self._kept, autosave = now, self._autosave_of(self._work)
            self.bench.chores.submit(partial(autosave.save, now), key=autosave)

    def _look_for_abandoned(self) -> None:
        held = {self._autosave_of(work).folder for work in self._held.values()}

        def offer(found: list[Abandoned]) -> None:
            self.offered.emit(next((work for work in found if work.folder not in held), None))

        self.bench.chores.submit(abandoned, offer)


def _is_worth_recovering(work: Work) -> bool:
    """Not if it only mirrors work with the sides swapped, or is a sample with no handiwork."""
    origin, (first, *rest) = origin_of(work.taken["fixed"].layer), work.workspace.history.states
    if origin and origin.sample and all(state.landmarks is first.landmarks for state in rest):
        return False
    return not rest or any(state.label != SWAPPED for state in rest)
