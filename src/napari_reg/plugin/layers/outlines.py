"""Annotated objects as a layer."""

from __future__ import annotations

import numpy as np
from napari.layers import Layer

from napari_reg.geometry import matrices
from napari_reg.io.annotations import Annotations, pixels_to_world
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.layers.taking import Taken, placement, placing

_MAX_EDGES = 200_000
_MARK = "napari_reg_outlines"
_SCREEN_PIXELS = 2


def outline_layer(annotations: Annotations, target: Taken, name: str) -> LayerData | None:
    """Return the objects' edges in their colours: as vectors, since many shapes take minutes."""
    lengths = np.diff(annotations.ends, prepend=0)
    count = int(np.searchsorted(annotations.ends, _MAX_EDGES)) + 1
    if not len(lengths := lengths[:count]):
        return None
    place, grid = placement(target.layer, 2), target.image.grid
    to_data = np.linalg.inv(target.to_world @ place) @ pixels_to_world(grid)
    starts, stops = matrices.apply(to_data, annotations.vertices[: lengths.sum()]), lengths.cumsum()
    steps = np.diff(starts, axis=0, append=starts[-1:])
    steps[stops - 1] = 0
    steps[stops[lengths == 1] - 1] = 0, np.sqrt(max(grid.shape)) / 10  # a point is a dash
    colours = np.array([annotations.colour_of(own) for own in annotations.owners[:count]]) / 255
    drawn = steps.any(axis=1)
    settings = placing(place) | {
        "name": name if count >= len(annotations.ends) else f"{name} (first {count:,} outlines)",
        "units": target.layer.units[-2:],
        "edge_color": np.repeat(colours, lengths, axis=0)[drawn],
        "metadata": {_MARK: True},
        "vector_style": "line",
        "opacity": 1.0,
    }
    return np.stack([starts, steps], axis=1)[drawn], settings, "vectors"


def fit_to_zoom(layer: Layer, zoom: float) -> None:
    """Keep outlines visible on a whole slide, and thinner than a nucleus close up."""
    if _MARK in layer.metadata:
        # In steps, as each change builds the mesh afresh.
        width = 2.0 ** np.round(np.log2(_SCREEN_PIXELS / zoom / layer.extent.step.min()))
        if layer.edge_width != width:
            layer.edge_width = width
