"""Choose two layers, align them, read the verdict and the table, and save."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from napari.viewer import Viewer
from qtpy.QtWidgets import QProgressBar, QScrollArea, QWidget

from napari_reg import io
from napari_reg.geometry import Pair
from napari_reg.plugin.canvas.gl_context import guard_removals
from napari_reg.plugin.docked import Docked
from napari_reg.plugin.lane import Lane
from napari_reg.plugin.layers.applying import carried
from napari_reg.plugin.sections.stage_form import StageForm
from napari_reg.plugin.shapes.aligning import Aligner, Cancelled
from napari_reg.plugin.shapes.choosing import Choices
from napari_reg.plugin.shapes.layers import add_layer
from napari_reg.plugin.shapes.outcome import Outcome
from napari_reg.plugin.shapes.report import Report
from napari_reg.plugin.tuning.presets import PresetLinks
from napari_reg.plugin.widgets import allow, ask_to_open, ask_to_save, button, column, row
from napari_reg.shapes import stage_of
from napari_reg.stages import Shapes, Stage
from napari_reg.workspace.carrying import Carrier
from napari_reg.workspace.running import explain


class ShapesDock(Docked):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._landmarks: Path | None = None
        self._aligner, self._lane = Aligner(self.viewer), Lane(self._complain)

        self.choices, self.form = Choices(self.viewer), _form(Shapes())
        self.presets = PresetLinks(lambda: [self.form.stage], self._use_preset, self._complain)
        self.landmarks = button("Landmarks…", "Pairs that steer or check.", self._ask_landmarks)
        self.landmarks.setObjectName("fold")
        self.go = button("Align", "Align the moving shape to the fixed one.", self._start)
        self.go.setObjectName("primary")
        self.cancel = button("Cancel", "Stop, and change nothing.", self._aligner.cancel)
        self.bar, self.report = QProgressBar(), Report(self.viewer)
        self.warp = button("Warp image", "Add the moving image, aligned.", self._warp)
        self.save = button("Save…", "Save the result as a folder.", self._ask_folder)
        self._lay_out()
        self._aligner.stepped.connect(self.bar.setValue)
        self._aligner.ended.connect(self._finish)
        self.choices.changed.connect(self._refresh)
        self._refresh()

    @property
    def is_idle(self) -> bool:
        return self._lane.is_idle and not self._aligner.is_running

    def _close(self) -> None:
        self._lane.close(finish=True)  # it may hold a save
        for part in (self._aligner, self.choices, self.presets):
            part.shut_down()
        self._aligner.drop_preview()

    def _attach(self) -> None:
        guard_removals(self.viewer, self.window())  # type: ignore[arg-type]

    def _lay_out(self) -> None:
        steps = QWidget()
        self._steps = column(
            steps,
            self.choices,
            row(self.landmarks, None, *self.presets.links),
            self.form,
            row(self.bar, self.go, self.cancel),
            self.report,
        )
        self._steps.setStretchFactor(self.report, 100)
        self._steps.addStretch(1)
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidget(steps)
        self.scroll_area.setWidgetResizable(True)
        layout = column(self, self.scroll_area, self.message, row(self.warp, self.save))
        layout.setContentsMargins(4, 0, 4, 0)

    def _refresh(self) -> None:
        busy = "Wait for the alignment, or cancel it." * self._aligner.is_running
        allow(self.go, self.choices.obstacle)
        self.go.setVisible(not busy)
        for widget in (self.bar, self.cancel):
            widget.setVisible(bool(busy))
        for part in (self.choices, self.form, self.landmarks):
            part.setEnabled(not busy)
        outcome = self.report.outcome
        self.report.setVisible(bool(outcome) and not busy)
        none = busy or "Align two shapes first." * (not outcome)
        is_bare = not (outcome and outcome.result.fixed)
        allow(self.save, none)
        allow(self.warp, none or "Say which images the shapes lie on, and align." * is_bare)

    def _start(self) -> None:
        self.message.say("")
        try:
            fixed, moving = self.choices.source("fixed"), self.choices.source("moving")
            own, other = (side.lies_on.image if side.lies_on else None for side in (fixed, moving))
            path = self._landmarks
            pairs = io.read_landmarks(path, fixed=own, moving=other) if path else None
            self._aligner.start(fixed, moving, stage_of(self.form.stage), pairs)
        except Exception as error:
            return self._complain(error)
        self.bar.setValue(0)
        if fixed.given.ndim > self.viewer.dims.ndisplay and not fixed.lies_on:
            self.viewer.dims.ndisplay = 3  # a slice would show next to nothing
            self.viewer.reset_view()
        self._refresh()

    def _finish(self, answer: Outcome | Exception) -> None:
        if isinstance(answer, Outcome):
            self.report.present(answer)
        elif isinstance(answer, Cancelled):
            self.message.say("Cancelled.")
        else:
            self._complain(answer)
        self._refresh()

    def _warp(self) -> None:
        done = self.report.outcome
        if done and (onto := done.fixed.lies_on) and (on := done.moving.lies_on):
            carrier = Carrier(Pair(onto.image, on.image), done.result.transform, "moving")
            job = partial(carried, on.layer, carrier, on, onto)
            self._lane.submit(job, partial(add_layer, self.viewer))

    def _ask_folder(self) -> None:
        ask_to_save(self, "Save the result as a folder", "aligned-shapes", self._save)

    def _save(self, folder: Path) -> None:
        if done := self.report.outcome:
            files = [one.layer.source.path for one in (done.fixed, done.moving)]
            inputs = [path for path in (*files, self._landmarks) if path]
            self.message.say("Saving…")
            job = partial(done.result.save, folder, inputs=inputs)
            self._lane.submit(job, lambda saved: self.message.say(f"Saved '{saved}'."))

    def _ask_landmarks(self) -> None:
        if self._landmarks:
            return self._use_landmarks(None)
        ask_to_open(self, "Open pairs of landmarks", "", self._use_landmarks)

    def _use_landmarks(self, path: Path | None) -> None:
        self._landmarks = path
        self.landmarks.setText("Drop landmarks" if path else "Landmarks…")
        self.message.say(
            f"Pairs in '{path.name}' steer if their role is 'fit', else check." if path else ""
        )

    def _use_preset(self, name: str, stages: list[Stage]) -> None:
        old, self.form = self.form, _form(stage_of(stages))
        self._steps.replaceWidget(old, self.form)
        old.deleteLater()
        self._refresh()
        self.message.say(f"The settings are now those of '{name}'.")

    def _complain(self, error: Exception) -> None:
        self.message.say(explain(error), "failed")


def _form(stage: Shapes) -> StageForm:
    form = StageForm(stage)
    form.included.hide()
    return form
