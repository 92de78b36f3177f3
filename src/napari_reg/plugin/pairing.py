"""Which layers are the pair. It follows them as they are added, changed and removed."""

from __future__ import annotations

from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_reg.errors import InputError
from napari_reg.geometry import Image
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.canvas.view_layers import is_ours
from napari_reg.plugin.lane import delayed
from napari_reg.plugin.layers import taking
from napari_reg.plugin.layers.masking import MaskChoice, mask_layer, mask_on
from napari_reg.plugin.layers.showing import LayerData, layer_data, named_apart
from napari_reg.plugin.layers.taking import Choice, Taken
from napari_reg.plugin.shelf import Shelf
from napari_reg.workspace import SIDES, Side, Workspace
from napari_reg.workspace.regridding import swap_landmarks
from napari_reg.workspace.state import other

PICTURES = (ImageLayer, Labels)
_EDITS = ("data", "scale", "translate", "rotate", "shear", "affine", "units")


class Pairing(QObject):
    changed = Signal()  # the layers on offer, or those chosen
    masked = Signal()  # the workspace has been given the masks as they are now

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench, self.layers = bench, bench.viewer.layers
        self.chosen: dict[Side, tuple[Layer, Choice]] = {}
        self.masks: dict[Side, MaskChoice] = {}
        self.contrast: Layer | None = None  # a second one of the moving image
        self.shelf = Shelf()
        self._flattened: dict[Layer, Choice] = {}  # and how each was read before
        self._new: list[Layer] = list(self.layers)
        self._taken: dict[tuple[Layer, Choice], Taken] = {}
        self._soon = delayed(self, self._catch_up)
        self._masks_soon = delayed(self, self._follow_masks)
        self._soon.start(0)
        self.layers.events.connect(self._on_event)

    @property
    def is_idle(self) -> bool:
        return not (self._soon.isActive() or self._masks_soon.isActive())

    def close(self) -> None:
        self._soon.stop()
        self.layers.events.disconnect(self._on_event)
        self.shelf = Shelf()

    def on_offer(self, kinds: Any = ImageLayer) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, kinds) and not is_ours(layer)]

    def choose(self, side: Side, layer: Layer | None, choice: Choice | None = None) -> None:
        if layer is None:
            self.chosen.pop(side, None)
        elif layer.ndim == 2 and choice is None and self.layer(other(side)) is layer:
            return self.swap()
        else:
            self._assign(side, layer, choice)
        self._update()

    def adjust(self, side: Side, choice: Choice) -> None:
        """Read a side's layer another way. If it cannot be, the pair stays as it is."""
        layer = self.chosen[side][0]
        try:
            self._take(layer, choice)
        except InputError as error:
            self.bench.complain(error)
            return self.changed.emit()
        self.choose(side, layer, choice)

    def read_as(self, ndim: int) -> None:
        """Read both layers as 2D images or as volumes, where they can be."""
        for side, (layer, choice) in self.chosen.items():
            if choice.ndim != ndim and taking.can_be_volume(layer):
                self._flattened.pop(layer, None)
                self.chosen[side] = layer, self._choice_at(layer, ndim)
        self._update()

    def layer(self, side: Side) -> Layer | None:
        return self.chosen[side][0] if side in self.chosen else None

    def swap(self) -> None:
        before = self.bench.work
        self.chosen = {other(side): chosen for side, chosen in self.chosen.items()}
        self.masks = {other(side): mask for side, mask in self.masks.items()}
        self.contrast = None
        self._update()
        if before:
            self.bench.attempt(lambda work: swap_landmarks(before.workspace, work.workspace))

    def adopt(self, workspace: Workspace) -> None:
        """Show work that was read from a folder. Its masks become layers again."""
        taken, self.masks = {}, {}
        for side, mask in zip(SIDES, workspace.masks):
            image = getattr(workspace.pair, side)
            layer = self.add(layer_data(image))
            self.chosen[side] = layer, self._first_choice(layer)
            taken[side] = self._take(*self.chosen[side])
            if mask is not None:
                self.masks[side] = MaskChoice(self.add(mask_layer(mask, image)), leaves_out=False)
                self.masks[side].layer.visible = False
        self.contrast = next((self.add(layer_data(own)) for own in workspace.contrasts), None)
        self._open(Work(workspace, taken))

    def add(self, data: LayerData) -> Layer:
        """Add a layer that is not to be taken for one side of the pair."""
        layer = self.bench.viewer.add_layer(Layer.create(*named_apart(data, self.layers)))
        self._new.remove(layer)
        return layer

    def image_named(self, name: str) -> Image | None:
        layer = next((layer for layer in self.on_offer(PICTURES) if layer.name == name), None)
        return None if layer is None else taking.take(layer, self._first_choice(layer)).image

    def read_masks(self, work: Work, *, strict: bool = True) -> None:
        """Give the workspace the masks as they are now. If `strict`, one that is amiss raises."""
        masks = {}
        for side, choice in dict(self.masks).items():
            with nullcontext() if strict else suppress(InputError):
                masks[side] = mask_on(work.taken[side], choice)
        work.workspace.masks = masks.get("fixed"), masks.get("moving")

    def set_contrast(self, layer: Layer | None) -> None:
        self.contrast = layer
        self.changed.emit()

    def contrast_images(self) -> tuple[Image, ...]:
        layer = self.contrast
        return () if layer is None else (taking.take(layer, self._first_choice(layer)).image,)

    def set_mask(self, side: Side, mask: MaskChoice | None) -> None:
        self.masks.pop(side, None)
        if mask:
            self.masks[side] = mask
        self._masks_soon.start(0)
        self.changed.emit()

    def _assign(self, side: Side, layer: Layer, choice: Choice | None = None) -> None:
        if layer is not self.layer(side):
            self.masks.pop(side, None)  # it was painted for another image
            self.contrast = None if side == "moving" else self.contrast
            if (partner := self.layer(other(side))) in self._flattened:
                self.chosen[other(side)] = partner, self._flattened.pop(partner)
        self.chosen[side] = layer, choice or self._first_choice(layer)

    def _first_choice(self, layer: Layer) -> Choice:
        return taking.first_choice(layer, self.bench.viewer.dims.point)

    def _choice_at(self, layer: Layer, ndim: int) -> Choice:
        return taking.choice_at(layer, ndim, self.bench.viewer.dims.point)

    def _update(self) -> None:
        try:
            self._open(self._work_on_chosen() if len(self.chosen) == 2 else None)
        except Exception as error:
            self._open(None)
            self.bench.complain(error)

    def _open(self, work: Work | None) -> None:
        old = self.bench.work
        if work:
            self.shelf.keep(work)
        if work is not old:
            self.bench.open(work)
        if old and work:
            self._tell_if_resized(old, work)
        self.changed.emit()

    def _tell_if_resized(self, old: Work, new: Work) -> None:
        for side in SIDES:
            before, now = old.taken[side], new.taken[side]
            if before.layer is now.layer and before.data.shape != now.data.shape:
                message = (
                    f"'{now.layer.name}' has changed size, so the work on it is set aside. "
                    "It comes back if the layer gets its former size again."
                )
                self.bench.warn(message if len(old.workspace.history.states) > 1 else "")

    def _work_on_chosen(self) -> Work:
        self._match_dimensions()
        taken = {side: self._take(*self.chosen[side]) for side in SIDES}
        self.bench.stop_run()
        return self.shelf.work_on(taken)

    def _take(self, layer: Layer, choice: Choice) -> Taken:
        if (layer, choice) not in self._taken:
            self._taken[layer, choice] = taking.take(layer, choice)
        return self._taken[layer, choice]

    def _match_dimensions(self) -> None:
        """Beside a 2D image, a stack is a series of 2D images; a medical scan is not."""
        for side in SIDES:
            (layer, choice), (_, partner) = self.chosen[side], self.chosen[other(side)]
            origin = taking.origin_of(layer)
            if choice.ndim > partner.ndim and not (origin and origin.image.grid.frame == "ras"):
                self._flattened[layer] = choice
                self.chosen[side] = layer, self._choice_at(layer, 2)

    def _catch_up(self) -> None:
        """Fill an empty side with a new layer; a sample takes its own sides."""
        before, offered = dict(self.chosen), self.on_offer()
        new, self._new = [layer for layer in self._new if layer in offered], []
        for layer in sorted(new, key=lambda layer: layer.rgb):
            origin = taking.origin_of(layer)
            empty = [side for side in SIDES[:: -1 if layer.rgb else 1] if side not in self.chosen]
            if side := (origin and origin.side) or next(iter(empty), None):
                self._assign(side, layer)
        if self.chosen != before or not self._taken.keys() >= set(self.chosen.values()):
            self._update()
        self.changed.emit()

    def _follow_masks(self) -> None:
        if work := self.bench.work:
            job = partial(self.read_masks, work, strict=False)
            self.bench.chores.submit(job, lambda _: self.masked.emit(), key="masks")

    def _on_event(self, event: Any) -> None:
        """The layer list passes on every event of its layers, too."""
        kind = event.type
        layer = event.value if kind in ("inserted", "removed") else event.sources[0]
        if not isinstance(layer, Layer) or is_ours(layer):
            return
        if kind in ("paint", *_EDITS) and any(own.layer is layer for own in self.masks.values()):
            self._masks_soon.start(500)
        if kind in _EDITS and isinstance(layer, PICTURES):
            self._forget(layer)
            self._soon.start(200)  # a layer that is being dragged sends many
        elif kind == "inserted":
            self._new.append(layer)
            self._soon.start(0)
        elif kind == "removed":
            self._on_removed(layer)
        elif kind == "name":
            self.changed.emit()
        elif kind == "contrast_limits" and self.bench.work:
            self.bench.work.follow_contrast()
            self.bench.changed.emit()

    def _forget(self, layer: Layer) -> None:
        self._taken = {key: taken for key, taken in self._taken.items() if key[0] is not layer}

    def _on_removed(self, layer: Layer) -> None:
        self._forget(layer)
        self._flattened.pop(layer, None)
        self.masks = {side: mask for side, mask in self.masks.items() if mask.layer is not layer}
        self.contrast = None if layer is self.contrast else self.contrast
        self.shelf.drop(layer)
        kept = {side: chosen for side, chosen in self.chosen.items() if chosen[0] is not layer}
        if kept != self.chosen:
            self.chosen = kept
            self._open(None)
            self.bench.warn(f"'{layer.name}' was removed; choose another image to go on.")
        self.changed.emit()
