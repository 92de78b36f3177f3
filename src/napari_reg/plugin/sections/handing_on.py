"""Files for other tools: the transform in their formats, and pixels or objects carried over."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from napari.layers import Layer
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QCheckBox, QFrame, QWidget

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.io.files import check_not_input
from napari_reg.io.images import lossless_suffix
from napari_reg.io.images.nifti import header_beside
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.layers.applying import as_filed
from napari_reg.plugin.layers.outlines import fit_to_zoom, outline_layer
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.layers.taking import Taken, origin_of
from napari_reg.plugin.pairing import PICTURES, Pairing
from napari_reg.plugin.widgets import (
    Combo,
    Text,
    allow,
    ask_to_open,
    ask_to_save,
    button,
    column,
    describe,
    row,
)
from napari_reg.workspace.carrying import Carrier
from napari_reg.workspace.state import SIDES, Side, other

_FORMATS = {
    "ITK, ANTs, Slicer": ("itk", ".h5"),
    "ITK field": ("itk", ".nii.gz"),
    "Plain matrix": ("matrix", ".txt"),
    "NiftyReg matrix": ("niftyreg", ".txt"),
    "FSL matrix": ("fsl", ".mat"),
    "Learn2Reg field": ("learn2reg", ".nii.gz"),
    "BigWarp landmarks": ("bigwarp", ".csv"),
}
_GEOJSON = "GeoJSON (*.geojson *.json);;All files (*)"
LIES_ON = "napari_reg_side"


class TransformExport(QWidget):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.format = Combo("The tool that is to read the transform.", lambda _: None)
        self.format.offer(_FORMATS.items(), None)
        self.inverse = describe(
            QCheckBox("Inverse"), "Write the opposite registration, of fixed onto moving."
        )
        self.save = button("Write…", "Write the transform alone.", bench.doing(self._ask))
        column(self, row("For", self.format, self.inverse, self.save))

    def _ask(self, work: Work) -> None:
        (format, suffix), inverse = self.format.value, self.inverse.isChecked()
        pair, transform = work.workspace.pair, work.workspace.state.transform
        folder = pair.moving.path.parent if pair.moving.path else Path()

        def write(path: Path) -> None:
            if not path.suffix:
                path = _with_unseen_suffix(path, suffix)
            images = pair.fixed, pair.moving
            job = partial(io.write_transform, transform, path, *images, format, inverse=inverse)
            self.bench.tell("Writing…")
            self.bench.chores.submit(job, lambda _: self.bench.tell(f"Wrote {path}"))

        name = f"{'inverse' if inverse else 'transform'}{suffix}"
        ask_to_save(self, "Write the transform", str(folder / name), write)


class LayerExport:
    """Saves the layer that was carried last. napari's own writers would drop its geometry."""

    def __init__(self, pairing: Pairing) -> None:
        self.bench = pairing.bench
        self._made: tuple[Layer, Taken] | None = None
        tip = "Write the layer that Apply made, with the geometry of the image that it lies on."
        self.save = button("Save…", tip, self.bench.doing(self._ask))
        pairing.changed.connect(self._refresh)
        self._refresh()

    def offer(self, layer: Layer, target: Taken | None) -> None:
        self._made = (layer, target) if target and isinstance(layer, PICTURES) else None
        self._refresh()

    def _refresh(self) -> None:
        if self._made and not (self.bench.work and self._made[0] in self.bench.viewer.layers):
            self._made = None
        allow(self.save, "" if self._made else "Press Apply on an image or labels first.")

    def _ask(self, work: Work) -> None:
        assert self._made
        layer, target = self._made
        image = as_filed(layer, target)
        suffix, layers = lossless_suffix(target.image, image), self.bench.viewer.layers
        inputs = [Path(own.source.path) for own in layers if own.source.path]
        inputs += [own.image.path for own in map(origin_of, layers) if own and own.image.path]

        def write(path: Path) -> Path:
            path = path if path.suffix else _with_unseen_suffix(path, suffix)
            check_not_input(header_beside(path), *inputs)
            return io.write_image(image, path)

        def start(path: Path) -> None:
            self.bench.tell("Writing…")
            self.bench.chores.submit(
                partial(write, path), lambda to: self.bench.tell(f"Wrote {to}")
            )

        folder = target.image.path.parent if target.image.path else Path()
        name = re.sub(r"[^\w.]+", "-", layer.name) + suffix
        ask_to_save(self.save, f"Save '{layer.name}'", str(folder / name), start)


