"""Choosing among the ways in which a file can be read, or asking."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.geometry import Grid
from napari_reg.io.landmarks import coordinates
from napari_reg.io.landmarks.coordinates import System
from napari_reg.io.landmarks.stored import SIDES, Column

ORDERS = {"fixed-first": (0, 1), "moving-first": (1, 0)}


class AmbiguousFile(LandmarkError):
    """A file can be read in several ways. Each key of `choices` settles it, given as `format`."""

    def __init__(self, question: str, choices: dict[str, str]) -> None:
        super().__init__(question, choices)
        self.question, self.choices = question, choices

    def __str__(self) -> str:
        listed = " or ".join(f"'{word}' ({meaning})" for word, meaning in self.choices.items())
        return f"{self.question}; give the format {listed}."


def ambiguous(question: str, given: Sequence[str], choices: dict[str, str]) -> AmbiguousFile:
    """Return the question, with choices that keep the answers already `given`."""
    return AmbiguousFile(question, {",".join([*given, word]): own for word, own in choices.items()})


@dataclass(frozen=True, eq=False)
class Reading:
    """World points and their system for each image, and the share of them that is inside it."""

    points: list[np.ndarray]
    systems: list[System]
    inside: float
    choice: dict[str, str]

    def equals(self, other: Reading) -> bool:
        pairs = zip(self.points, other.points)
        return all(np.allclose(own, theirs, equal_nan=True) for own, theirs in pairs)


def settle(
    what: str, columns: Sequence[Column], grids: Sequence[Grid | None], words: Sequence[str]
) -> Reading:
    """Return the one reading that the file, the images and the user's `words` leave.

    The images rule a reading out only if it puts most of the points outside them.
    """
    orders, systems = _orders(columns, words), _systems(columns, grids, words)
    readings: list[Reading] = []
    faults = []
    for system in systems:
        for order in orders:
            choice: dict[str, str] = (
                {system: coordinates.describe(system, _calibrated(grids))} if systems[1:] else {}
            )
            if orders[1:]:
                choice[order] = f"{columns[0].label or 'the first'} is {order.split('-')[0]}"
            ordered = [columns[index] for index in ORDERS[order][: len(columns)]]
            try:
                reading = _read(ordered, grids, system, choice)
            except LandmarkError as fault:
                faults.append(fault)
                continue
            readings += [reading] * (not any(map(reading.equals, readings)))
    if not readings:
        raise faults[0]
    open_columns = [column for column in columns if column.systems[1:]]
    if not orders[1:] and all(column.is_presumed for column in open_columns):
        if readings[0].inside >= 0.9 or max(own.inside for own in readings) < 1:
            return readings[0]
        question = f"As its format has it, {what} puts points outside the image"
        readings = [readings[0], *(own for own in readings if own.inside == 1)]
    else:
        readings = [own for own in readings if own.inside >= 0.5] or readings
        if not readings[1:]:
            return readings[0]
        has_systems = len({tuple(sorted(own.systems)) for own in readings}) > 1
        unsaid = ["what its coordinates are"] * has_systems
        unsaid += ["which image is fixed"] * (len(orders) - 1)
        question = f"Nothing in {what} says {' or '.join(unsaid)}"
    choices = {",".join(own.choice): "; ".join(own.choice.values()) for own in readings}
    raise ambiguous(question, words, choices)


def _orders(columns: Sequence[Column], words: Sequence[str]) -> list[str]:
    if given := [word for word in words if word in ORDERS and columns[1:]]:
        return given[-1:]
    if not columns[1:] or columns[0].label in SIDES:
        return ["moving-first" if columns[1:] and columns[0].label == "moving" else "fixed-first"]
    return list(ORDERS)


def _systems(
    columns: Sequence[Column], grids: Sequence[Grid | None], words: Sequence[str]
) -> list[System]:
    if given := [system for system in coordinates.UNITS if system in words]:
        return given[:1]
    open_ones = [system for column in columns if column.systems[1:] for system in column.systems]
    if set(open_ones) == {"ras", "lps"}:
        return ["ras", "lps"]
    suited = [own for own in open_ones if any(coordinates.suits(own, grid) for grid in grids)]
    return list(dict.fromkeys(suited if any(grids) else suited[:1])) or ["world"]


def _read(
    columns: Sequence[Column], grids: Sequence[Grid | None], system: System, choice: dict[str, str]
) -> Reading:
    systems = [_system_of(column, system) for column in columns]
    points = list(map(coordinates.to_world, [own.points for own in columns], systems, grids))
    for number, (column, grid) in enumerate(zip(columns, grids)):
        if column.from_corner and (grid or systems[number] == "pixels"):
            points[number] = points[number] - (grid.affine[:-1, :-1].sum(axis=1) if grid else 1) / 2
    shares = [
        grid.contains(placed).mean()
        for own, grid in zip(points, grids)
        if grid and len(placed := own[np.isfinite(own).all(axis=1)])
    ]
    return Reading(points, systems, float(min(shares, default=1)), choice)


def _system_of(column: Column, wanted: System) -> System:
    """What a file states holds, except that hand-made ones confuse RAS with LPS."""
    is_open = column.systems[1:] or {column.systems[0], wanted} == {"ras", "lps"}
    return wanted if is_open else column.systems[0]


def _calibrated(grids: Sequence[Grid | None]) -> Grid | None:
    return next((grid for grid in grids if grid and grid.unit != "px"), grids[0])
