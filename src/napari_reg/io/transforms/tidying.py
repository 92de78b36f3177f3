"""Making another tool's transform behave beyond its image, and in 2D."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_reg.deferred import torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, sampling
from napari_reg.io.spaces import padded
from napari_reg.io.transforms.building import in_turn
from napari_reg.transforms import Affine, DisplacementField, Transform
from napari_reg.transforms.approximation import nearest_affine


def tidied(transform: Transform, fixed: Grid | None) -> Transform:
    """Let fields go on smoothly beyond the fixed image, which inverses and outlines need.

    A field that ends within the image keeps its edge, so that the picture is the tool's own.
    """
    if isinstance(transform, Affine):
        return transform
    reached = None
    if fixed:
        probes = fixed.sublattice([5] * fixed.ndim, 0, np.subtract(fixed.shape, 1) / 4 + 1e-9)
        reached = padded(probes.points().reshape(-1, fixed.ndim), transform.ndim)
    steps = []
    for part in reversed(transform.parts):
        if isinstance(part, DisplacementField) and (
            reached is None or not part.is_bounded or part.covers(reached).all()
        ):
            part = _unfolded(replace(part, is_bounded=False))
        steps.append(part)
        reached = None if reached is None else part(torch.from_numpy(reached).float()).numpy()
    return in_turn(steps)


def _unfolded(field: DisplacementField) -> Transform:
    """Take out any marked turn or scaling, which a field would not carry on beyond its edge.

    A field that holds nothing else becomes the affine that it is, and is judged as one.
    """
    grid, ndim = field.grid, field.ndim
    step = np.maximum(np.array(grid.shape) // 8, 1)
    few = field.vectors[(slice(None), *(slice(None, None, each) for each in step))]
    coarse = DisplacementField(grid.sublattice(few.shape[1:], 0, step), few)
    affine = nearest_affine(coarse, coarse.grid)
    nodes, nothing = coarse.grid.points(), 1e-4 * field.detail
    may_be_affine = np.abs(coarse(nodes) - affine(nodes)).max() < nothing
    if np.abs(affine.matrix[:-1, :-1] - np.eye(ndim)).max() < 0.1 and not may_be_affine:
        return field
    back = np.linalg.inv(affine.matrix)
    turned = field.vectors.new_tensor(back[:-1, :-1]) @ field.vectors.flatten(1)
    rest = sampling.add_lattice(
        turned.view(field.vectors.shape), (back - np.eye(ndim + 1)) @ grid.affine
    )
    if may_be_affine and rest.abs().max() < nothing:
        return affine
    return affine @ replace(field, vectors=rest)


def flattened(transform: Transform, fixed: Grid) -> Transform:
    """Return what a 3D transform does within the plane z = 0."""
    if np.ptp(transform(padded(fixed.padded(-0.5).corners, 3))[:, 2]) > fixed.spacing.max():
        raise InputError(
            "The transform is 3D and tilts the plane of the 2D images; "
            "choose one made for this pair."
        )
    if isinstance(transform, Affine):
        return Affine(transform.matrix[np.ix_([0, 1, 3], [0, 1, 3])])
    grid = fixed.coarsened(fixed.spacing_for(2**22))
    points = grid.points().reshape(-1, 2)
    shifts = transform(padded(points, 3))[:, :2] - points
    return _unfolded(DisplacementField(grid, torch.tensor(shifts.T.reshape(2, *grid.shape))))
