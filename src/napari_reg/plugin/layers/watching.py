"""What happens to the user's layers, as a few signals. The dock's own view layers are left out."""

from __future__ import annotations

from typing import Any

from napari.components import LayerList
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from napari_reg.plugin.canvas.view_layers import is_ours

# napari's events, and the signal that each is passed on as.
_SIGNALS = {"name": "renamed", "contrast_limits": "restyled", "paint": "painted"} | dict.fromkeys(
    ("data", "scale", "translate", "rotate", "shear", "affine", "units"), "edited"
)


class LayerWatcher(QObject):
    """Every signal carries the layer."""

    added = Signal(object)
    removed = Signal(object)
    renamed = Signal(object)
    restyled = Signal(object)
    painted = Signal(object)
    edited = Signal(object)  # its data or its placement

    def __init__(self, layers: LayerList) -> None:
        super().__init__()
        self._layers = layers
        layers.events.inserted.connect(self._on_inserted)
        layers.events.removed.connect(self._on_removed)
        for event in self._events(*layers):
            event.connect(self._pass_on)

    def close(self) -> None:
        self._layers.events.inserted.disconnect(self._on_inserted)
        self._layers.events.removed.disconnect(self._on_removed)
        for event in self._events(*self._layers):
            event.disconnect(self._pass_on)

    def _events(self, *layers: Layer) -> list[Any]:
        groups = [layer.events for layer in layers if not is_ours(layer)]
        return [events[name] for events in groups for name in _SIGNALS if name in events]

    def _pass_on(self, event: Any) -> None:
        getattr(self, _SIGNALS[event.type]).emit(event.source)

    def _on_inserted(self, event: Any) -> None:
        if not is_ours(event.value):
            for own in self._events(event.value):
                own.connect(self._pass_on)
            self.added.emit(event.value)

    def _on_removed(self, event: Any) -> None:
        if not is_ours(event.value):
            for own in self._events(event.value):
                own.disconnect(self._pass_on)
            self.removed.emit(event.value)
