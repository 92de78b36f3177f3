"""From the numbers in a file to fields and chains."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry import sampling
from napari_reg.transforms import DisplacementField, Transform


def finite(values: object) -> np.ndarray:
    """Return numbers as an array, within `reading`."""
    array = np.asarray(values)
    array = array if array.dtype.kind in "fiu" else array.astype(float)
    if not np.isfinite(array).all():
        raise ValueError("not a number")
    return array


def as_vectors(values: np.ndarray) -> Tensor:
    """Return values as float32, within `reading`. A copy in another order would take longer."""
    with np.errstate(over="ignore"):
        return torch.from_numpy(finite(np.require(values, np.float32, "W")))


def from_positions(field: DisplacementField) -> DisplacementField:
    """Mend a field whose vectors say where each node lands, not how far it moves."""
    nodes = sampling.lattice(field.grid.affine, field.grid.shape, field.vectors)
    return replace(field, vectors=nodes.neg_().add_(field.vectors))


def in_turn(steps: Iterable[Transform]) -> Transform:
    """Compose transforms that are listed in the order in which a point meets them."""
    return reduce(operator.matmul, reversed(list(steps)))
