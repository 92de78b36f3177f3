"""Step 1: the two images, and how to read each."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Shapes
from qtpy.QtWidgets import QLineEdit, QSpinBox, QWidget

from napari_reg import io
from napari_reg.geometry import units
from napari_reg.io.images.ome_zarr import HEADERS as ZARR_HEADERS
from napari_reg.plugin.bench import Work
from napari_reg.plugin.layers import taking
from napari_reg.plugin.layers.masking import MaskChoice, blank_mask
from napari_reg.plugin.layers.showing import LayerData, layer_data
from napari_reg.plugin.pairing import PICTURES, Pairing
from napari_reg.plugin.reader import sample_layers
from napari_reg.plugin.widgets import (
    Combo,
    Section,
    Text,
    allow,
    ask_to_open,
    button,
    caption,
    column,
    describe,
    form,
    row,
)
from napari_reg.workspace import SIDES, Side

_PURPOSE = {
    "fixed": "The image that stays as it is, such as the SHG or the ultrasound.",
    "moving": "The image that is moved onto the fixed one, such as the H&E or the MRI.",
}


class PairSection(Section):
    def __init__(self, pairing: Pairing) -> None:
        super().__init__("1  Pair", "Pixel size, masks")
        self.pairing = pairing
        self.combos = {s: Combo(_PURPOSE[s], partial(pairing.choose, s)) for s in SIDES}
        self.open_buttons = {
            side: button("Open…", f"Open a file as the {side} image.", partial(self._open, side))
            for side in SIDES
        }
        self.swap = button("Swap fixed and moving", "Landmarks come along.", pairing.swap)
        self.details: dict[Side, SideDetails] = {}
        self.note = Text(name="hint")
        self.samples = QWidget()
        self.sample_buttons = {
            key: button(title, "Open a simulated pair.", partial(self._open_sample, key))
            for key, title in (("shg-bf", "SHG and H&&E"), ("mri-us", "Ultrasound and MRI"))
        }
        column(self.samples, row("Sample", *self.sample_buttons.values()))
        self._details = column(self.more, self.swap)
        rows = [row(s.capitalize(), self.combos[s], self.open_buttons[s]) for s in SIDES]
        self.lay_out(*rows, self.samples, self.note)
        pairing.changed.connect(self._refresh)
        pairing.bench.settled.connect(self._allow)
        self.fold.toggled.connect(self._refresh)
        self._refresh()

    def _open(self, side: Side) -> None:
        patterns = " ".join(["*" + suffix for suffix in io.IMAGE_SUFFIXES] + list(ZARR_HEADERS))
        kinds = f"Images ({patterns});;All files (*)"
        ask_to_open(self, f"Open the {side} image", kinds, partial(self._open_file, side))

    def _open_file(self, side: Side, path: Path) -> None:
        self._read(f"Opening {path.name}…", lambda: {side: layer_data(io.read_image(path))})

    def _open_sample(self, key: str) -> None:
        self._read("Making the sample…", lambda: dict(zip(SIDES, sample_layers(key))))

    def _read(self, message: str, job: Callable[[], dict[Side, LayerData]]) -> None:
        pairing, bench = self.pairing, self.pairing.bench

        def show(layers: dict[Side, LayerData]) -> None:
            bench.tell("")
            for side, data in layers.items():
                pairing.choose(side, pairing.add(data))

        bench.tell(message)
        bench.chores.submit(job, show)

    def _refresh(self) -> None:
        pairing, work = self.pairing, self.pairing.bench.work
        choices = [
            ("Choose a layer", None),
            *((own.name, own) for own in pairing.on_offer(PICTURES)),
        ]
        for side, combo in self.combos.items():
            combo.offer(choices, pairing.layer(side))
        self.samples.setVisible(not pairing.chosen)
        unknown = [s for s in SIDES if work and work.taken[s].image.grid.unit == "px"]
        notes = [
            f"{side.capitalize()} is masked by '{mask.layer.name}'."
            for side, mask in pairing.masks.items()
        ]
        if pairing.contrast is not None:
            notes.append(f"'{pairing.contrast.name}' is a second contrast of moving.")
        for side, taken in work.taken.items() if work else ():
            if taken.choice.ndim == 2 and taking.can_be_volume(taken.layer):
                notes.append(f"{side.capitalize()} is image {taken.choice.index[-1]} of a stack.")
            if taken.has_assumed_unit:
                notes.append(f"The scale of {side} is taken to be in µm.")
        if unknown:
            sides = " and ".join(unknown)
            notes.append(f"No pixel size for {sides}: type it in, or the scale is searched for.")
        self.note.say(" ".join(notes))
        for details in self.details.values():
            details.hide()
            details.deleteLater()
        shown = [side for side in SIDES if side in pairing.chosen and self.fold.isChecked()]
        self.details = {side: SideDetails(pairing, side) for side in shown}
        for index, details in enumerate(self.details.values()):
            self._details.insertWidget(index, details)
        self._allow()

    def _allow(self) -> None:
        bench = self.pairing.bench
        for control in (*self.combos.values(), *self.open_buttons.values(), *self.details.values()):
            allow(control, bench.obstacle if bench.work else "")
        allow(self.swap, bench.obstacle)


class SideDetails(QWidget):
    """The pixel size, channel, time point and mask of one side."""

    def __init__(self, pairing: Pairing, side: Side) -> None:
        super().__init__()
        self.pairing, self.side = pairing, side
        self.layer, self.choice = pairing.chosen[side]
        self.rows = form(self)
        self.rows.addRow(Text(f"{side.capitalize()} image", "subheading"))
        self._add_pixel_size()
        self._add_axes()
        self._add_mask()
        if side == "moving":
            self._add_contrast()

    def _add_mask(self) -> None:
        pairing, side = self.pairing, self.side
        masks: list[tuple[str, MaskChoice | None]] = [("None", None)]
        for layer in pairing.on_offer((Labels, Shapes)):
            if layer.ndim >= self.choice.ndim:
                masks += [(f"Only inside {layer.name}", MaskChoice(layer, leaves_out=False))]
                masks += [(f"Leave out {layer.name}", MaskChoice(layer, leaves_out=True))]
        tip = "A Labels or Shapes layer that lies over this image."
        self.mask_combo = Combo(tip, partial(pairing.set_mask, side))
        self.mask_combo.offer(masks, pairing.masks.get(side))
        tip = "Add a mask on this image's own pixels, and paint what to leave out."
        self.paint = button("Paint", tip, pairing.bench.doing(self._paint_mask))
        allow(self.paint, "" if pairing.bench.work else pairing.bench.obstacle)
        self.rows.addRow(caption("Mask"), row(self.mask_combo, self.paint))

    def _paint_mask(self, work: Work) -> None:
        """Add a mask to leave out of this image, and hand the user the brush over it."""
        pairing, layers = self.pairing, self.pairing.layers
        if self.side == "moving":  # the overlay lies on the fixed image
            layers.move(layers.index(self.layer), len(layers))
        pairing.bench.show("layers" if self.side == "moving" else "overlay")
        mask = pairing.add(blank_mask(work.taken[self.side]))
        mask.mode, mask.brush_size = "paint", max(3, max(mask.data.shape) // 25)
        mask.n_edit_dimensions = mask.ndim
        pairing.set_mask(self.side, MaskChoice(mask, leaves_out=True))
        pairing.bench.tell(f"Paint what to leave out of '{self.layer.name}', then register.")

    def _add_contrast(self) -> None:
        pairing = self.pairing
        chosen = [pairing.layer(side) for side in SIDES]
        others = [(own.name, own) for own in pairing.on_offer() if own not in chosen]
        if others:
            tip = "Another image that already lies on the moving one, such as T2 beside T1."
            self.contrast_combo = Combo(tip, pairing.set_contrast)
            self.contrast_combo.offer([("None", None), *others], pairing.contrast)
            self.rows.addRow(caption("Also use"), self.contrast_combo)

    def _add_pixel_size(self) -> None:
        work = self.pairing.bench.work
        grid = work and work.taken[self.side].image.grid
        tip = "One size, or one for each of x, y and z. Empty returns to the layer's own."
        self.size_field = describe(QLineEdit(placeholderText="unknown"), tip)  # type: ignore[call-overload]
        if grid and grid.unit != "px":
            sizes = [f"{size:.5g}" for size in taking.pixel_size(grid)]
            self.size_field.setText(" × ".join(sizes[:1] if len(set(sizes)) == 1 else sizes))
        self.size_field.editingFinished.connect(self._set_pixel_size)
        unit = units.symbol(taking.typed_unit(grid)) if grid else "µm"
        self.rows.addRow(caption(f"Pixel size ({unit})"), self.size_field)

    def _add_axes(self) -> None:
        layer, choice, origin = self.layer, self.choice, taking.origin_of(self.layer)
        if origin and origin.image.ndim != choice.ndim:
            origin = None  # one slice of it is read as any other layer's
        if taking.can_be_volume(layer):
            self.kinds = Combo("Whether the last three axes are all space.", self.pairing.read_as)
            self.kinds.offer([("A volume", 3), ("One 2D image of a series", 2)], choice.ndim)
            self.rows.addRow(caption("Read as"), self.kinds)
        self.axis_fields: list[QSpinBox] = []
        for axis, index in enumerate(choice.index):
            size, name = taking.levels_of(layer)[0].shape[axis], layer.axis_labels[axis]
            field = self._number(-1 if origin else 0, size - 1, -1 if index is None else index)
            field.setSpecialValueText("all" if origin else "")
            if origin and index is not None and origin.image.channel_names:
                field.setSuffix(f"  {origin.image.channel_names[index]}")
            field.valueChanged.connect(self._set_index)
            self.axis_fields.append(field)
            self.rows.addRow(
                caption(name.capitalize() if name.isalpha() else f"Axis {axis}"), field
            )
        if origin and origin.is_series:
            self.time_field = self._number(0, 99_999, choice.time)
            self.time_field.valueChanged.connect(lambda time: self._change(time=time))
            self.rows.addRow(caption("Time point"), self.time_field)

    def _number(self, least: int, most: int, value: int) -> QSpinBox:
        field = describe(QSpinBox(), "Counted from 0.")
        field.setRange(least, most)
        field.setValue(value)
        field.setKeyboardTracking(False)
        return field

    def _set_pixel_size(self) -> None:
        if not self.size_field.isModified():
            return
        self.size_field.setModified(False)
        sizes = typed_sizes(self.size_field.text(), self.choice.ndim)
        if sizes is None:
            self.pairing.bench.warn(
                "That is no pixel size; type one such as 0.5, or 0.5 × 0.5 × 2."
            )
        else:
            self._change(pixel_size=sizes or None)

    def _set_index(self) -> None:
        values = [field.value() for field in self.axis_fields]
        self._change(index=tuple(None if value < 0 else value for value in values))

    def _change(self, **changes: Any) -> None:
        self.pairing.adjust(self.side, replace(self.choice, **changes))


def typed_sizes(text: str, ndim: int) -> tuple[float, ...] | None:
    """Return one size per axis, none for empty text, and None for anything else.

    A comma before a digit is a decimal mark.
    """
    words = [word for word in re.split(r",\s|[\s;x×*]", text.strip().lower()) if word]
    try:
        sizes = [float(word.replace(",", ".")) for word in words]
    except ValueError:
        return None
    sizes *= ndim if len(sizes) == 1 else 1
    is_valid = len(sizes) in (0, ndim) and all(0 < size < np.inf for size in sizes)
    return tuple(sizes) if is_valid else None
