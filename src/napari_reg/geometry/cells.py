"""Signed volumes of the cells of a deformed lattice."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from napari_reg.deferred import Tensor


def determinant(columns: Sequence[Tensor]) -> Tensor:
    """Return the determinant at each place of 2 or 3 vector fields, each (ndim, ...)."""

    def minor(row: int, other: int) -> Tensor:
        a, b = columns[-2:]
        return (a[row] * b[other]).addcmul_(a[other], b[row], value=-1)

    if len(columns) == 2:
        return minor(0, 1)
    x, y, z = columns[0]
    return minor(1, 2).mul_(x).addcmul_(minor(2, 0), y).addcmul_(minor(0, 1), z)


def corner_determinants(positions: Tensor, central: bool = False) -> Iterator[Tensor]:
    """Yield, for each corner of a cell, the determinant of its edges in every cell.

    `positions` is (ndim, *shape). Central differences would miss a checkerboard of folds; these do
    not. `central` adds the two tetrahedra that cutting off alternate corners leaves in a cube.
    """
    ndim = len(positions)

    def at(values: Tensor, corner: Sequence[int]) -> Tensor:
        box = (slice(side, side + size - 1) for side, size in zip(corner, positions.shape[1:]))
        return values[(slice(None), *box)]

    edges = [positions.diff(dim=axis + 1) for axis in range(ndim)]
    for corner in itertools.product((0, 1), repeat=ndim):
        yield determinant(
            [at(edges[axis], (*corner[:axis], 0, *corner[axis + 1 :])) for axis in range(ndim)]
        )
    if central and ndim == 3:
        for apex, *others in (
            [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)],
            [(1, 1, 1), (0, 1, 0), (1, 0, 0), (0, 0, 1)],
        ):
            yield determinant([at(positions, other) - at(positions, apex) for other in others])
