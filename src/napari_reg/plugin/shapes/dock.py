"""Choose two layers, align them, read the verdict and the table, and save."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer, Points
from napari.viewer import Viewer
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import QApplication, QProgressBar, QScrollArea, QSizePolicy, QWidget

from napari_reg import io
from napari_reg.geometry import Landmarks, Pair
from napari_reg.plugin.canvas.gl_context import guard_removals
from napari_reg.plugin.dock import MESSAGE, STYLE
from napari_reg.plugin.lane import Lane
from napari_reg.plugin.layers.applying import carried
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.sections.charts import LegendBar
from napari_reg.plugin.sections.figures import VERDICT_COLOURS as COLOURS
from napari_reg.plugin.sections.figures import WORDS
from napari_reg.plugin.sections.stage_form import StageForm
from napari_reg.plugin.shapes.choosing import MADE, Choices
from napari_reg.plugin.shapes.layers import Source, layer_beside
from napari_reg.plugin.shapes.outcome import DISPLACEMENT, DISTANCE, Outcome, align
from napari_reg.plugin.shapes.table import StructureTable
from napari_reg.plugin.tuning.presets import PresetLinks
from napari_reg.plugin.widgets import (
    Combo,
    Text,
    allow,
    ask_to_open,
    ask_to_save,
    button,
    column,
    row,
)
from napari_reg.pointsets.shape import Shape
from napari_reg.shapes import stage_of
from napari_reg.stages import Shapes, Stage
from napari_reg.workspace.carrying import Carrier
from napari_reg.workspace.running import explain

_PREVIEW_PAUSE = 0.4


class _Cancelled(Exception):
    pass


class ShapesDock(QWidget):
    _stepped = Signal(float, object)  # the share done, and a preview's layer data or None

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.outcome: Outcome | None = None
        self.layer: Layer | None = None
        self._preview: Layer | None = None
        self._landmarks: Path | None = None
        self._lane, self._stop = Lane(self._fail), threading.Event()
        self._is_running, self._next_preview = False, 0.0

        self.choices, self.form = Choices(self.viewer), _form(Shapes())
        self.presets = PresetLinks(lambda: [self.form.stage], self._use_preset, self._complain)
        self.landmarks = button("Landmarks…", "Pairs that steer or check.", self._ask_landmarks)
        self.landmarks.setObjectName("fold")
        self.go = button(
            "Align", "Align the moving shape to the fixed one.", self._attempt(self._start)
        )
        self.go.setObjectName("primary")
        self.cancel = button("Cancel", "Stop, and change nothing.", self._stop.set)
        self.bar, self.verdict, self.message = QProgressBar(), Text(), Text()
        self.colour = Combo("What the aligned shape's colour shows.", lambda _: self._paint())
        self.colour.offer([(title, title) for title in (DISTANCE, DISPLACEMENT)], DISTANCE)
        self.legend, self.table, self.units = LegendBar(), StructureTable(), Text(name="hint")
        self.warp = button(
            "Warp image", "Add the moving image, aligned.", self._attempt(self._warp)
        )
        self.save = button("Save…", "Save the result as a folder.", self._ask_folder)
        self._lay_out()
        self._stepped.connect(self._show_step)
        self.choices.changed.connect(self._refresh)
        self._refresh()
        QApplication.instance().aboutToQuit.connect(self.shut_down)  # type: ignore[union-attr]

    @property
    def is_idle(self) -> bool:
        return self._lane.is_idle

    def shut_down(self) -> None:
        self._stop.set()
        self._lane.close()
        self.choices.shut_down()
        self.presets.shut_down()

    def event(self, event: Any) -> bool:
        # This is all that a plugin hears when napari closes its dock.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()
            self._end_run()
        elif event.type() == QEvent.Type.Show:
            guard_removals(self.viewer, self.window())  # type: ignore[arg-type]
        return super().event(event)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumWidth(), 500)

    def _lay_out(self) -> None:
        self._results, steps = QWidget(), QWidget()
        column(
            self._results,
            self.verdict,
            row("Colour", self.colour),
            self.legend,
            self.table,
            self.units,
        )
        self._steps = column(
            steps,
            self.choices,
            row(self.landmarks, None, *self.presets.links),
            self.form,
            row(self.bar, self.go, self.cancel),
            self._results,
        )
        self._steps.setStretchFactor(self._results, 100)
        self._steps.addStretch(1)
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidget(steps)
        self.scroll_area.setWidgetResizable(True)
        layout = column(self, self.scroll_area, self.message, row(self.warp, self.save))
        layout.setContentsMargins(4, 0, 4, 0)
        self.setStyleSheet(STYLE)
        self.setMinimumWidth(350)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def _refresh(self) -> None:
        busy = "Wait for the alignment, or cancel it." * self._is_running
        allow(self.go, self.choices.obstacle)
        self.go.setVisible(not busy)
        for widget in (self.bar, self.cancel):
            widget.setVisible(bool(busy))
        for part in (self.choices, self.form):
            part.setEnabled(not busy)
        self._results.setVisible(bool(self.outcome) and not busy)
        none = busy or "Align two shapes first." * (not self.outcome)
        has_images = self.outcome and self.outcome.result.fixed
        allow(self.save, none)
        allow(
            self.warp, none or "Say which images the shapes lie on, and align." * (not has_images)
        )

    def _start(self) -> None:
        fixed, moving = self.choices.source("fixed"), self.choices.source("moving")
        stage, landmarks = stage_of(self.form.stage), self._read_landmarks(fixed, moving)

        def job() -> Outcome | None:
            try:
                return align(fixed, moving, stage, landmarks, partial(self._watch, fixed))
            except _Cancelled:
                return None

        self._stop.clear()
        self._is_running, self._next_preview = True, 0.0
        self.bar.setValue(0)
        if fixed.given.ndim == 3 and not fixed.lies_on:  # a slice would show next to nothing
            self.viewer.dims.ndisplay = 3
        self._refresh()
        self._lane.submit(job, self._finish)

    def _watch(self, fixed: Source, done: float, preview: Callable[[], Shape]) -> None:
        """On the worker's thread."""
        if self._stop.is_set():
            raise _Cancelled
        data = None
        if time.monotonic() > self._next_preview:
            data = layer_beside(fixed, preview(), "Aligning…")
            self._next_preview = time.monotonic() + _PREVIEW_PAUSE
        self._stepped.emit(done, data)

    def _show_step(self, done: float, data: LayerData | None) -> None:
        self.bar.setValue(round(100 * done))
        if data and self._preview is not None:
            self._preview.data = data[0]
        elif data and self._is_running:
            self._preview = self._add(data)

    def _end_run(self) -> None:
        if self._preview in self.viewer.layers:
            self.viewer.layers.remove(self._preview)
        self._preview, self._is_running = None, False
        self._refresh()

    def _finish(self, outcome: Outcome | None) -> None:
        self.outcome = outcome or self.outcome
        self._end_run()
        if not outcome:
            return self._tell("Cancelled.")
        result = outcome.result
        text = f"{WORDS[result.status]}: {result.reason}"
        if tre := result.figures.get("tre"):
            text += f" Mean TRE: {tre['after']['mean']:.3g} {outcome.unit}"
        self.verdict.setStyleSheet(MESSAGE.format(COLOURS[result.status]))
        self.verdict.say(text)
        self.table.show_rows(result.figures["structures"])
        self.units.say(f"Lengths are in {outcome.unit or 'the units of the moving layer'}.")
        if self.layer in self.viewer.layers:  # it is kept, as the user may want to compare
            self.layer.visible = False  # type: ignore[union-attr]
        name = f"{outcome.moving.layer.name} aligned"
        self.layer = self._add(layer_beside(outcome.fixed, outcome.aligned, name))
        outcome.moving.layer.visible = False
        self._paint()

    def _paint(self) -> None:
        if self.outcome and self.layer is not None:
            colours = self.outcome.colours(self.colour.value)
            self.legend.legend = self.outcome.legend(self.colour.value)
            self.legend.update()
            if not isinstance(self.layer, Points):
                self.layer.vertex_colors = colours
            elif len(self.layer.data) == len(colours):  # unless the user has edited it
                self.layer.face_color = colours

    def _add(self, data: LayerData) -> Layer:
        layer = Layer.create(*data)
        layer.metadata[MADE] = True
        return self.viewer.add_layer(layer)

    def _warp(self) -> None:
        if (done := self.outcome) and (onto := done.fixed.lies_on) and (on := done.moving.lies_on):
            carrier = Carrier(Pair(onto.image, on.image), done.result.transform, "moving")
            self._lane.submit(partial(carried, on.layer, carrier, on, onto), self._add)

    def _ask_folder(self) -> None:
        ask_to_save(self, "Save the result as a folder", "aligned-shapes", self._save)

    def _save(self, folder: Path) -> None:
        if done := self.outcome:
            files = [one.layer.source.path for one in (done.fixed, done.moving)]
            inputs = [path for path in (*files, self._landmarks) if path]
            job = partial(done.result.save, folder, inputs=inputs)
            self._lane.submit(job, lambda saved: self._tell(f"Saved '{saved}'."))

    def _ask_landmarks(self) -> None:
        if self._landmarks:
            return self._use_landmarks(None)
        ask_to_open(self, "Open pairs of landmarks", "", self._use_landmarks)

    def _use_landmarks(self, path: Path | None) -> None:
        self._landmarks = path
        self.landmarks.setText("Drop landmarks" if path else "Landmarks…")
        self._tell(
            f"Pairs in '{path.name}' steer if their role is 'fit', else check." if path else ""
        )

    def _read_landmarks(self, fixed: Source, moving: Source) -> Landmarks | None:
        own, other = (side.lies_on.image if side.lies_on else None for side in (fixed, moving))
        path = self._landmarks
        return io.read_landmarks(path, fixed=own, moving=other) if path else None

    def _use_preset(self, name: str, stages: list[Stage]) -> None:
        old, self.form = self.form, _form(stage_of(stages))
        self._steps.replaceWidget(old, self.form)
        old.deleteLater()
        self._tell(f"The settings are now those of '{name}'.")

    def _attempt(self, action: Callable[[], object]) -> Callable[[], None]:
        def attempt() -> None:
            self._tell("")
            try:
                action()
            except Exception as error:
                self._fail(error)

        return attempt

    def _fail(self, error: Exception) -> None:
        self._complain(error)
        self._end_run()

    def _complain(self, error: Exception) -> None:
        self._tell(explain(error), COLOURS["failed"])

    def _tell(self, text: str, colour: str = COLOURS[""]) -> None:
        self.message.setStyleSheet(MESSAGE.format(colour))
        self.message.say(text)


def _form(stage: Shapes) -> StageForm:
    form = StageForm(stage)
    form.included.hide()
    return form
