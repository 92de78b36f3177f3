"""Lending a pair to the workbench, and taking back a fix or the settings that were tried."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from napari.layers import Layer
from napari.viewer import Viewer
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QDockWidget, QFrame, QMainWindow, QWidget

from napari_reg import io
from napari_reg.batch import Batch, Row
from napari_reg.batch.method import Method
from napari_reg.errors import InputError
from napari_reg.geometry import Landmarks
from napari_reg.inputs import make_pair, start
from napari_reg.io.listed_pair import ListedPair
from napari_reg.plugin.bench import Work
from napari_reg.plugin.dock import Dock
from napari_reg.plugin.launch import open_dock
from napari_reg.plugin.review.study import Study
from napari_reg.plugin.widgets import Text, button, column, row
from napari_reg.quality import Verdict
from napari_reg.workspace import SIDES, State, Workspace
from napari_reg.workspace.alignment import aligned
from napari_reg.workspace.exporting import result_of
from napari_reg.workspace.history import History
from napari_reg.workspace.state import Outcome, Request


class Handover(QObject):
    lent = Signal(bool)  # whether the workbench has a pair of ours
    tried = Signal(object, object)  # a preset or stages, and each side's typed pixel size or None
    fixed = Signal(str)  # this pair has another result

    def __init__(self, viewer: Viewer, study: Study, home: QWidget) -> None:
        super().__init__()
        self.viewer, self.study, self._home = viewer, study, home
        self.banner: _Banner | None = None
        self._layers: list[Layer] = []
        self._lent: tuple[Dock, object] | None = None

    def try_out(self, pair: ListedPair, preset: Method) -> None:
        def show(workspace: Workspace) -> None:
            text = f"Trying '{pair.name}' for the batch."
            self._lend(workspace, preset, text, "Use these settings", self._take_settings)

        self.study.chores.submit(partial(_fresh, pair), show)

    def fix(self, batch: Batch, entry: Row) -> None:
        def show(workspace: Workspace) -> None:
            text = f"Fixing '{entry.name}': place a few pairs, and register again if you like."
            take = partial(self._take_fix, batch, entry.pair)
            self._lend(workspace, batch.preset, text, "Use in the batch", take)

        job = partial(_from_result, batch) if entry.has_result else _fresh
        self.study.chores.submit(partial(job, entry.pair), show)

    def adopt_settings(self) -> None:
        """Take the settings of whatever was last registered in the workbench."""
        dock = self._home.window().findChild(Dock)  # type: ignore[union-attr]
        if not (dock and dock.bench.work):
            raise InputError("The workbench has no pair; press Try, and register one there.")
        self._take_settings(dock, dock.bench.work)

    def come_back(self, *, to_front: bool = True) -> None:
        if self.banner and self._lent:
            with suppress(RuntimeError):  # it went with the workbench, if that was closed
                _forget_if_only_tried(*self._lent)
                self.banner.hide()
                self.banner.deleteLater()
            self.banner = None
            self.lent.emit(False)
        if to_front and isinstance(frame := self._home.parent(), QDockWidget):
            frame.raise_()

    def _lend(
        self,
        workspace: Workspace,
        preset: Method,
        text: str,
        action: str,
        take: Callable[[Dock, Work], None],
    ) -> None:
        self.come_back(to_front=False)
        dock = self._workbench()
        dock.pairing.adopt(workspace)
        earlier, self._layers = self._layers, [dock.pairing.chosen[side][0] for side in SIDES]
        self._layers += [mask.layer for mask in dock.pairing.masks.values()]
        for layer in earlier:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        if isinstance(preset, str):
            dock.registering.preset.setCurrentText(preset)
        else:
            dock.registering.use_preset("the batch's", list(preset))
        outcome = workspace.state.outcome
        dock.registering.onward.setChecked(bool(outcome and outcome.source))
        assert dock.bench.work
        identity = dock.bench.work.identity

        def confirm(work: Work) -> None:
            if work.identity is not identity:
                raise InputError("The workbench has another pair now; choose the batch's again.")
            take(dock, work)

        self._lent = dock, identity
        self.banner = _Banner(text, action, dock.bench.doing(confirm), self.come_back)
        dock.layout().insertWidget(0, self.banner)  # type: ignore[union-attr]
        self.lent.emit(True)

    def _workbench(self) -> Dock:
        """Return the Register dock, as the front tab of a stack with ours."""
        dock = open_dock(self.viewer)
        frame, own, window = dock.parent(), self._home.parent(), self._home.window()
        if isinstance(frame, QDockWidget):
            if isinstance(window, QMainWindow) and isinstance(own, QDockWidget):
                window.tabifyDockWidget(own, frame)
            frame.show()
            frame.raise_()
        return dock

    def _take_settings(self, dock: Dock, work: Work) -> None:
        outcome = work.workspace.state.outcome
        if work.workspace.run or not (outcome and outcome.verdict):
            raise InputError("No registration has finished in the workbench; press Register there.")
        if any(index is not None for own in work.taken.values() for index in own.choice.index):
            raise InputError("A batch takes whole files; choose all channels, and register again.")
        self.come_back()
        self.tried.emit(outcome.request.recipe, [work.taken[s].choice.pixel_size for s in SIDES])

    def _take_fix(self, batch: Batch, pair: ListedPair, dock: Dock, work: Work) -> None:
        state = work.workspace.state
        if dock.bench.obstacle or not state.is_aligned:
            raise InputError(dock.bench.obstacle or "Register, or place pairs first.")

        def done() -> None:
            dock.keeper.forget(work)
            self.fixed.emit(pair.name)
            self.come_back()

        self.study.take_fix(batch, pair, partial(result_of, state, work.workspace.pair), done)


class _Banner(QFrame):
    def __init__(
        self, text: str, action: str, confirm: Callable[[], None], back: Callable[[], None]
    ) -> None:
        super().__init__()
        self.setObjectName("offer")
        self.confirm = button(action, "Take this to the batch.", confirm)
        self.back = button("Back", "Return to the batch, and leave it as it is.", back)
        column(self, Text(text), row(None, self.confirm, self.back)).setContentsMargins(4, 4, 4, 4)


def _forget_if_only_tried(dock: Dock, identity: object) -> None:
    """Pairs and masks are worth offering for recovery later. A look or a trial run is not."""
    if (work := dock.bench.work) and work.identity is identity and not dock.pairing.masks:
        pairs = (state.landmarks for state in work.workspace.history.states)
        if len({(own.fixed.tobytes(), own.moving.tobytes()) for own in pairs}) == 1:
            dock.keeper.forget(work)


def _fresh(pair: ListedPair) -> Workspace:
    """Start where a run of the batch would."""
    fixed, moving, landmarks = pair.read()
    workspace = Workspace(fixed, moving, landmarks=landmarks)
    if pair.transform:
        given = start(workspace.pair, io.read_transform(pair.transform, fixed, moving))
        pairs = workspace.state.landmarks
        outcome = Outcome(given, Request((), pairs), pairs.subset([]), source=pair.transform.name)
        state = aligned(State(f"Load {outcome.source}", pairs, given, outcome), workspace.pair)
        workspace = Workspace(fixed, moving, History(state))
    return _with_masks(workspace, pair)


def _with_masks(workspace: Workspace, pair: ListedPair) -> Workspace:
    masks, images = pair.read_masks(), workspace.pair
    masked = make_pair(images.fixed, [images.moving], masks, images.device)
    workspace.masks = masks[0] and masked.fixed.mask, masks[1] and masked.moving.mask
    return workspace


def _from_result(batch: Batch, pair: ListedPair) -> Workspace:
    """Start from the batch's result, which pairs then correct or, if it is far off, overrule."""
    result = batch.result(pair)
    assert result.fixed
    assert result.moving
    grids = result.fixed_grid, result.moving_grid
    landmarks = (result.landmarks or Landmarks.empty(result.transform.ndim)).on_grids(*grids)
    if result.status == "failed" and not landmarks.having("fit"):  # its pose would only mislead
        return _fresh(pair)
    outcome = Outcome(
        result.transform,
        Request(result.recipe or "auto", landmarks),
        landmarks.having("fit"),
        Verdict(result.status, result.reason, result.figures),
        result.preset,
        result.recipe,
        result.device,
        result.seconds,
    )
    history = History(State("From the batch", landmarks, result.transform, outcome))
    return _with_masks(Workspace(result.fixed, result.moving, history), pair)
