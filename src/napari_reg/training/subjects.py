"""The images and label maps that a network learns from, out of a folder or a pair list."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from napari_reg import io
from napari_reg.deferred import Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, matrices
from napari_reg.geometry.image import to_numpy
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation
from napari_reg.geometry.pyramid import Pyramid
from napari_reg.io.files import check_exists
from napari_reg.io.pair_list import images_in, read_pair_list, stem
from napari_reg.networks.background import without_background
from napari_reg.transforms import fitting

MAX_IMAGES = 2000
MAX_LABELS = 1000
_HELD_OUT = 8  # one in so many
_LABELS_NAME = re.compile(r"[-_. ](labels?|seg|segmentation)$")
_MASK_NAME = re.compile(r"[-_. ]mask$")

Item = TypeVar("Item")


class Files(NamedTuple):
    image: Path | None
    labels: Path | None = None


class Listing(NamedTuple):
    """Files, and which of them make a pair; in a folder any two do, and `pairs` is empty."""

    files: list[Files]
    pairs: list[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class LabelMap:
    """`codes` number the data set's label values from 0, which is the background."""

    codes: Tensor
    grid: Grid

    def at(self, world: Tensor) -> Tensor:
        """Return the codes nearest to `world` (ndim, ...)."""
        flat = torch.zeros(world.shape[1:], dtype=torch.int32)
        for along, size in zip(mapped(self.grid.inverse_affine, world), self.grid.shape):
            flat.mul_(size).add_(along.round_().clamp_(0, size - 1).int())
        return self.codes.flatten().index_select(0, flat.flatten()).view_as(flat).long()

    @cached_property
    def centroids(self) -> dict[int, np.ndarray]:
        codes, points = self.codes.numpy().ravel(), self.grid.points().reshape(-1, self.grid.ndim)
        counts = np.bincount(codes)
        sums = np.transpose([np.bincount(codes, along) for along in points.T])
        return {
            code: sums[code] / count for code, count in enumerate(counts) if code and count > 20
        }


@dataclass(frozen=True, eq=False)
class Subject:
    """`grid` is that of its file, and `box` the part of it that holds something."""

    image: Level | None
    labels: LabelMap | None
    grid: Grid
    box: Grid

    @property
    def width(self) -> float:
        return float(np.prod(self.box.extent) ** (1 / self.box.ndim))

    def placing(self, other: Subject) -> np.ndarray:
        """Return the affine from this world into the other's, as a prealignment would leave it."""
        ndim = self.grid.ndim
        if self.image and self.grid.matches(other.grid):
            return np.eye(ndim + 1)
        if self.labels and other.labels:
            ours, theirs = self.labels.centroids, other.labels.centroids
            if len(shared := sorted(ours.keys() & theirs.keys())) > 4 * ndim:
                here, there = (np.array([side[code] for code in shared]) for side in (ours, theirs))
                return fitting.fit_matrices("affine", here, there)
        scale = np.eye(ndim) * other.width / self.width
        return matrices.about(self.box.centre, scale, other.box.centre - self.box.centre)


def mapped(matrix: np.ndarray, points: Tensor) -> Tensor:
    """Map `points` (ndim, ...) through a homogeneous matrix."""
    rows = points.new_tensor(matrix[:-1])
    return torch.addmm(rows[:, -1:], rows[:, :-1], points.flatten(1)).view_as(points)


def list_files(source: Path, are_labels: bool = False) -> Listing:
    """Return what a folder or a CSV lists, without opening an image."""
    if not source.is_dir():
        check_exists(source, "a folder of images or a pair list")
        if stem(source) != source.name:
            raise InputError(f"'{source}' is one image; give a folder of them, or a pair list.")
    listing = _in_folder(source, are_labels) if source.is_dir() else _in_table(source)
    if len(listing.files) > MAX_IMAGES:
        raise InputError(f"'{source}' has over {MAX_IMAGES} images, the limit; give fewer.")
    if are_labels:
        return Listing([Files(None, file.labels or file.image) for file in listing.files], [])
    return listing


