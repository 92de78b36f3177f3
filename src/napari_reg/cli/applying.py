"""Carrying files through a transform."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.cli.terminal import progress_bar
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.io.annotations import is_annotation_file
from napari_reg.io.files import check_exists
from napari_reg.io.images import count_time_points, is_image, looks_like_labels, lossless_suffix
from napari_reg.io.images.pyramid_blocks import reporting
from napari_reg.io.landmarks import read_point_file
from napari_reg.io.result_folder import REPORT, TRANSFORM, read_report
from napari_reg.transforms import Transform, resample

Place = Image | Grid


@dataclass(frozen=True)
class Given:
    """What the command line says of a transform and its two images."""

    transforms: list[Path]
    fixed: Path | None
    moving: Path | None
    format: str | None

    @property
    def files(self) -> list[Path]:
        """Those that must not be written over."""
        named = [*map(io.transform_file, self.transforms), self.fixed, self.moving]
        return [file for file in named if file]

    def place(self, side: str) -> Place | None:
        """Return one of the images or, for a result, the grid that its report has for it."""
        first = io.transform_file(self.transforms[0])
        check_exists(first, "a transform")
        is_result = first.name == TRANSFORM and first.with_name(REPORT).exists()
        if path := getattr(self, side):
            return io.read_image(path)
        if is_result and not self.transforms[1:] and not self.format:
            return io.grid_from_json(read_report(first.parent)["grids"][side])
        return None

    def needed(self, side: str) -> Place:
        if found := self.place(side):
            return found
        raise InputError(f"The transform does not describe the {side} image; give it as --{side}.")

    def read(self, fixed: Place, moving: Place) -> Transform:
        return io.read_transform(self.transforms, fixed, moving, self.format)


@dataclass(frozen=True, eq=False)
class Crossing:
    """From the `source` image to the `target`, whose points `pull` takes to the source."""

    source: Place
    target: Place
    pull: Transform
    sides: tuple[str, str]
    labels: bool | None
    points_format: str | None
    time: int | None

    @classmethod
    def of(
        cls,
        given: Given,
        inputs: Sequence[Path],
        inverse: bool,
        labels: bool | None,
        points_format: str | None,
        time: int | None,
    ) -> Crossing:
        """Unless the source image is named, the first image among `inputs` stands for it."""
        sides = ("fixed", "moving") if inverse else ("moving", "fixed")
        target, source = given.needed(sides[1]), given.place(sides[0])
        if source is None:
            first = next(filter(is_image, inputs), None)
            source = io.read_image(first) if first else given.needed(sides[0])
        pull = given.read(source, target).inverse() if inverse else given.read(target, source)
        return cls(source, target, pull, sides, labels, points_format, time)

    def annotations(self, path: Path, out: Path) -> str:
        found = io.read_annotations(path)
        carried = io.carry_annotations(found, self.pull.inverse(), self.source, self.target)
        io.write_annotations(carried, out)
        return carried.summary

    def points(self, path: Path, out: Path) -> str:
        found = read_point_file(path, self.source, format=self.points_format)
        moved = self.pull.inverse()(found.points)
        format = found.format if out.suffix.lower() == path.suffix.lower() else None
        io.write_points(moved, out, self.target, format=format, names=found.names)
        outside = int((~_grid(self.target).contains(moved)).sum())
        return (
            f"{len(moved):,} point{'s' * (len(moved) != 1)}; {outside or 'none'} outside the image"
        )

    def image(self, path: Path, out: Path) -> str:
        if self.time is None and (count := count_time_points(path)) > 1:
            raise InputError(f"'{path}' has {count} time points; choose one with --time.")
        image = io.read_image(path, time=self.time or 0, is_label=bool(self.labels))
        is_label = (
            image.is_label or looks_like_labels(image) if self.labels is None else self.labels
        )
        image = image.replace(grid=self._grid_of(image), is_label=is_label)
        carried = resample(image, self.pull, onto=_grid(self.target))
        if carried.mask is not None and not carried.mask.any():
            raise InputError(
                f"No part of '{path}' lands on the {self.sides[1]} image; "
                "check --inverse, --format, and that the transform belongs to this pair."
            )
        with progress_bar() as show, reporting(lambda share: show(share, 1, "Writing")):
            io.write_image(carried, out)
        return "labels, not interpolated" if is_label else "image, interpolated linearly"

    def name_for(self, path: Path) -> str:
        """Return the name of an input's copy, in a format that holds it without loss."""
        if not is_image(path):
            return path.name
        image, grid = io.read_image(path), _grid(self.target)
        blank = Image(np.broadcast_to(np.uint8(0), grid.shape), grid, path=path)
        return image.name + lossless_suffix(blank, image)

    def _grid_of(self, image: Image) -> Grid:
        """A mask is seldom saved with its picture's pixel size, but has its size in pixels."""
        own, source = image.grid, _grid(self.source)
        if own.frame == source.frame == "raster" and own.shape == source.shape:
            return source
        is_alike = (own.ndim, own.frame, own.unit) == (source.ndim, source.frame, source.unit)
        if not is_alike or own.unit == "px":
            fix = "leave out" if self.sides[0] == "fixed" else "add"
            raise InputError(
                f"'{image.path}' has neither the size nor the geometry of the {self.sides[0]} "
                f"image; give one that lies on it, or {fix} --inverse."
            )
        return own


def carry_all(
    crossing: Crossing, inputs: Sequence[Path], out: Path, spared: Sequence[Path]
) -> Iterator[str]:
    """Write the inputs in turn, and yield a line on each."""
    for path in inputs:
        if not path.is_dir():
            check_exists(path, "an image, point or GeoJSON")
    is_folder = len(inputs) > 1 or not out.suffix or (out.is_dir() and not is_image(out))
    outs = [out / crossing.name_for(path) for path in inputs] if is_folder else [out]
    for own in outs:
        check_spares(own, [*inputs, *spared])
        if outs.count(own) > 1:
            raise InputError(f"Two inputs would both become '{own}'; carry them one at a time.")
        if is_folder and own.exists():  # nobody named this file, so it may be anyone's
            raise InputError(f"'{own}' exists already; remove it, or choose another folder.")
    for path, own in zip(inputs, outs):
        carry = crossing.image if is_image(path) else crossing.points
        note = (crossing.annotations if is_annotation_file(path) else carry)(path, own)
        yield f"Wrote {own}, on the {crossing.sides[1]} image: {note}."


def check_spares(out: Path, inputs: Sequence[Path]) -> None:
    io.check_writable(out)
    if out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"Writing would overwrite the input '{out}'; choose another --out.")


def _grid(place: Place) -> Grid:
    return place.grid if isinstance(place, Image) else place