class CarriedLayers(QObject):
    """Shows what was carried on the image that it now lies on.

    The overlay has the fixed image's place, so over it a layer on the moving one would look wrong.
    """

    def __init__(self, pairing: Pairing, parent: QObject) -> None:
        super().__init__(parent)
        self.pairing, self.bench = pairing, pairing.bench
        self._shows_originals = False
        self.bench.restyled.connect(self._follow_view)
        self.bench.viewer.scene.camera.events.zoom.connect(self._follow_zoom)

    def add(self, data: LayerData, side: Side) -> Layer:
        layer = self.pairing.add(data)
        self._follow_zoom()
        layer.metadata[LIES_ON] = side
        if side == "moving":
            self.bench.show("layers")
        return layer

    def _follow_view(self) -> None:
        if self._shows_originals != (self.bench.view == "layers"):
            self._shows_originals = not self._shows_originals
            for layer in self.bench.viewer.layers:
                if layer.metadata.get(LIES_ON) == "moving":
                    layer.visible = self._shows_originals

    def _follow_zoom(self) -> None:
        for layer in self.bench.viewer.layers:
            fit_to_zoom(layer, self.bench.viewer.scene.camera.zoom)


class AnnotationCarrier(QFrame):
    """Shows only while it asks on which image a file's objects were drawn."""

    def __init__(self, pairing: Pairing) -> None:
        super().__init__()
        self.bench = pairing.bench
        self.layers = CarriedLayers(pairing, self)
        self._files: list[Path] = []
        self.question = Text()
        self.sides = {
            side: button(
                side.capitalize(),
                f"Carry them from the {side} image to the {other(side)} one.",
                self.bench.doing(partial(self._answer, side)),
            )
            for side in SIDES
        }
        cancel = button("Cancel", "Carry nothing.", partial(self.take, []))
        layout = column(self, self.question, row(*self.sides.values(), cancel))
        layout.setContentsMargins(4, 4, 4, 4)
        self.setObjectName("offer")
        self.bench.opened.connect(partial(self.take, []))
        self.hide()

    def choose(self) -> None:
        ask_to_open(self, "Carry QuPath objects", _GEOJSON, lambda path: self.take([path]))

    def take(self, paths: Sequence[Path]) -> None:
        self._files = list(paths)
        self.setVisible(bool(paths))
        self.question.say(f"On which image was '{paths[0].name}' drawn?" if paths else "")

    def _answer(self, side: Side, work: Work) -> None:
        state, path = work.workspace.state, self._files[0]
        if self.bench.obstacle or not state.is_aligned:
            raise InputError(self.bench.obstacle or "Register, or load a transform first.")
        carrier = Carrier(work.workspace.pair, state.transform, side)

        def carry(out: Path) -> tuple[str, LayerData | None]:
            out = out if out.suffix else _with_unseen_suffix(out, ".geojson")
            carried = carrier.annotations(io.read_annotations(path))
            io.write_annotations(carried, out)
            layer = outline_layer(carried, work.taken[other(side)], out.stem)
            return f"Wrote {out.name}: {carried.summary}.", layer

        def show(done: tuple[str, LayerData | None]) -> None:
            if done[1]:
                self.layers.add(done[1], other(side))
            self.bench.tell(done[0])

        def start(out: Path) -> None:
            self.take(self._files[1:])
            self.bench.tell("Carrying the objects…")
            self.bench.chores.submit(partial(carry, out), show)

        suggestion = path.with_name(f"{path.stem}-on-{other(side)}.geojson")
        ask_to_save(self, "Save the carried objects", str(suggestion), start, _GEOJSON)


def _with_unseen_suffix(path: Path, suffix: str) -> Path:
    """The dialog has not asked about replacing a file of this longer name."""
    path = path.with_name(path.name + suffix)
    if path.exists():
        raise InputError(f"'{path}' exists already; give its whole name to replace it.")
    return path
