"""Step 5: results, other layers, scripts and the work itself."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.layers import Layer
from qtpy.QtWidgets import QApplication

from napari_reg.plugin.bench import Work
from napari_reg.plugin.keeping import Keeper
from napari_reg.plugin.layers.applying import CARRIED, carried, synthesised
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.layers.taking import Taken
from napari_reg.plugin.saving import Saver
from napari_reg.plugin.sections.handing_on import (
    LIES_ON,
    AnnotationCarrier,
    LayerExport,
    TransformExport,
)
from napari_reg.plugin.widgets import (
    Combo,
    Section,
    allow,
    ask_to_open,
    ask_to_save,
    button,
    column,
    row,
)
from napari_reg.workspace.autosave import state_directory
from napari_reg.workspace.carrying import Carrier
from napari_reg.workspace.exporting import Repeat, request_of
from napari_reg.workspace.project import INDEX
from napari_reg.workspace.state import SIDES, Side, other


class ExportSection(Section):
    def __init__(self, keeper: Keeper) -> None:
        super().__init__("5  Export", "Layers, formats, scripts")
        self.keeper, self.pairing, self.bench = keeper, keeper.pairing, keeper.bench
        self.saver, doing = Saver(keeper), self.bench.doing
        self.save = button(
            "Save result…",
            "Write the aligned image, transforms, landmarks and a report to a new folder.",
            partial(self._ask_for_folder, "aligned", self.saver.save),
        )
        self.stop = button("Stop saving", "Leave the folder as it was.", self.saver.stop)
        self.stop.hide()
        self.saver.streaming.connect(self.stop.setVisible)
        self.saver.streaming.connect(self.save.setHidden)
        self.save_work = button(
            "Save work…",
            "Keep the pair, landmarks and whole history, to go on later.",
            partial(self._ask_for_folder, "work", keeper.save),
        )
        self.open_work = button("Open work…", "Go on with saved work.", self._open_work)
        self._picked: Layer | None = None
        self.layer = Combo("An image, labels, points, shapes or surface layer.", self._pick)
        self.direction = Combo("Which image the layer belongs to now.", lambda _: None)
        self.direction.offer([("moving → fixed", "moving"), ("fixed → moving", "fixed")], "moving")
        self.apply = button("Apply", "Add a copy that lies on the other image.", doing(self._apply))
        self.made = LayerExport(self.pairing)
        self.synthesise = button(
            "Synthesise the fixed modality",
            "Add a layer that shows the moving image as the fixed one's instrument would see it, "
            "such as an SHG-like view of the H&E.",
            doing(self._synthesise),
        )
        self.copy_python = button(
            "Copy as Python",
            "A script that repeats the run.",
            doing(partial(self._copy, Repeat.python)),
        )
        self.copy_command = button(
            "Copy as command",
            "A command that repeats the run.",
            doing(partial(self._copy, Repeat.command)),
        )
        self.annotations = AnnotationCarrier(self.pairing)
        self.qupath = button(
            "QuPath…",
            "Carry the objects of a GeoJSON file to the other image. Or drop the file here.",
            self.annotations.choose,
        )
        self.transform = TransformExport(self.bench)
        column(
            self.more,
            row("Carry", self.layer, self.qupath),
            row("", self.direction, self.apply, self.made.save),
            self.transform,
            row(self.synthesise),
            row(self.copy_python, self.copy_command),
        )
        self.lay_out(self.annotations, row(self.save, self.stop, self.save_work, self.open_work))
        self.pairing.changed.connect(self._list_layers)
        self.bench.settled.connect(self._refresh)
        self._list_layers()

    def _list_layers(self) -> None:
        layers = self.pairing.on_offer(CARRIED)
        chosen = self._picked if self._picked in layers else self.pairing.layer("moving")
        self.layer.offer([(own.name, own) for own in layers] or [("No layers", None)], chosen)
        self._refresh()

    def _pick(self, layer: Layer) -> None:
        self._picked = layer
        for side in SIDES:
            if layer is self.pairing.layer(side) or layer.metadata.get(LIES_ON) == side:
                self.direction.show_value(side)

    def _refresh(self) -> None:
        work, obstacle = self.bench.work, self.bench.obstacle
        state = work and work.workspace.state
        unaligned = obstacle or (
            "" if state and state.is_aligned else "Register, or fit pairs first."
        )
        carrying = self.apply, self.layer, self.direction, self.qupath
        for control in (self.save, self.synthesise, self.transform.save, *carrying):
            allow(control, unaligned)
        unrun = "" if state and request_of(state) else "Let a registration finish first."
        for control in (self.copy_python, self.copy_command):
            allow(control, obstacle or unrun)
        allow(self.save_work, obstacle)
        allow(self.open_work, obstacle if work else "")

    def _ask_for_folder(self, what: str, write: Callable[[Work, Path], None]) -> None:
        if not (work := self.bench.work):
            return
        path = work.workspace.pair.moving.path
        suggestion = path.with_name(f"{path.name.partition('.')[0]}-{what}") if path else Path(what)
        if what == "work" and work.folder:
            suggestion = work.folder / INDEX

        def attempt(folder: Path) -> None:
            self.bench.attempt(lambda work: write(work, folder))

        ask_to_save(self, "Name the folder to save in", str(suggestion), attempt)

    def _open_work(self) -> None:
        kinds = f"Saved work ({INDEX})"
        ask_to_open(self, "Open saved work", kinds, lambda index: self.keeper.open(index.parent))

    def _apply(self, work: Work) -> None:
        side, workspace = self.direction.value, work.workspace
        carrier = Carrier(workspace.pair, workspace.state.transform, side)
        layer = self.layer.value
        job = partial(carried, layer, carrier, work.taken[side], work.taken[other(side)])
        if side == "moving" and layer is not work.taken[side].layer:
            layer.visible = False  # over the overlay, it lies in the wrong place
        self._add_layer(job, other(side), work.taken[other(side)])

    def _synthesise(self, work: Work) -> None:
        pair, transform = work.workspace.pair, work.workspace.state.transform
        self._add_layer(partial(synthesised, pair, transform, work.taken["fixed"]), "fixed")

    def _add_layer(
        self, job: Callable[[], LayerData], lies_on: Side, on_pixels_of: Taken | None = None
    ) -> None:
        def show(data: LayerData) -> None:
            layer = self.annotations.layers.add(data, lies_on)
            self.made.offer(layer, on_pixels_of)
            self.bench.tell(f"Added the layer '{layer.name}'.")

        self.bench.tell("Making the layer…")
        self.bench.chores.submit(job, show)

    def _copy(self, as_text: Callable[[Repeat], str], work: Work) -> None:
        state, pair = work.workspace.state, work.workspace.pair
        request, folder = request_of(state), state_directory() / "runs" / uuid.uuid4().hex[:12]
        assert request

        def copy(text: str) -> None:
            QApplication.clipboard().setText(text)  # type: ignore[union-attr]
            without = " It leaves out your corrections since." * (state.fitted == "local")
            self.bench.tell(f"Copied to the clipboard.{without}")

        self.bench.chores.submit(lambda: as_text(Repeat(pair, request, folder)), copy)
