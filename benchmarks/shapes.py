"""Point clouds and surfaces: python benchmarks/shapes.py [cats brains costs] [--all]

cats    TOSCA cat0 and cat6, whose vertices match by number and are shuffled here; one draw of the
        points, or three with --all. The error is the mean distance of the mapped fixed points from
        their true places. pycpd runs with its defaults, whose effect depends on the scale: so once
        at a diagonal of 1 and once at an RMS radius of 1. It always gets 2,000 points a side in the
        given pose, as it cannot hold a whole mesh and does not search for a pose.
brains  The label maps of brain-3d; the first pair, or all three with --all. HD95 is Learn2Reg's,
        on the warped label map, averaged over the labels. The affine ICP is symmetric and matches
        only points of one label. Folded is the share of the voxels whose Jacobian is not positive,
        and NDV the stricter non-diffeomorphic volume, over every voxel's tetrahedra.
costs   The same shape in two poses, against different shapes, as 2,000 bare points.

Times are CPU seconds, without imports and reading.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from cases import DATA, read_cases
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from tables import row, table

import napari_reg as nr
from napari_reg.geometry.cells import determinant
from napari_reg.io.meshes import read_shape
from napari_reg.pointsets.labels import shape_of_labels
from napari_reg.pointsets.shape import Shape
from napari_reg.quality import label_distances, non_diffeomorphic_volume
from napari_reg.samples.creature import Creature
from napari_reg.shapes import register_points

SAMPLES = 2000
SEEDS = range(10, 13 if "--all" in sys.argv else 11)


def cats() -> Iterator[list[Any]]:
    yield ["Pair", "Given as", "Error", "s", "Status", "pycpd, diagonal", "s", "pycpd, radius", "s"]
    for seed in SEEDS:
        for names in ("cat0", "cat6"), ("cat6", "cat0"):
            random = np.random.default_rng(seed)
            fixed, moving = map(cat, names)
            own, other = (random.permutation(len(fixed.points)) for _ in names)
            some = fixed.points[own[:SAMPLES]], moving.points[other[:SAMPLES]]
            peers, spread = [], np.sqrt(some[1].var(axis=0).sum())
            for size in np.linalg.norm(np.ptp(some[0], axis=0)), spread:
                moved, seconds = timed(coherent_point_drift, *some, size)
                peers += [mean_distance(moved, moving.points[own[:SAMPLES]]), seconds]
            for motion, turned in (nr.Affine.identity(3), ""), (rigid_motion(random), ", turned"):
                shuffled = Shape(motion(moving.points[other]), np.argsort(other)[moving.faces])
                for kind, rows, pair in (
                    ("meshes", slice(None), (fixed, shuffled)),
                    ("points", own[:SAMPLES], (some[0], motion(some[1]))),
                ):
                    result, seconds = timed(register_points, *pair)
                    truth = motion(moving.points[rows])
                    error = mean_distance(result.transform(fixed.points[rows]), truth)
                    yield [" to ".join(names), kind + turned, error, seconds, result.status, *peers]


def brains() -> Iterator[list[Any]]:
    yield ["Pair", "HD95 (mm)", "Affine ICP", "Ratio", "Folded (%)", "NDV (%)", "s", "Status"]
    for _, case in zip(SEEDS, read_cases("brain-3d")):
        fixed, moving = case.labels
        result, seconds = timed(register_points, fixed, moving)
        ours, peer = (
            mean_hd95(fixed, nr.resample(moving, transform, onto=fixed.grid))
            for transform in (result.transform, affine_icp(fixed, moving))
        )
        folds = regularity_of(result.transform, fixed.grid)
        errors = ours, peer, ours / peer
        yield [f"{fixed.name}, {moving.name}", *errors, *folds, seconds, result.status]


def costs() -> Iterator[list[Any]]:
    yield ["Fixed", "Moving", "Same shape", "Cost", "Strain", "Status"]
    random = np.random.default_rng(0)
    shapes = {name: random.permutation(cat(name).points)[:SAMPLES] for name in ("cat0", "cat6")}
    for name, species, pose in ("animal A", 0, 11), ("animal A, bent", 0, 12), ("animal B", 7, 13):
        creature = Creature.of(3, species)
        shapes[name] = creature.posed(creature.skin(SAMPLES, random), pose, 30)
    for fixed, moving, is_same in (
        ("cat0", "cat6", "yes"),
        ("cat6", "cat0", "yes"),
        ("animal A", "animal A, bent", "yes"),
        ("cat0", "animal A", "no"),
        ("cat6", "animal B", "no"),
        ("animal B", "cat0", "no"),
        ("animal A", "animal B", "no"),
    ):
        result = register_points(shapes[fixed], shapes[moving])
        figures = (f"{result.figures[name]:.3f}" for name in ("cost", "strain"))
        yield [fixed, moving, is_same, *figures, result.status]


def coherent_point_drift(fixed: np.ndarray, moving: np.ndarray, size: float) -> np.ndarray:
    from pycpd import DeformableRegistration

    return DeformableRegistration(X=moving / size, Y=fixed / size).register()[0] * size


def affine_icp(fixed: nr.Image, moving: nr.Image) -> nr.Affine:
    own, other = (shape_of_labels(image, "surfaces") for image in (fixed, moving))
    parts = [
        [side.points[side.labels == label] for side in (own, other)]
        for label in np.intersect1d(own.labels, other.labels)
    ]
    trees = [[KDTree(points, balanced_tree=False) for points in part] for part in parts]
    affine = nr.Affine.identity(3)
    for _ in range(30):
        here, there = [], []
        for (first, second), (first_tree, second_tree) in zip(parts, trees):
            a, b = (points[:: 1 + len(points) // 200] for points in (first, second))
            here += [a, first[first_tree.query(affine.inverse()(b))[1]]]
            there += [second[second_tree.query(affine(a))[1]], b]
        here = np.column_stack([np.vstack(here), np.ones(sum(map(len, here)))])
        affine = nr.Affine(np.vstack([np.linalg.lstsq(here, np.vstack(there))[0].T, [0, 0, 0, 1]]))
    return affine


def mean_hd95(fixed: nr.Image, warped: nr.Image) -> float:
    labels = np.intersect1d(fixed.data, warped.data)[1:].tolist()
    found = label_distances(fixed.data, warped.data, fixed.grid, labels)
    return float(np.mean([distance.hd95 for distance in found.values()]))


def regularity_of(transform: nr.Transform, grid: nr.Grid) -> list[str]:
    mapped = transform.map_grid(grid, torch.empty(0))
    volumes = determinant(torch.gradient(mapped, dim=(1, 2, 3))) * np.linalg.det(grid.affine)
    shares = float((volumes <= 0).sum()) / grid.size, non_diffeomorphic_volume(transform, grid)
    return [f"{100 * share:.1g}" for share in shares]


def cat(name: str) -> Shape:
    return read_shape(DATA / "formats" / "pointclouds" / f"tosca-{name}.off")


def rigid_motion(random: np.random.Generator) -> nr.Affine:
    turn = Rotation.random(rng=random).as_rotvec(degrees=True)
    return nr.Affine.similarity(turn, shift=random.normal(0, 100, 3))


def mean_distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(first - second, axis=1).mean())


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.process_time()
    return function(*arguments), time.process_time() - began


if __name__ == "__main__":
    register_points(*[np.random.default_rng(0).random((50, 3))] * 2)  # imports torch
    parts = cats, brains, costs
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        rows = part()
        table(*next(rows))
        for cells in rows:
            row(*(f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells))
