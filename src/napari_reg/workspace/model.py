"""The work on one pair: what is true now, and every way to change it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_reg import io
from napari_reg.errors import InputError, LandmarkError
from napari_reg.geometry import Image, Landmarks, Pair
from napari_reg.inputs import header_transform, start
from napari_reg.quality.verdict import Verdict
from napari_reg.result import Result
from napari_reg.stages import LandmarkFit, Stage
from napari_reg.transforms import Transform
from napari_reg.workspace import edits
from napari_reg.workspace.alignment import aligned
from napari_reg.workspace.history import History
from napari_reg.workspace.running import Run
from napari_reg.workspace.state import SIDES, FitModel, Outcome, Request, State, point_keys

MAX_PAIRS = 1000


class Workspace:
    """Use it from one thread. While a registration runs, call `poll` to take in its progress."""

    changed = Signal()  # `state` is another, perhaps only for the length of a drag or a run
    settled = Signal()  # the history or the selection changed, or a run began or ended
    told = Signal(str)  # something that the user should read

    def __init__(
        self,
        fixed: Image,
        moving: Image,
        history: History | None = None,
        *,
        landmarks: Landmarks | None = None,
    ) -> None:
        self.pair = Pair(fixed, moving)
        first = self._on_pair(landmarks or Landmarks.empty(fixed.ndim))
        opening = State("Start", first, header_transform(self.pair))
        self.history = history or History(aligned(opening, self.pair))
        self.masks: tuple[Any, Any] = (None, None)
        self.contrasts: tuple[Image, ...] = ()
        self.run: Run | None = None
        self.scores: dict[Request, list[tuple[int, float]]] = {}  # as in each `Run`
        self.replaced: list[str] = []  # images that were no longer the same when it was opened
        self.selected: str | None = None
        self._preview: State | None = None

    @property
    def state(self) -> State:
        return self._preview or self.history.current

    @property
    def is_settled(self) -> bool:
        """Whether no drag or run is under way."""
        return self._preview is None and self.run is None

    def select(self, pair_id: str | None) -> None:
        if pair_id != self.selected:
            self.selected = pair_id
            self.settled.emit()

    def commit(self, edited: State) -> None:
        """Refit `edited`, which `edits` made from the state, and add it to the history."""
        self._check_idle()
        self._add(self._refitted(edited))

    def preview(self, edited: State | None) -> None:
        """Show `edited` without recording it, as during a drag; None returns to the history."""
        self._check_idle()
        self._preview = edited and self._refitted(edited)
        self.changed.emit()

    def set_model(self, model: FitModel, reach: float | None = None) -> None:
        label = f"Fit the pairs: {model}" if reach is None else f"Set the reach to {reach:.0%}"
        self.commit(replace(self.state, model=model, reach=reach or self.state.reach, label=label))

    def undo(self) -> None:
        self._check_idle()
        self.history.undo()
        self._settle()

    def redo(self) -> None:
        self._check_idle()
        self.history.redo()
        self._settle()

    def go_to(self, index: int) -> None:
        self._check_idle()
        self.history.index = index
        self._settle()

    def add_landmarks(self, landmarks: Landmarks, label: str) -> None:
        """Add pairs to those that are there, and tell of any outside their image."""
        landmarks = self._on_pair(landmarks)
        together = edits.joined(self.state.landmarks, landmarks)
        if len(together) > MAX_PAIRS:
            raise LandmarkError(
                f"The workbench takes at most {MAX_PAIRS} pairs, but these make {len(together)}; "
                "use fewer, or the command line."
            )
        self.commit(replace(self.state, landmarks=together, label=label))
        for side in SIDES:
            placed = landmarks.subset(landmarks.complete)
            outside = placed.subset(~getattr(self.pair, side).grid.contains(getattr(placed, side)))
            if outside:
                names = ", ".join(outside.ids[:8]) + ", …" * (len(outside) > 8)
                self.told.emit(
                    f"{len(outside)} of {len(placed)} points lie outside the {side} image "
                    f"({names}); check their units, and that fixed and moving are not swapped."
                )

    def import_landmarks(
        self, path: Path, moving_path: Path | None = None, format: str | None = None
    ) -> None:
        """Add a file's pairs, except those that are here already."""
        pairs = self._read_pairs(path, moving_path, format)
        new = pairs.subset(~edits.already_among(pairs, self.state.landmarks))
        if len(new):
            self.add_landmarks(new, f"Import {path.name}")
        if known := len(pairs) - len(new):
            self.told.emit(
                f"{known} of the {len(pairs)} pairs in {path.name} are here already, "
                "so they were not added again."
            )

    def import_second_annotator(
        self, path: Path, moving_path: Path | None = None, format: str | None = None
    ) -> None:
        second = self._read_pairs(path, moving_path, format)
        if not set(second.ids) & set(self.state.landmarks.ids):
            raise LandmarkError(
                f"No pair in {path.name} has the name of one of yours; "
                "load the first annotator's pairs first, and name the same features alike."
            )
        self.commit(replace(self.state, second=second, label=f"Compare with {path.name}"))

    def load_transform(self, transform: Transform, source: str) -> None:
        """Show a transform that was made elsewhere. No pair steered it, so all of them check it."""
        self._check_idle()
        none = self._on_pair(Landmarks.empty(self.pair.ndim))
        outcome = Outcome(start(self.pair, transform), Request((), none), none, source=source)
        state = replace(self.state, landmarks=self.state.landmarks.as_role("check"), model="auto")
        self._add(aligned(replace(state, label=f"Load {source}", outcome=outcome), self.pair))

    def register(
        self,
        recipe: str | tuple[Stage, ...] = "auto",
        *,
        onward: bool = False,
        device: str = "auto",
    ) -> None:
        """Start a run: `onward` from the alignment shown, else from the fit pairs or headers."""
        self._check_idle()
        initial = self.state.transform if onward else None
        request = Request(recipe, self.state.landmarks, self.masks, initial, device, self.contrasts)
        self.run = Run(self.pair, request)
        self.scores[self.run.request] = self.run.scores
        self.settled.emit()

    def cancel(self) -> None:
        if self.run:
            self.run.cancelled = True

    def poll(self) -> None:
        """Record the stages that have ended, show the one under way, and close a finished run."""
        if not (run := self.run):
            return
        over, latest = run.is_over, run.latest
        while run.finished_stages:
            done = run.finished_stages.popleft()
            self.history.add(self._reached(run, done.transform, _title(done.stage)))
        if over:
            self._close(run)
        elif latest and latest.transform is not self.state.transform:
            self._preview = self._reached(run, latest.transform, _title(latest.stage))
            self.changed.emit()

    def _close(self, run: Run) -> None:
        self.run = None
        if run.result:
            self.history.add(self._finished(run, run.result))
        elif run.latest:
            label = f"{_title(run.latest.stage)}, stopped early"
            self.history.add(self._reached(run, run.latest.transform, label))
        self._settle()
        if run.error:
            self.told.emit(run.error)

    def _finished(self, run: Run, result: Result) -> State:
        state = self._reached(run, result.transform, f"Register ({result.preset})")
        assert state.outcome
        outcome = replace(
            state.outcome,
            verdict=Verdict(result.status, result.reason, result.figures),
            preset=result.preset,
            stages=result.recipe,
            device=result.device,
            seconds=result.seconds,
            choice=result.choice,
            matches=result.evidence.matches,
        )
        if result.landmarks and all(isinstance(stage, LandmarkFit) for stage in result.recipe):
            # Such a recipe fits the check pairs if it has no others.
            steered_by = edits.joined(outcome.steered_by, result.landmarks.having("fit"))
            outcome = replace(outcome, steered_by=steered_by)
            state = replace(state, landmarks=result.landmarks)
            if result.recipe == (LandmarkFit(),) and run.request.initial is None:
                state = replace(state, model="thin-plate", fitted="thin-plate")
        return replace(state, outcome=outcome)

    def _reached(self, run: Run, transform: Transform, label: str) -> State:
        state = self.history.current
        steered_by = run.request.landmarks.having("fit")
        if state.outcome and state.outcome.request is run.request:
            steered_by = state.outcome.steered_by
        elif state.outcome and run.request.initial is not None:
            steered_by = edits.joined(state.outcome.steered_by, steered_by)
        outcome = Outcome(transform, run.request, steered_by)
        return aligned(replace(state, label=label, outcome=outcome, model="auto"), self.pair)

    def _refitted(self, edited: State) -> State:
        """Keep the transform, and so the views, if the edit does not bear on it."""
        now = self.state
        old, new = (point_keys(own.landmarks.having("fit")) for own in (now, edited))
        if (old, now.model, now.reach) == (new, edited.model, edited.reach):
            return replace(edited, transform=now.transform, fitted=now.fitted, hint=now.hint)
        # The model must not change under the hand in the middle of a drag.
        return aligned(edited, self.pair, self._preview.fitted if self._preview else None)

    def _read_pairs(self, path: Path, moving_path: Path | None, format: str | None) -> Landmarks:
        fixed, moving = self.pair.fixed, self.pair.moving
        return io.read_landmarks(path, moving_path, fixed=fixed, moving=moving, format=format)

    def _on_pair(self, landmarks: Landmarks) -> Landmarks:
        return landmarks.on_grids(self.pair.fixed.grid, self.pair.moving.grid)

    def _add(self, state: State) -> None:
        self.history.add(state)
        self._settle()

    def _settle(self) -> None:
        self._preview = None
        if self.state.row(self.selected) is None:
            self.selected = None
        self.changed.emit()
        self.settled.emit()

    def _check_idle(self) -> None:
        if self.run:
            raise InputError("A registration is running; wait for it, or cancel it.")


def _title(stage: Stage | None) -> str:
    return stage.title if stage else "Stage"
