"""Step 2: landmark pairs, to align by or to check with."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QSpinBox, QWidget

from napari_reg.io.landmarks import POINT_FORMATS
from napari_reg.plugin.bench import Bench, View, Work
from napari_reg.plugin.sections.landmark_files import LandmarkFiles
from napari_reg.plugin.sections.pair_table import PairTable
from napari_reg.plugin.widgets import (
    Combo,
    Section,
    Text,
    allow,
    button,
    caption,
    column,
    describe,
    form,
    row,
)
from napari_reg.workspace import State, Workspace, edits
from napari_reg.workspace.state import FitModel

MODELS: dict[FitModel, str] = {
    "auto": "Whatever suits the pairs",
    "translation": "Translation",
    "rigid": "Rigid",
    "similarity": "Similarity",
    "affine": "Affine",
    "thin-plate": "Thin-plate spline",
    "local": "Local correction",
}


class LandmarksSection(Section):
    def __init__(self, bench: Bench) -> None:
        super().__init__("2  Landmarks (optional)", "Fit, files")
        self.bench = bench
        tips: dict[View, str] = {
            "side by side": "Place pairs: click a feature in one image, then in the other (N).",
            "overlaid": "Place and drag pairs on the overlay.",
        }
        self.view_buttons = {
            view: button(view.capitalize(), tip, partial(self._toggle, view), toggles=True)
            for view, tip in tips.items()
        }
        self.undo = button("Undo", "Ctrl+Z", bench.doing(lambda work: work.workspace.undo()))
        self.redo = button("Redo", "Ctrl+Shift+Z", bench.doing(lambda work: work.workspace.redo()))
        self.files = LandmarkFiles(bench)
        self.load = button(
            "Import…",
            "Add pairs from a table, BigWarp, ImageJ, Slicer, MNI, elastix, napari or QuPath.",
            partial(self.files.choose, "Import landmarks"),
        )
        self.hint = Text(name="hint")
        self._build_table()
        self._build_more()
        top = row(*self.view_buttons.values(), self.load, self.undo, self.redo)
        self.lay_out(top, self.files, self.pairs, self.hint)
        for signal in (bench.settled, bench.restyled):
            signal.connect(self._refresh)
        self._refresh()

    def _build_table(self) -> None:
        self.table = PairTable(self.bench)
        self.table.selectionModel().selectionChanged.connect(self._allow_edits)  # type: ignore[union-attr]
        changes: dict[str, tuple[str, edits.Edit]] = {
            "Fit": ("Let them move the image (U).", partial(edits.set_role, role="fit")),
            "Check": ("Only measure with them (U).", partial(edits.set_role, role="check")),
            "Off": ("Keep them, but do not use them (U).", partial(edits.set_role, role="off")),
            "Lock": ("Lock or unlock them, against moving and deleting (Q).", edits.toggle_lock),
            "Delete": ("Delete them (Del).", edits.delete),
        }
        self.edit_buttons = {
            name: button(name, tip, self.bench.doing(partial(self._edit, change)))
            for name, (tip, change) in changes.items()
        }
        for small in self.edit_buttons.values():
            small.setObjectName("small")
        self.pairs = QWidget()
        column(self.pairs, self.table, row(*self.edit_buttons.values()))

    def _build_more(self) -> None:
        attempt = self.bench.attempt
        self.model = Combo(
            "How the fit pairs move the image. A local correction keeps an automatic result.",
            lambda model: attempt(lambda work: work.workspace.set_model(model)),
        ).offer([(title, model) for model, title in MODELS.items()], "auto")
        self.reach = describe(QSpinBox(), "How far around a pair a local correction acts.")
        self.reach.setRange(2, 100)
        self.reach.setSuffix(" % of the image")
        self.reach.setKeyboardTracking(False)
        self.reach.valueChanged.connect(self.bench.doing(self._set_reach))
        self.role = Combo("What the pairs that you place next are for.", lambda _: self._refresh())
        self.role.offer([("Fit: move the image", "fit"), ("Check: measure", "check")], "fit")
        self.format = Combo("The format that Export writes.", lambda _: None)
        self.format.offer([(kind.title, name) for name, kind in POINT_FORMATS.items()], "table")
        self.export = button(
            "Export…",
            "Write the pairs to one file, or to one for each image if the format needs that.",
            lambda: self.files.export(self.format.value),
        )
        self.second = button(
            "Second annotator…",
            "Show another person's pairs of the same names, and how far the two of you disagree.",
            partial(self.files.choose, "Open their pairs", Workspace.import_second_annotator),
        )
        rows = form(self.more)
        for name, field in (("Fit", self.model), ("Reach", self.reach), ("New pairs", self.role)):
            rows.addRow(caption(name), field)
        rows.addRow(caption("Format"), self.format)
        rows.addRow(row(self.export, self.second))

    def _toggle(self, view: View) -> None:
        self.bench.show("overlay" if self.bench.view == view else view)

    def _edit(self, change: edits.Edit, work: Work) -> None:
        work.workspace.commit(change(work.workspace.state, self.table.selected_ids))

    def _set_reach(self, work: Work) -> None:
        work.workspace.set_model(work.workspace.state.model, self.reach.value() / 100)

    def _refresh(self) -> None:
        bench, work, obstacle = self.bench, self.bench.work, self.bench.obstacle
        state = work and work.workspace.state
        for view, toggle in self.view_buttons.items():
            toggle.setChecked(bench.view == view)
            allow(toggle, "" if work else obstacle)
        for control in (self.load, self.model, self.role):
            allow(control, obstacle)
        has_pairs = bool(state and state.landmarks)
        for needs_pairs in (self.export, self.second):
            allow(needs_pairs, obstacle or ("" if has_pairs else "Place or import pairs first."))
        self.pairs.setVisible(has_pairs)
        history = work and work.workspace.history
        before, after = (history.before, history.after) if history else (None, None)
        allow(self.undo, obstacle or "There is nothing to undo." * (before is None))
        allow(self.redo, obstacle or "There is nothing to redo." * (after is None))
        is_local = state and "local" in (state.model, state.fitted)
        allow(self.reach, obstacle or ("" if is_local else "Only a local correction has a reach."))
        self.hint.say(_hint(state) if state else "")
        self._allow_edits()
        if work and state:
            work.placer.role = self.role.value
            self.model.show_value(state.model)
            with QSignalBlocker(self.reach):
                self.reach.setValue(round(100 * state.reach))

    def _allow_edits(self) -> None:
        unselected = "" if self.table.selected_ids else "Select pairs in the table first."
        for edit in self.edit_buttons.values():
            allow(edit, self.bench.obstacle or unselected)


def _hint(state: State) -> str:
    if state.hint or not state.fitted:
        return state.hint
    count = len(state.landmarks.having("fit"))
    pairs = f"{count} pair{'s' * (count != 1)}"
    if state.fitted == "local":
        return f"Local correction by {pairs}; the rest stays put."
    replaced = ", in place of the automatic result" * bool(state.outcome and not state.verdict)
    return f"{MODELS[state.fitted]} fit to {pairs}{replaced}."
