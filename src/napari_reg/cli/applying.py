"""Carrying files through a transform."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg import io
from napari_reg.cli.given import Given, Place, answered_by, missing
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image
from napari_reg.io.annotations import is_annotation_file
from napari_reg.io.files import check_exists
from napari_reg.io.images import count_time_points, is_image, looks_like_labels, lossless_suffix
from napari_reg.io.landmarks import coordinates, read_point_file
from napari_reg.io.meshes import MESH_SUFFIXES, read_shape, write_shape
from napari_reg.io.pixel_sizes import is_same_picture
from napari_reg.transforms import Transform, resample

_MEDICAL_POINTS = (".fcsv", ".mrk.json", ".tag")  # which need no image to place them
_POINTS = (*_MEDICAL_POINTS, ".csv", ".txt")
_SUFFIXES = (*io.IMAGE_SUFFIXES, *_POINTS, *MESH_SUFFIXES, "json")


@dataclass(frozen=True, eq=False)
class Crossing:
    """From the `source` image to the `target`, whose points `pull` takes to the source."""

    source: Grid | None
    target: Grid | None
    pull: Transform
    sides: tuple[str, str]
    labels: bool | None
    points_format: str | None
    time: int | None

    @classmethod
    def of(cls, given: Given, inputs: Sequence[Path], inverse: bool, **reading: Any) -> Crossing:
        sides = ("fixed", "moving") if inverse else ("moving", "fixed")
        source, target = map(given.place, sides)
        placeless = (*_MEDICAL_POINTS, *MESH_SUFFIXES)
        if not target and not all(path.name.lower().endswith(placeless) for path in inputs):
            raise missing(sides[1])
        source = source or (target and _standing_in(inputs, target))
        pull = given.read(source, target).inverse() if inverse else given.read(target, source)
        start, goal = (_grid(place) if place else None for place in (source, target))
        return cls(start, goal, pull, sides, **reading)

    @property
    def _grids(self) -> tuple[Grid, Grid]:
        if not (self.source and self.target):
            raise missing(self.sides[1])
        return self.source, self.target

    def carry(self, path: Path, out: Path) -> str:
        """Write one input, and say what became of it."""
        if is_image(path):
            return self._image(path, out)
        if path.suffix.lower() in MESH_SUFFIXES:
            return self._mesh(path, out)
        if is_annotation_file(path) and not out.name.lower().endswith(_POINTS):
            return self._annotations(path, out)
        return self._points(path, out)

    def name_for(self, path: Path) -> str:
        """Return the name of an input's copy, in a format that holds it without loss."""
        if not is_image(path):
            return path.name
        image, grid = io.read_image(path), self._grids[1]
        blank = Image(np.broadcast_to(np.uint8(0), grid.shape), grid, path=path)
        return image.name + lossless_suffix(blank, image)

    def _annotations(self, path: Path, out: Path) -> str:
        carried = io.carry_annotations(io.read_annotations(path), self.pull.inverse(), *self._grids)
        io.write_annotations(carried, out)
        return carried.summary

    @answered_by("--points-format")
    def _points(self, path: Path, out: Path) -> str:
        found = read_point_file(path, self.source, format=self.points_format)
        moved = self.pull.inverse()(found.points)
        format = found.format if out.suffix.lower() == path.suffix.lower() else None
        io.write_points(moved, out, self.target, format=format, like=found)
        return self._counted(moved)

    def _mesh(self, path: Path, out: Path) -> str:
        """A mesh file does not say what its numbers mean, and they mean the same afterwards."""
        mesh, source = read_shape(path), self.source
        system: Any = self.points_format or (source and source.unit == "px" and "world")
        choices = ("world", "pixels") if source and source.frame == "raster" else ("lps", "ras")
        if system not in choices:
            meanings = (f"{own} ({coordinates.describe(own, source)})" for own in choices)  # type: ignore[arg-type]
            raise InputError(
                f"'{path}' does not say what its coordinates are in; "
                f"give --points-format {' or '.join(meanings)}."
            )
        moved = self.pull.inverse()(coordinates.to_world(mesh.points, system, source))
        points, faces = coordinates.from_world(moved, system, self.target), mesh.faces
        if faces is not None and points.shape == mesh.points.shape:
            linear = (mesh.points - mesh.points.mean(axis=0)).T @ points
            faces = faces[:, ::-1] if np.linalg.det(linear) < 0 else faces  # or a mirror inverts it
        write_shape(replace(mesh, points=points, faces=faces), out)
        return self._counted(moved)

    def _counted(self, moved: np.ndarray) -> str:
        count = f"{len(moved):,} point{'s' * (len(moved) != 1)}"
        if not self.target:
            return count
        return f"{count}; {int((~self.target.contains(moved)).sum()) or 'none'} outside the image"

    def _image(self, path: Path, out: Path) -> str:
        if self.time is None and (count := count_time_points(path)) > 1:
            raise InputError(f"'{path}' has {count} time points; choose one with --time.")
        image = io.read_image(path, time=self.time or 0, is_label=bool(self.labels))
        is_label = (
            image.is_label or looks_like_labels(image) if self.labels is None else self.labels
        )
        image = image.replace(grid=self._placed(path, image.grid), is_label=is_label)
        carried = resample(image, self.pull, onto=self._grids[1])
        if carried.mask is not None and not carried.mask.any():
            raise InputError(
                f"No part of '{path}' lands on the {self.sides[1]} image; "
                "check --inverse, --format, and that the transform belongs to this pair."
            )
        io.write_image(carried, out)
        return "labels, not interpolated" if is_label else "image, interpolated linearly"

    def _placed(self, path: Path, own: Grid) -> Grid:
        """Return where an input lies in the world of the source."""
        (source, target), (side, other) = self._grids, self.sides
        if is_same_picture(own, source) or own.matches(source):
            return source
        if is_same_picture(own, target) or own.matches(target):
            raise InputError(
                f"'{path}' lies on the {other} image; {'leave out' if side == 'fixed' else 'add'} "
                f"--inverse or, if it belongs to the {side} one, give it as --{side} too."
            )
        if (own.ndim, own.frame, own.unit) == (source.ndim, source.frame, source.unit):
            if _states_position(own):
                return own
            is_whole = own.frame == "raster" and (abs(own.extent - source.extent) <= own.spacing)
            if own.unit != "px" and np.all(is_whole):  # a scaled copy shares the outer corner
                step = own.spacing / source.spacing
                return source.sublattice(own.shape, (step - 1) / 2, step)
        raise InputError(
            f"'{path}' has neither the size nor the geometry of the {side} image; "
            "give one that covers it, or that states its position."
        )


