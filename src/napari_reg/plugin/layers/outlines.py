"""Annotated objects as a layer."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.io.annotations import Annotations, pixels_to_world
from napari_reg.plugin.layers.showing import LayerData
from napari_reg.plugin.layers.taking import Taken, placement, placing

_MAX_EDGES = 200_000


def outline_layer(annotations: Annotations, target: Taken, name: str) -> LayerData | None:
    """Return the objects' edges in their colours: as vectors, since many shapes take minutes."""
    lengths = np.diff(annotations.ends, prepend=0)
    count = int(np.searchsorted(annotations.ends, _MAX_EDGES)) + 1
    if not len(lengths := lengths[:count]):
        return None
    place, grid = placement(target.layer, 2), target.image.grid
    to_data = np.linalg.inv(target.to_world @ place) @ pixels_to_world(grid)
    starts, stops = matrices.apply(to_data, annotations.vertices[: lengths.sum()]), lengths.cumsum()
    steps, width = np.diff(starts, axis=0, append=starts[-1:]), float(np.sqrt(max(grid.shape)) / 10)
    steps[stops - 1] = 0
    steps[stops[lengths == 1] - 1] = 0, width  # a point is a dot
    colours = np.array([annotations.colour_of(own) for own in annotations.owners[:count]]) / 255
    drawn = steps.any(axis=1)
    settings = placing(place) | {
        "name": name if count >= len(annotations.ends) else f"{name} (first {count:,} outlines)",
        "units": target.layer.units[-2:],
        "edge_color": np.repeat(colours, lengths, axis=0)[drawn],
        "edge_width": width,
        "vector_style": "line",
        "opacity": 1.0,
    }
    return np.stack([starts, steps], axis=1)[drawn], settings, "vectors"
