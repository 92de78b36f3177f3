"""Simulated shapes, and where their points truly go."""

import numpy as np
from scipy.spatial import ConvexHull

import napari_reg as nr
from napari_reg.samples.creature import Creature


def motion(ndim):
    return nr.Affine.similarity(
        (100, -60, 40) if ndim == 3 else 140, shift=np.arange(ndim) * 50 + 30
    )


def animal(ndim, count, *, degrees=25, species=0, seed=0):
    """Return independent samples of two poses, and the true places of the fixed points."""
    own, other, random = Creature.of(ndim), Creature.of(ndim, species), np.random.default_rng(seed)
    fixed, moving = own.skin(count, random), other.skin(count + count // 5, random)
    turn = motion(ndim)
    return fixed, turn(other.posed(moving, 1, degrees)), turn(own.posed(fixed, 1, degrees))


def cells(ndim, count, seed=0):
    """Return centres that are bent, noisy, incomplete and overlap in part, and the true map."""
    random, side = np.random.default_rng(seed), 20 * count ** (1 / ndim)
    centres = random.uniform(0, side, (count, ndim))

    def truth(points):
        return motion(ndim)(points + 0.015 * side * np.sin(6 * points[:, ::-1] / side))

    fixed = centres[(random.random(count) > 0.1) & (centres[:, 0] < 0.85 * side)]
    moving = truth(centres[(random.random(count) > 0.1) & (centres[:, 0] > 0.15 * side)])
    return fixed, random.permutation(moving + random.normal(0, 1, moving.shape)), truth


def pebble():
    """Return a closed mesh with no symmetry."""
    points = np.random.default_rng(1).normal(size=(40, 3)) * (30, 18, 10)
    hull = ConvexHull(points)
    faces = hull.simplices.copy()
    first, second, third = points[faces].swapaxes(0, 1)
    inward = (np.cross(second - first, third - first) * hull.equations[:, :3]).sum(axis=1) < 0
    faces[inward] = faces[inward, ::-1]
    used, faces = np.unique(faces, return_inverse=True)
    return points[used], faces.reshape(-1, 3)


def discs(grown=1.0):
    """Return five labelled discs in µm, of which number 3 is `grown` times as wide."""
    y, x = np.indices((120, 140))
    labels = np.zeros(y.shape, np.uint8)
    places = (30, 30, 16), (95, 28, 12), (65, 62, 14 * grown), (28, 92, 10), (108, 90, 18)
    for label, (across, down, radius) in enumerate(places, 1):
        labels[np.hypot(x - across, y - down) < radius] = label
    return nr.Image(labels, spacing=0.5, is_label=True)


def error(transform, fixed, truth):
    return np.linalg.norm(transform(fixed) - truth, axis=1).mean()
