"""Step 3: a preset, and the button."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QProgressBar

from napari_reg.errors import InputError
from napari_reg.plugin.bench import Work
from napari_reg.plugin.pairing import Pairing
from napari_reg.plugin.sections.stage_form import StageForm
from napari_reg.plugin.tuning.presets import PresetLinks
from napari_reg.plugin.widgets import Combo, Section, Text, allow, button, column, describe, row
from napari_reg.presets import AUTO_DESCRIPTION, PRESETS, recipe_for
from napari_reg.shapes import is_for_shapes
from napari_reg.stages import Stage


class RegisterSection(Section):
    def __init__(self, pairing: Pairing) -> None:
        super().__init__("3  Register", "Stages")
        self.pairing, self.bench = pairing, pairing.bench
        self.forms: list[StageForm] = []
        self._stages: tuple[Stage, ...] = ()
        self.preset = Combo("", lambda _: self._list_stages())
        self._loaded: dict[str, tuple[Stage, ...]] = {}
        self._offer_presets("auto")
        self.presets = PresetLinks(self._recipe, self.use_preset, self.bench.complain)
        self.go = button("Register", "Align the moving image to the fixed one (G).", self.register)
        self.go.setObjectName("primary")
        cancel = self.bench.doing(lambda work: work.workspace.cancel())
        self.cancel = button("Cancel", "Stop, and keep how far it got.", cancel)
        self.keypoints = button(
            "Keypoints",
            "Align by matching keypoints alone, at any turn and scale, and show the matches.",
            self.bench.doing(self._match_keypoints),
        )
        self.bar = QProgressBar()
        self.bar.setRange(0, 100)
        self.onward = describe(
            QCheckBox("Continue from the alignment shown"),
            "Otherwise a run starts from the fit pairs, or with none from the images' headers.",
        )
        self.about = Text(name="hint")
        self._forms = column(self.more, self.about)
        self.lay_out(
            row("Preset", self.preset, self.go, self.keypoints, self.cancel),
            self.bar,
            self.onward,
            links=self.presets.links,
        )
        self.fold.toggled.connect(self._list_stages)
        self.bench.opened.connect(self._list_stages)
        self.bench.settled.connect(self._refresh)
        self.bench.progressed.connect(self._show_progress)
        self._list_stages()
        self._refresh()

    def register(self) -> None:
        self.bench.attempt(self._start)

    def _offer_presets(self, chosen: str) -> None:
        self.preset.offer([(name, name) for name in ("auto", *PRESETS, *self._loaded)], chosen)
        for index in range(self.preset.count()):
            tip = _description(self.preset.itemText(index))
            self.preset.setItemData(index, tip, Qt.ItemDataRole.ToolTipRole)

    def use_preset(self, name: str, stages: list[Stage]) -> None:
        if is_for_shapes(stages):
            raise InputError(f"'{name}' is for shapes; load it in the Shapes dock.")
        name += " (file)" * (name in ("auto", *PRESETS))
        self._loaded[name] = tuple(stages)
        self._offer_presets(name)
        self._list_stages()

    def _recipe(self) -> str | tuple[Stage, ...]:
        """Return the preset's name, unless its stages were changed or come from a file."""
        stages = tuple(form.stage for form in self.forms if form.included.isChecked())
        if self.forms and not stages:
            raise InputError("Every stage is unticked; tick at least one under Stages.")
        is_named = stages == self._stages and self.preset.value not in self._loaded
        return self.preset.value if is_named else stages

    def _start(self, work: Work) -> None:
        onward = self.onward.isChecked() and work.workspace.state.is_aligned
        self._run(work, self._recipe(), onward)

    def _match_keypoints(self, work: Work) -> None:
        self._run(work, "keypoints", onward=False)
        self.bench.restyle(extra="matches")

    def _run(self, work: Work, recipe: str | tuple[Stage, ...], onward: bool) -> None:
        work.workspace.contrasts = self.pairing.contrast_images()
        start = self.bench.doing(lambda work: work.workspace.register(recipe, onward=onward))
        for mask in self.pairing.masks.values():
            mask.layer.mode = "pan_zoom"  # or dragging the result about would paint on it
        if self.pairing.masks:
            self.bench.chores.submit(partial(self.pairing.read_masks, work), start)
        else:
            work.workspace.masks = None, None
            start()
        if self.bench.view == "layers":
            self.bench.show("overlay")

    def _list_stages(self) -> None:
        preset, work = self.preset.value, self.bench.work
        describe(self.preset, _description(preset))
        if preset in self._loaded:
            self._show_stages(preset, (preset, self._loaded[preset]))
        elif preset != "auto":
            ndim = work.workspace.pair.ndim if work else 2
            self._show_stages(preset, (preset, PRESETS[preset].stages_for(ndim)))
        elif work and (self.fold.isChecked() or self.forms):
            job = partial(recipe_for, preset, work.workspace.pair)
            self.bench.chores.submit(job, partial(self._show_stages, preset))
        else:
            self._show_stages(preset, (preset, ()))

    def _show_stages(self, preset: str, recipe: tuple[str, tuple[Stage, ...]]) -> None:
        name, stages = recipe
        if preset != self.preset.value:
            return
        self.about.say(f"{name}: {_description(name)}")
        if stages != self._stages:
            for old in self.forms:
                old.hide()
                old.deleteLater()
            self._stages, self.forms = stages, [StageForm(stage) for stage in stages]
            for form in self.forms:
                self._forms.addWidget(form)

    def _refresh(self) -> None:
        work, obstacle = self.bench.work, self.bench.obstacle
        is_running = bool(work and work.workspace.run)
        allow(self.go, obstacle)
        allow(self.keypoints, obstacle)
        self.keypoints.setVisible(not is_running)  # Cancel takes its place
        self.cancel.setVisible(is_running)
        for control in (self.preset, self.more, self.onward):
            allow(control, obstacle if is_running else "")
        self.bar.setVisible(is_running)
        self.onward.setVisible(bool(work and work.workspace.state.is_aligned) and not is_running)
        self._show_progress()

    def _show_progress(self) -> None:
        run = self.bench.work and self.bench.work.workspace.run
        latest = run and run.latest
        self.bar.setValue(round(100 * latest.fraction) if latest else 0)
        title = [latest.stage.title, latest.note] if latest and latest.stage else []
        self.bar.setFormat(f"{', '.join(filter(None, title))}: %p %" if title else "Starting")


def _description(preset: str) -> str:
    if preset in PRESETS:
        return PRESETS[preset].description
    return AUTO_DESCRIPTION if preset == "auto" else "Settings loaded from a file."