def destinations(crossing: Crossing, given: Given, inputs: Sequence[Path], out: Path) -> list[Path]:
    """Return where each input goes, once it is sure that this overwrites none of them."""
    for path in inputs:
        if not path.is_dir():
            check_exists(path, "an image, point or GeoJSON")
    if inputs[1:] and out.name.lower().endswith(_SUFFIXES):
        raise InputError(f"'{out}' names one file; give a folder as --out for several inputs.")
    is_folder = len(inputs) > 1 or not out.suffix or (out.is_dir() and not is_image(out))
    outs = [out / crossing.name_for(path) for path in inputs] if is_folder else [out]
    for own in outs:
        if outs.count(own) > 1:
            raise InputError(f"Two inputs would both become '{own}'; carry them one at a time.")
        if is_folder and own.exists():  # nobody named this file, so it may be anyone's
            raise InputError(f"'{own}' exists already; remove it, or choose another folder.")
        given.check_spared(own, inputs)
    return outs


def _standing_in(inputs: Sequence[Path], target: Place) -> Image | None:
    """The first image stands for the one that it lies on, unless it may have lost its geometry."""
    if not (first := next(filter(is_image, inputs), None)):
        return None
    image = io.read_image(first)
    is_doubtful = image.grid.frame == "raster" and (
        image.grid.unit == "px" != _grid(target).unit or looks_like_labels(image)
    )
    return None if is_doubtful else image


def _states_position(grid: Grid) -> bool:
    """TIFF has no origin, and a NIfTI saved without its header has the identity."""
    if grid.frame == "raster":
        return grid.unit == "mm" or bool(grid.affine[:-1, -1].any())
    return not np.allclose(np.abs(grid.affine), np.eye(grid.ndim + 1))


def _grid(place: Place) -> Grid:
    return place.grid if isinstance(place, Image) else place
