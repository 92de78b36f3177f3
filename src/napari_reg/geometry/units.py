"""World units. "px" means that the image has no calibration."""

from typing import Literal

Unit = Literal["px", "um", "mm"]

MILLIMETRES: dict[Unit, float] = {"um": 1e-3, "mm": 1.0}


def conversion(source: Unit, target: Unit) -> float | None:
    """Return how many `target` units make one `source` unit, or None if either is uncalibrated."""
    if "px" in (source, target):
        return None
    return MILLIMETRES[source] / MILLIMETRES[target]


def symbol(unit: Unit) -> str:
    """Return the unit as users read it."""
    return "µm" if unit == "um" else unit
