"""The layers that we put in the viewer, and take out again."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
from napari.components import LayerList
from napari.layers import Image, Labels, Layer, Points, Vectors
from napari.utils import Colormap
from napari.utils.color import ColorValue

from napari_reg.plugin.canvas.camera import Window
from napari_reg.workspace.views.maps import Map
from napari_reg.workspace.views.marks import COLOURS, MATCH_COLOURS, Marks

OVERLAY, LANDMARKS = "Overlay", "Landmarks"
_MARK = "napari_reg_view"


def is_ours(layer: Layer) -> bool:
    return _MARK in layer.metadata


class _OverFixed:
    """Makes a view layer count, in napari's sliders, as the image that it shows.

    napari would measure a 2D layer along its last two axes, even when others are on screen.
    """

    def __init__(self, data: Any, fixed: Layer, **settings: Any) -> None:
        self._fixed = fixed
        super().__init__(data, **settings)  # type: ignore[call-arg]

    @cached_property
    def extent(self) -> Any:
        own, whole = super().extent, self._fixed.extent  # type: ignore[misc]
        return own._replace(world=whole.world[:, -2:], step=whole.step[-2:])


@cache
def _over_fixed(kind: type) -> type[Layer]:
    return type(kind.__name__, (_OverFixed, kind), {})  # napari tells kinds by their class's name


class ViewLayers:
    """Data is changed in place where it can be, as new data has napari measure every layer."""

    def __init__(self, layers: LayerList, keys: dict[str, Callable[[], None]]) -> None:
        self._list, self._keys = layers, keys
        self.by_name: dict[str, Layer] = {}
        self._covered: dict[Layer, bool] = {}  # and whether each was visible
        self._pair: tuple[Layer, ...] = ()
        self._former: dict[Layer, bool] = {}  # as `_covered`, for the pairs before this one

    def cover(self, fixed: Layer, moving: Layer) -> None:
        """Hide the pair. Earlier pairs stay hidden too, or they would stick out round it."""
        if list(self._covered) != list(dict.fromkeys((fixed, moving))) or not self.by_name:
            self.withdraw()
            former = self._former | {layer: layer.visible for layer in self._pair}
            self._pair = fixed, moving
            self._covered = {layer: former.get(layer, layer.visible) for layer in self._pair}
            self._former = {
                layer: was_visible
                for layer, was_visible in former.items()
                if layer in self._list and layer not in self._pair
            }
            for layer in (*self._former, *self._pair):
                layer.visible = False

    def close(self) -> None:
        self._covered |= self._former
        self.withdraw()

    def withdraw(self) -> None:
        self.keep_only()
        for layer, was_visible in self._covered.items():
            layer.visible = was_visible
        self._covered = {}

    def keep_only(self, *names: str) -> None:
        for name in set(self.by_name) - set(names):
            if (layer := self.by_name.pop(name)) in self._list:
                self._list.remove(layer)

    def put_overlay(self, pixels: np.ndarray, window: Window, *, thumbnail: bool) -> None:
        self._put_image(OVERLAY, pixels, window, window.step, thumbnail, rgb=True)

    def put_map(self, name: str, shown: Map, window: Window) -> None:
        legend, step = shown.legend, window.step * shown.plane.spacing / window.plane.spacing
        limits = (
            min(legend.values[0], -0.01 * legend.values[-1] * legend.marks_folds),
            legend.values[-1],
        )
        values = np.where(shown.measured, shown.values, np.nan)
        layer = self._put_image(
            name, values, window, step, False, opacity=0.7, contrast_limits=limits
        )
        if layer.metadata[_MARK] != legend:
            layer.metadata[_MARK] = legend
            colours = legend.paint(np.linspace(*limits, 256)) / 255
            layer.colormap = Colormap(colours, name=f"{name} {legend.high}")
            layer.contrast_limits = limits

    def put_segments(self, name: str, segments: np.ndarray, window: Window) -> None:
        start, end = window.to_layer(segments).swapaxes(0, 1)
        vectors = np.stack([start, end - start], axis=1)
        if name in self.by_name:
            self.by_name[name].data = vectors
        else:
            self._add(name, Vectors, vectors, edge_color="#00e5ff", vector_style="line", opacity=1)
        _update(self.by_name[name], edge_width=1.5 * window.screen_pixel)

    def put_matches(
        self, name: str, world: np.ndarray, inliers: np.ndarray, window: Window
    ) -> None:
        """Inliers are discs and outliers crosses, so that colour is not all that parts them."""
        points = window.to_layer(world)
        layer = self.by_name.get(name)
        if layer is None:
            layer = self._add(name, Points, points[:0], border_color="white", border_width=0.12)
        if not np.array_equal(layer.data, points):
            layer.data, layer.editable = points, False
            if len(points):
                layer.features = {"inlier": inliers}
                layer.symbol = np.where(inliers, "disc", "x")
                layer.face_color = [MATCH_COLOURS[inlier] for inlier in inliers]
        if len(points):
            _update(layer, size=np.full(len(points), 9 * window.screen_pixel))

    def put_marks(
        self, marks: Marks, window: Window, thickness: float, selected: str | None
    ) -> None:
        """A ring is a fixed point, and a cross is where its partner has been brought."""
        world, roles = np.vstack(list(marks.points.values())), marks.landmarks.roles
        points = window.to_layer(np.where(np.isnan(world), window.plane.origin, world))
        if LANDMARKS not in self.by_name:
            self._add(LANDMARKS, Points, points, face_color="transparent", border_width=0.18)
        layer = self.by_name[LANDMARKS]
        if layer.metadata[_MARK] != len(roles):
            layer.metadata[_MARK], layer.data = len(roles), points
            layer.symbol, layer.editable = np.repeat(["disc", "cross"], len(roles)), False
        # Points off the slice are made clear, as napari ignores `shown` in a 2D layer.
        colours = np.array([ColorValue(COLOURS[role]) for role in roles] * 2)
        colours[:, 3] = window.plane.depth(world) <= thickness
        sizes = np.array([26 if name == selected else 13 for name in marks.landmarks.ids] * 2)
        _update(layer, border_color=colours, size=sizes * window.screen_pixel)
        if not np.allclose(layer.data, points):
            layer.data[...] = points
            layer.refresh(extent=False, thumbnail=False)

    def hide_marks(self) -> None:
        if layer := self.by_name.get(LANDMARKS):
            _update(layer, border_color=layer.border_color * (1, 1, 1, 0))

    def _put_image(
        self,
        name: str,
        data: np.ndarray,
        window: Window,
        step: np.ndarray,
        thumbnail: bool,
        **settings: Any,
    ) -> Layer:
        place = {"scale": step, "translate": window.start}
        if window.is_transposed:
            data, place = data.swapaxes(0, 1), {key: own[::-1] for key, own in place.items()}
        if not (layer := self.by_name.get(name)):
            return self._add(name, Image, data, **place, **settings)
        if layer.data.shape == data.shape:
            layer.data[...] = data
            layer.refresh(extent=False, thumbnail=thumbnail)
        else:
            layer.data = data
        _update(layer, **place)
        return layer

    def _add(self, name: str, kind: type, data: Any, **settings: Any) -> Layer:
        """Add a layer just above the pair, so that masks and annotations stay on top."""
        fixed = next(iter(self._covered))
        settings |= {"name": name, "units": fixed.units[-2:], "metadata": {_MARK: None}}
        layer = _over_fixed(kind)(data, fixed=fixed, **settings)
        active = self._list.selection.active
        for key, action in self._keys.items():
            layer.bind_key(key, lambda _, action=action: action(), overwrite=True)
        ours = [own for key, own in self.by_name.items() if key != LANDMARKS]
        below = [own for own in (*self._covered, *ours) if own in self._list]
        self.by_name[name] = layer
        self._list.insert(1 + max(map(self._list.index, below), default=-1), layer)
        is_painting = isinstance(active, Labels) and active.mode == "paint"
        self._list.selection.active = active if is_painting else self.by_name[OVERLAY]
        return layer


def _update(layer: Layer, **settings: Any) -> None:
    for name, value in settings.items():
        if not np.array_equal(getattr(layer, name), value):
            setattr(layer, name, value)
