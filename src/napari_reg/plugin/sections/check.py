"""Step 4: how good it is, ways to look at it, and the history."""

from __future__ import annotations

from functools import partial

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QListWidget, QSlider

from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.sections.charts import LegendBar
from napari_reg.plugin.sections.figures import Figures
from napari_reg.plugin.sections.loading import Loader
from napari_reg.plugin.widgets import Combo, Section, Text, allow, button, column, describe, row
from napari_reg.workspace import guidance
from napari_reg.workspace.comparing import other_results
from napari_reg.workspace.views.scene import BLENDS, EXTRAS, MAPS, Scene, key_to

_EXTRA_KEYS = {
    "grid": "A square grid, bent as the image was.",
    "arrows": "Arrows are true to scale, and point where the moving image was taken.",
    "matches": "Blue matches agree with the alignment; orange crosses do not.",
}


class CheckSection(Section):
    def __init__(self, bench: Bench) -> None:
        super().__init__("4  Check", "History")
        self.bench = bench
        self.figures = Figures(bench)
        self.blend = Combo("How the two images are shown together (W).", self._set_blend)
        self.blend.offer([*((name, name) for name in BLENDS), ("Original layers", None)], None)
        self.mix = QSlider(Qt.Orientation.Horizontal)
        self.mix.setRange(0, 100)
        self.mix.setFixedWidth(60)
        self.mix.valueChanged.connect(lambda value: bench.restyle(mix=value / 100))
        self.extra = Combo("Show what the transform does at each place.", self._set_extra)
        self.extra.offer(((title, extra) for extra, title in EXTRAS.items()), "none")
        self.key, self.legend = Text(name="hint"), LegendBar()

        self.history = describe(QListWidget(), "Every stage and edit. Double-click to go there.")
        self.history.setFixedHeight(110)
        self.history.itemDoubleClicked.connect(bench.doing(self._go_back))
        self.go_back = button(
            "Go here",
            "Return to the selected step. Later ones are kept.",
            bench.doing(self._go_back),
        )
        self.compare = button(
            "Compare with now",
            "Show the moving image under the selected step against how it is now.",
            bench.doing(self._compare),
            toggles=True,
        )
        column(self.more, self.history, row(self.go_back, self.compare))
        self.adopt = button(
            "Use as landmarks",
            "Turn a few well-spread matches into pairs that you can edit.",
            bench.doing(lambda work: guidance.adopt_matches(work.workspace)),
        )
        self.suggest = button(
            "Suggest a landmark",
            "Start a pair where the images give the alignment least support.",
            bench.doing(self._suggest),
        )
        self.adopt.setObjectName("small")
        self.suggest.setObjectName("small")
        views = row(self.blend, self.mix, self.extra)
        below = row(self.key, self.adopt, self.suggest)
        below.setStretch(0, 1)
        self.loader = Loader(bench, self)
        self.load = button(
            "Load transform…",
            "Check a result from ANTs, elastix, FSL or any other tool. Or drop its file here.",
            self.loader.choose,
        )
        self.beside = button(
            "Compare", "Show another result beside this one.", bench.doing(self._compare_beside)
        )
        self.lay_out(self.figures, views, self.legend, below, links=(self.load, self.beside))
        for signal in (bench.restyled, bench.settled, self.figures.judge.judged):
            signal.connect(self._offer_help)
        bench.settled.connect(self._show_look)
        bench.restyled.connect(self._show_look)
        bench.drawn.connect(self._show_legend)
        bench.settled.connect(self._list_history)
        self.fold.toggled.connect(self._list_history)
        self._show_look()
        self._list_history()
        self._offer_help()

    def _offer_help(self) -> None:
        bench, extra = self.bench, self.bench.look.extra
        state = bench.work.workspace.state if bench.work and not bench.obstacle else None
        verdict = self.figures.judge.verdict_on(state) if state else None
        can_adopt = bool(state and extra == "matches" and guidance.matches_of(state))
        is_wanted = bool(verdict and (verdict.status != "ok" or extra == "support"))
        self.adopt.setVisible(can_adopt)
        self.suggest.setVisible(is_wanted and not can_adopt)

    def _suggest(self, work: Work) -> None:
        def start_pair(point: np.ndarray) -> None:
            if work is self.bench.work:
                self.bench.show("side by side")
                self.bench.visit(guidance.start_pair_at(work.workspace, point))
                self.bench.tell("Drag the point onto a feature, then click its partner.")

        workspace = work.workspace
        job = partial(guidance.next_place, workspace.state, workspace.pair)
        self.bench.judging.submit(job, start_pair)

    def _set_blend(self, name: str | None) -> None:
        if name is None:
            return self.bench.show("layers")
        extra = self.bench.look.extra
        self._restyle(blend=name, mix=0.5, extra=extra if extra in _EXTRA_KEYS else "none")

    def _set_extra(self, extra: str) -> None:
        self._restyle(extra=extra)

    def _restyle(self, **changes: object) -> None:
        if self.bench.view == "layers":
            self.bench.view = "overlay"
        self.bench.restyle(**changes)

    def _show_look(self) -> None:
        bench, look = self.bench, self.bench.look
        blend, is_shown = BLENDS[look.blend], bool(bench.work) and bench.view != "layers"
        self.blend.show_value(None if bench.view == "layers" else look.blend)
        self.extra.show_value(look.extra)
        with QSignalBlocker(self.mix):
            self.mix.setValue(round(100 * look.mix))
        describe(self.mix, blend.slider)
        for control in (self.blend, self.extra):
            allow(control, "" if bench.work else bench.obstacle)
        allow(self.mix, "" if is_shown else "The overlay is not shown.")
        self.compare.setChecked(look.against is not None)
        has_map = is_shown and look.extra in MAPS
        self.legend.setVisible(has_map)
        if not has_map:
            key = key_to(look, bench.work.workspace.pair) if bench.work and is_shown else ""
            if look.extra == "matches" and not bench.look_now.matches:
                self.key.say(key and "No matches yet: press Keypoints.")
            else:
                self.key.say(key and _EXTRA_KEYS.get(look.extra, key))

    def _show_legend(self, scene: Scene) -> None:
        if scene.map and self.bench.look.extra in MAPS:
            self.legend.legend = scene.map.legend
            self.legend.update()
            is_extrapolated = self.bench.look.extra != "support"
            note = " Uncoloured: no data, so only extrapolated." * is_extrapolated
            self.key.say(f"{scene.map.legend.title}.{note}")

    def _list_history(self) -> None:
        work = self.bench.work
        allow(self.go_back, self.bench.obstacle)
        allow(self.load, self.bench.obstacle)
        self.beside.setVisible(bool(work and other_results(work.workspace.history)))
        allow(self.compare, "" if work else self.bench.obstacle)
        self.history.clear()
        if work and self.fold.isChecked():
            history = work.workspace.history
            for index, state in enumerate(history.states):
                run = state.label.startswith("Register") and state.verdict
                mark, status = "▶" if index == history.index else "   ", run and f": {run.status}"
                self.history.addItem(f"{mark} {index}  {state.label}{status or ''}")
            self.history.setCurrentRow(history.index)

    def _go_back(self, work: Work) -> None:
        work.workspace.go_to(self.history.currentRow())

    def _compare_beside(self, work: Work) -> None:
        if self.bench.view == "compared":
            return self.bench.show("overlay")
        self.bench.compare(other_results(work.workspace.history)[0], beside=True)

    def _compare(self, work: Work) -> None:
        chosen = work.workspace.history.states[self.history.currentRow()]
        self.bench.compare(chosen if self.compare.isChecked() else None)
        if self.bench.compared:
            self._restyle(blend="Two colours")
