"""Rigid starts from any pose, also where the shapes overlap only in part."""

from __future__ import annotations

import itertools

import numpy as np

from napari_reg.geometry import matrices
from napari_reg.pointsets.cloud import Cloud, lengths, tree_of
from napari_reg.pointsets.geodesics import Sketch
from napari_reg.transforms.fitting import fit_matrices

_GUESSES, _SHORTLIST, _POLISHED = 2000, 200, 16
REACH = 0.2  # of the radius: further points count as unmatched
_EXACT = 0.005  # of the radius: misfits below this are all alike


def search_poses(
    fixed: Sketch, moving: Sketch, scale: float, count: int, mirrored: bool = False
) -> list[np.ndarray]:
    """Return up to `count` distinct poses with this `scale`, the best fitting first."""
    if scale > 1.2:  # a part is looked for in the whole
        return list(np.linalg.inv(search_poses(moving, fixed, 1 / scale, count, mirrored)))
    resize = matrices.homogeneous(scale * np.eye(fixed.samples.ndim))
    resize[0] *= -1 if mirrored else 1
    samples = fixed.samples.mapped(resize)
    keys, target = samples[fixed.keys], moving.samples
    guesses = _from_facets(_facets(samples, fixed.keys), _facets(target, moving.keys))
    # The first keys are the tips of limbs, which say least about the body.
    for probes in (keys[-24:], keys[-100:]):
        guesses = guesses[np.argsort(misfits(guesses, probes, target))[:_SHORTLIST]]
    shortlist = _distinct(guesses, keys, _POLISHED) + _from_axes(keys, target[moving.keys])
    poses = polished(np.array(shortlist), keys[-120:], target)
    poses = poses[np.argsort(misfits(poses, keys, target))]
    return [pose @ resize for pose in _distinct(poses, keys, count)]


def mirror_margin(fixed: Sketch, moving: Sketch, poses: list[np.ndarray], scale: float) -> float:
    """Return the factor by which the mirror image fits worse than those `poses` of this `scale`.

    Both fits are rigid, as a little bending hides which side is which.
    """
    own = [pose for pose in poses if np.isclose(matrices.mean_scale(pose), scale)]
    probes, least = fixed.samples[:: 1 + len(fixed.samples) // 400], []
    for tried in map(np.array, (search_poses(fixed, moving, scale, 1, mirrored=True), own)):
        best = tried[[misfits(tried, probes, moving.samples).argmin()]]
        least.append(misfits(polished(best, probes, moving.whole), probes, moving.whole)[0])
    return float((least[0] + _EXACT) / (least[1] + _EXACT))


def polished(poses: np.ndarray, probes: Cloud, target: Cloud, steps: int = 8) -> np.ndarray:
    """Improve a batch of poses by rigid ICP, with little say for far points."""
    for _ in range(steps):
        there = moved(poses, probes.points)
        distances, rows = target.nearest(probes.at(there))
        sigma = np.quantile(distances, 0.4, axis=1, keepdims=True) * 2 + 1e-9
        weights = 1 / (1 + (distances / sigma) ** 2) ** 2
        poses = fit_matrices("rigid", there, target.points[rows], weights) @ poses
    return poses


def misfits(poses: np.ndarray, probes: Cloud, target: Cloud) -> np.ndarray:
    distances = target.nearest(probes.at(moved(poses, probes.points)), within=REACH)[0]
    return np.minimum(distances, REACH).mean(axis=-1)


def side_lengths(corners: np.ndarray) -> np.ndarray:
    """Return the distances between all `corners` (..., K, ndim), which no pose changes."""
    pairs = itertools.combinations(np.moveaxis(corners, -2, 0), 2)
    return np.stack([lengths(first - second) for first, second in pairs], axis=-1)


def moved(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ poses[:, :-1, :-1].mT + poses[:, None, :-1, -1]


def _facets(samples: Cloud, keys: np.ndarray) -> np.ndarray:
    """Return pairs of keys, each with the tip of its normal: four corners that fix a pose."""
    normals = samples.normals[keys]
    pairs = np.array(list(itertools.permutations(range(len(keys)), 2)))
    ends, normals = samples.points[keys][pairs], normals[pairs]
    outward = np.sign(np.einsum("pki,pki->pk", normals, ends - ends[:, ::-1]))
    return np.concatenate([ends, ends + 0.3 * outward[..., None] * normals], axis=1)


def _from_facets(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    own = own[np.random.default_rng(0).permutation(len(own))[: _GUESSES // 2]]
    rows = tree_of(side_lengths(other)).query(side_lengths(own), 2)[1]
    return fit_matrices("rigid", own.repeat(2, axis=0), other[rows.ravel()])


def _from_axes(own: Cloud, other: Cloud) -> list[np.ndarray]:
    """Return the turns that lay the principal axes on each other."""
    first, second = (np.linalg.eigh(np.cov(side.points.T))[1] for side in (own, other))
    turns = [second * signs @ first.T for signs in itertools.product((1, -1), repeat=own.ndim)]
    here, there = own.points.mean(axis=0), other.points.mean(axis=0)
    return [matrices.about(here, turn, there - here) for turn in turns if np.linalg.det(turn) > 0]


def _distinct(poses: np.ndarray, probes: Cloud, count: int) -> list[np.ndarray]:
    places = moved(poses, probes.points[-24:])
    is_free, kept = np.ones(len(poses), bool), list[np.intp]()
    while is_free.any() and len(kept) < count:
        kept.append(is_free.argmax())
        is_free &= lengths(places - places[kept[-1]]).mean(axis=1) > 1.5 * REACH
    return list(poses[kept])
