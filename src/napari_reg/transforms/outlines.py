"""Taking polygons and paths through a transform, so that their edges bend with it."""

from __future__ import annotations

import numpy as np

from napari_reg.geometry import Grid
from napari_reg.transforms.base import Transform

_PIECES_ACROSS = 200  # an edge as long as the image is first cut into so many
_STRAIGHT = 0.1  # in pixels: how far the middle of an edge may lie from its true course
_SHORT = 4  # in pixels: edges that are not worth testing
_HALVINGS = 8


def carry_outlines(
    transform: Transform, vertices: np.ndarray, ends: np.ndarray, source: Grid, target: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Map paths from the world of `source` to that of `target`, and return them in the same form.

    `vertices` (N, ndim) lists all paths in turn, and `ends` where each stops. A closed one repeats
    its first vertex. All vertices are kept, and more are added where an edge would bend.
    """
    if not np.isfinite(transform.detail) or not len(vertices):
        return transform(vertices), ends
    lengths = np.append(np.linalg.norm(np.diff(vertices, axis=0), axis=1), 0)  # to the next vertex
    lengths[ends - 1] = 0
    short = max(_SHORT * source.spacing.min(), transform.detail / 8)
    longest = max(short, source.extent.max() / _PIECES_ACROSS)
    if lengths.max() > longest:
        pieces = np.ceil(lengths / longest).clip(1, 2 * _PIECES_ACROSS).astype(int)
        edge, stops = np.repeat(np.arange(len(vertices)), pieces), np.cumsum(pieces)
        share = 1 - (stops[edge] - np.arange(len(edge))) / pieces[edge]
        steps = np.diff(vertices, axis=0, append=vertices[-1:])
        vertices, ends = vertices[edge] + share[:, None] * steps[edge], stops[ends - 1]
        lengths = (lengths / pieces)[edge]

    mapped, edges = transform(vertices), np.flatnonzero(lengths > short)
    for _ in range(_HALVINGS):
        if not len(edges):
            break
        middle = (vertices[edges] + vertices[edges + 1]) / 2
        true = transform(middle)
        gap = np.linalg.norm(true - (mapped[edges] + mapped[edges + 1]) / 2, axis=1)
        bends = gap > _STRAIGHT * target.spacing.min()
        edges = edges[bends]
        vertices = np.insert(vertices, edges + 1, middle[bends], axis=0)
        mapped = np.insert(mapped, edges + 1, true[bends], axis=0)
        ends = ends + np.searchsorted(edges, ends)
        halves = ((edges + np.arange(len(edges)))[:, None] + (0, 1)).ravel()
        edges = halves[np.linalg.norm(vertices[halves + 1] - vertices[halves], axis=1) > short]
    return mapped, ends