def split(items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Return those to learn from, and those to hold out: none, if there are fewer than four."""
    count = max(2 * (len(items) > 7), 1, len(items) // _HELD_OUT) if len(items) > 3 else 0
    held = set(np.linspace(len(items) - 1, 0, count, endpoint=False).round().astype(int))
    return [x for i, x in enumerate(items) if i not in held], [items[i] for i in sorted(held)]


def load_subjects(
    files: Sequence[Files], preparation: Preparation, size: int
) -> tuple[list[Subject], np.ndarray]:
    """Return subjects of about `size` pixels across, and the label value of each code."""
    subjects: list[Subject] = []
    codes = {0: 0}
    for entry in files:
        subjects.append(_load(entry, preparation, size, codes))
        if subjects[-1].grid.ndim != subjects[0].grid.ndim:
            raise InputError(
                f"'{entry.image or entry.labels}' is {subjects[-1].grid.ndim}D, unlike the images "
                "before it; train on images of one kind."
            )
    return subjects, np.array(list(codes))


def _load(files: Files, preparation: Preparation, size: int, codes: dict[int, int]) -> Subject:
    labels = _label_map(files.labels, codes) if files.labels else None
    if not files.image:
        assert labels
        box = Level(labels.codes[None], labels.grid).trimmed(1)
        return Subject(None, LabelMap(box.values[0], box.grid), labels.grid, box.grid)
    image = io.read_image(files.image)
    bare = Grid.upright(image.grid.shape)
    if labels and image.grid.frame == "raster" and labels.grid.matches(bare):
        labels = replace(labels, grid=image.grid)  # painting tools often save no pixel size
    if labels and not labels.grid.matches(image.grid):
        raise InputError(
            f"'{files.labels}' has another size or place than '{files.image.name}'; "
            "save it on that image's pixels."
        )
    level = Pyramid.of(image, preparation, "cpu", f"'{files.image.name}'").finest
    content = without_background(level) if preparation.contrast == "linear" else level
    subject = Subject(level, labels, image.grid, content.trimmed(0).grid)
    spacing = subject.width / size
    if labels:  # no finer than needed, to save memory
        steps = np.maximum(spacing // labels.grid.spacing, 1).astype(int)
        fewer = labels.codes[tuple(slice(None, None, step) for step in steps)].contiguous()
        labels = LabelMap(fewer, labels.grid.sublattice(fewer.shape, 0, steps))
    return replace(subject, image=level.coarsened(spacing), labels=labels)


def _label_map(path: Path, codes: dict[int, int]) -> LabelMap:
    image = io.read_image(path, is_label=True)
    data = to_numpy(image.data)
    values = np.unique(data)
    is_map = data.shape == image.grid.shape and (values % 1 == 0).all() and len(values) > 1
    if not is_map or len(codes.keys() | set(values.tolist())) > MAX_LABELS:
        raise InputError(
            f"'{path}' is no label map; give one channel of whole numbers, "
            f"with 2 to {MAX_LABELS} values in all the maps together."
        )
    numbers = np.array([codes.setdefault(int(value), len(codes)) for value in values], np.int16)
    coded = np.ascontiguousarray(numbers[np.searchsorted(values, data)])
    return LabelMap(torch.from_numpy(coded), image.grid)


def _in_folder(folder: Path, are_labels: bool) -> Listing:
    named = [(stem(path).casefold(), path) for path in images_in(folder)]
    names = dict(named)
    masks = {
        name for name in names if _MASK_NAME.search(name) and _MASK_NAME.sub("", name) in names
    }
    named = [(name, path) for name, path in named if name not in masks]
    labels = {_LABELS_NAME.sub("", name): path for name, path in named if _LABELS_NAME.search(name)}
    images = [(name, path) for name, path in named if not _LABELS_NAME.search(name)]
    if are_labels:
        return Listing([Files(None, path) for _, path in list(labels.items()) or images], [])
    if strays := sorted(labels.keys() - dict(images).keys()):
        raise InputError(
            f"'{labels[strays[0]]}' has no image of the same name; add it, or train on the label "
            "maps alone with --synthetic."
        )
    return Listing([Files(path, labels.get(name)) for name, path in images], [])


def _in_table(path: Path) -> Listing:
    numbers: dict[Files, int] = {}

    def number(image: Path, labels: Path | None) -> int:
        for file in filter(None, (image, labels)):
            check_exists(file, "an image")
        return numbers.setdefault(Files(image, labels), len(numbers))

    listed = read_pair_list(path)
    if any(pair.transform for pair in listed):
        raise InputError(
            f"'{path}' lists transforms, which training does not apply; "
            "align the images with 'napari-reg apply', and list those."
        )
    pairs = [
        (number(pair.fixed, pair.fixed_labels), number(pair.moving, pair.moving_labels))
        for pair in listed
    ]
    return Listing(list(numbers), pairs)
