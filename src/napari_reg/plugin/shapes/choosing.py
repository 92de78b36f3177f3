"""The choice of the two layers, and of the images that they lie on."""

from __future__ import annotations

from typing import Any

from napari.components import ViewerModel
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_reg.plugin.shapes.layers import MADE, SHAPE_LAYERS, Source, source_of
from napari_reg.plugin.widgets import Combo, caption, column, row
from napari_reg.workspace import SIDES, Side


class Choices(QWidget):
    changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        tips = {"fixed": "stays as it is", "moving": "is aligned to it"}
        self.shapes = {
            side: Combo(f"The Points, Surface or Labels layer that {tips[side]}.", self._list)
            for side in SIDES
        }
        tip = "The image that it was found in. With both chosen, the result aligns the images too."
        self.images = {side: Combo(tip, self._list) for side in SIDES}
        self._captions = {side: caption("on") for side in SIDES}
        for side in SIDES:
            self._captions[side].setMinimumWidth(1)
            for combo in (self.shapes[side], self.images[side]):
                combo.offer([("", None)], None)
        column(
            self,
            *(row(s.title(), self.shapes[s], self._captions[s], self.images[s]) for s in SIDES),
        )
        events = viewer.layers.events
        self._events = events.inserted, events.removed, events.renamed
        for event in self._events:
            event.connect(self._list)
        self._list()

    @property
    def obstacle(self) -> str:
        fixed, moving = (self.shapes[side].value for side in SIDES)
        if fixed is None or moving is None:
            return "Open or choose two Points, Surface or Labels layers."
        return "Choose two different layers." if fixed is moving else ""

    def source(self, side: Side) -> Source:
        return source_of(self.shapes[side].value, self.images[side].value, self.viewer.dims.point)

    def shut_down(self) -> None:
        for event in self._events:
            event.disconnect(self._list)

    def _list(self, _: object = None) -> None:
        shapes, images = (self._layers(kinds) for kinds in (SHAPE_LAYERS, ImageLayer))
        for side in SIDES:
            taken = [combo.value for combo in self.shapes.values()]
            free = (one for _, one in shapes if one not in taken and MADE not in one.metadata)
            layer = self.shapes[side].value
            layer = layer if layer in self.viewer.layers else next(free, None)
            self.shapes[side].offer(shapes if layer else [("", None), *shapes], layer)
            self.images[side].offer([("no image", None), *images], self.images[side].value)
            for widget in (self.images[side], self._captions[side]):
                widget.setVisible(bool(images) and not isinstance(layer, Labels))
        self.changed.emit()

    def _layers(self, kinds: Any) -> list[tuple[str, Layer]]:
        return [(layer.name, layer) for layer in self.viewer.layers if isinstance(layer, kinds)]
