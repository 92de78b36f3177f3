"""Whether to trust a result."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

from napari_reg.geometry import Landmarks, Pair
from napari_reg.transforms import Transform

Status = Literal["ok", "doubtful", "failed"]


@dataclass(frozen=True)
class Evidence:
    """What a stage saw on its way, for the views and the verdict.

    `margin` is the score of the chosen pose over that of `runner_up`, the best different one.
    `matches` are the local matches that it rests on: inliers are "fit" and outliers "off".
    """

    margin: float | None = None
    runner_up: Transform | None = None
    matches: Landmarks | None = None
    fitted_locally: bool | None = None

    def updated(self, newer: Evidence) -> Evidence:
        found = {field.name: getattr(newer, field.name) for field in fields(newer)}
        return replace(self, **{name: value for name, value in found.items() if value is not None})


class Verdict(NamedTuple):
    status: Status
    reason: str
    figures: dict[str, Any]


def judge(
    pair: Pair, transform: Transform, evidence: Evidence, checks: Landmarks | None = None
) -> Verdict:
    """Measure `transform`, and say whether to trust it. `checks` are pairs that it never saw."""
    from napari_reg.quality.accuracy import error_summary, target_registration_error
    from napari_reg.quality.jacobian import folded_share
    from napari_reg.transforms import Affine

    figures: dict[str, Any] = {"margin": evidence.margin, "overlap": 1.0}
    figures["folded_share"] = folded_share(transform, pair.fixed.grid)
    if checks:
        figures["tre"] = {
            "unit": pair.moving.grid.unit,
            "pairs": len(checks),
            "before": error_summary(target_registration_error(Affine(pair.header_matrix), checks)),
            "after": error_summary(target_registration_error(transform, checks)),
        }
    return Verdict("doubtful", "Nothing in the images was checked.", figures)
