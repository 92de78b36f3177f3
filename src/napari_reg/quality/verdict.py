"""Whether to trust a result. In doubt it says so: a wrong result called ok is the worst fault."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_reg.geometry import Landmarks, Pair, matrices, units
from napari_reg.geometry.appearance import preparation_for
from napari_reg.optimisation.scene import Scene
from napari_reg.quality.accuracy import error_summary, target_registration_error
from napari_reg.quality.evidence import Evidence
from napari_reg.quality.jacobian import folded_share
from napari_reg.quality.support import Support, is_free_form, measure_support
from napari_reg.transforms import Affine, Transform, fitting

Status = Literal["ok", "doubtful", "failed"]

SOME_AGREEMENT = 0.3
_CHANCE_MARGIN = 1.75  # which unrelated images seldom pass
MIN_AGREEING = 0.85
_MIN_OVERLAP = 0.25
# Two people's scans score about the same mirrored, give or take more on a slice.
_MIN_MIRROR_MARGIN = {2: 0.75, 3: 0.9}
_MIN_IF_TURNED_OVER = 1.1
_MAX_FOLDED = 0.001
_MAX_STRETCH = 1.5
_MAX_TRE_IN_TOLERANCES = 4


class Verdict(NamedTuple):
    status: Status
    reason: str
    figures: dict[str, Any]


def judge(pair: Pair, transform: Transform, evidence: Evidence) -> Verdict:
    """Say from the images alone whether to trust `transform`; `checked` adds the landmarks."""
    support = support_for(pair, transform, evidence)
    figures = _figures(pair, transform, evidence, support)
    faults = list(_faults(pair, figures, evidence, support))
    status, reason = (
        min(faults, key=lambda fault: fault[0] != "failed")
        if faults
        else ("ok", _praise(pair, figures, evidence, support))
    )
    return Verdict(status, reason, figures)


def checked(
    verdict: Verdict, pair: Pair, transform: Transform, checks: Landmarks | None
) -> Verdict:
    """Add the TRE at `checks` to the images' own verdict. They can lower it, but never raise it."""
    if not checks:
        return verdict
    before, after = (
        error_summary(target_registration_error(state, checks))
        for state in (Affine(pair.header_matrix), transform)
    )
    inside = pair.fixed.grid.contains(checks.fixed) & pair.moving.grid.contains(checks.moving)
    outside, unit = int((~inside).sum()), pair.moving.grid.unit
    tre = {"unit": unit, "pairs": len(checks), "outside": outside, "before": before, "after": after}
    figures: dict[str, Any] = {**verdict.figures, "tre": tre}
    symbol = units.symbol(unit)
    tolerance = figures["tolerance"] * figures["scale"] * matrices.mean_scale(pair.header_matrix)
    # Landmarks are not placed exactly, so a small rise or a few strays mean nothing.
    problem = ""
    if after["mean"] > before["mean"] + tolerance / 2:
        problem = (
            f"further apart than before ({after['mean']:.3g} {symbol}, from {before['mean']:.3g})"
        )
    elif after["median"] > _MAX_TRE_IN_TOLERANCES * tolerance:
        problem = f"{after['median']:.3g} {symbol} apart at the median"
    if not problem or verdict.status == "failed":
        return verdict._replace(figures=figures)
    advice = "look at both the overlay and the landmarks"
    if outside:
        advice = f"{outside} of {len(checks)} lie outside the images, so check their units"
    return Verdict("doubtful", f"The check landmarks are {problem}; {advice}.", figures)


def _praise(pair: Pair, figures: dict[str, Any], evidence: Evidence, support: Support) -> str:
    lead = ""
    if evidence.margin:
        lead = f"This position scores {evidence.margin:.1f} times the next best, and "
    return (
        f"{lead}{support.agreeing:.0%} of the regions with structure match within "
        f"{_length(support.tolerance, pair)}.{_damage(pair, support)}"
    ) + " The moving image is mirrored." * figures["mirrored"]


def _damage(pair: Pair, support: Support) -> str:
    """Name a patch that is too small to lower the verdict. A few stray regions mean nothing."""
    if np.count_nonzero(support.damage) < 4:
        return ""
    share = max(float(np.mean(support.damage > 0)), 0.01)
    place = ", ".join(f"{value:.0f}" for value in support.points[support.damage.argmax()])
    return (
        f" About {share:.0%} are unreliable, as at a tear or fold; look near ({place}) "
        f"{units.symbol(pair.fixed.grid.unit)}."
    )


def support_for(pair: Pair, transform: Transform, evidence: Evidence) -> Support:
    """Return the support that a stage has measured for this very transform, or measure it."""
    seen = evidence.support
    return seen if seen and seen.transform is transform else measure_support(pair, transform)


def _figures(
    pair: Pair, transform: Transform, evidence: Evidence, support: Support
) -> dict[str, Any]:
    grid = pair.fixed.grid
    points = support.points if len(support.points) else grid.resized([4] * pair.ndim).points()
    points = points.reshape(-1, pair.ndim)
    # The linear part over the structure, unless that is too flat to show it.
    points = np.concatenate([points, points.mean(axis=0) + (grid.corners - grid.centre) / 8])
    overall = fitting.fit_matrices("affine", points, transform(points))
    stretches = np.linalg.svd(overall[:-1, :-1], compute_uv=False)
    return {
        "margin": evidence.margin,
        "clear_margin": evidence.clear_margin,
        "mirror_margin": evidence.mirror_margin,
        "tolerance": support.tolerance,
        "agreeing": support.agreeing,
        "disagreeing": support.disagreeing,
        "overlap": max(Scene(pair, transform, preparation_for(pair)).overlap),
        "scale": float(matrices.mean_scale(overall) / matrices.mean_scale(pair.header_matrix)),
        "stretch": float(stretches[0] / max(stretches[-1], 1e-9)),
        "mirrored": bool(np.linalg.det(overall) < 0),
        "turned_over": bool(np.trace(matrices.nearest_rotation(overall[:-1, :-1])) < pair.ndim - 2),
        "folded_share": folded_share(transform, grid),
    }


def _faults(
    pair: Pair, figures: dict[str, Any], evidence: Evidence, support: Support
) -> Iterator[tuple[Status, str]]:
    """Yield what speaks against the result, the most telling first."""
    if figures["overlap"] < _MIN_OVERLAP:
        yield (
            "failed" if figures["overlap"] < 0.05 else "doubtful",
            f"Only {figures['overlap']:.0%} of the smaller image overlaps the other; "
            "check that they show the same place.",
        )
    if evidence.margin is not None and not evidence.stands_out:
        is_chance = evidence.margin < _CHANCE_MARGIN and not pair.hinted
        if is_chance and support.agreeing < SOME_AGREEMENT and support.settled < MIN_AGREEING:
            yield (
                "failed",
                "No position stands out and the images do not match; check that they show the same "
                "place and that their pixel sizes are right, or add a few landmarks.",
            )
        yield (
            "doubtful",
            f"Another position fits {'better' if evidence.margin < 1 else 'almost as well'}; "
            "look at the overlay, and add a few landmarks if it is wrong.",
        )
    # A head's two sides are nearly alike, so a mirror image passes for it, or for it turned over.
    least = _MIN_IF_TURNED_OVER if figures["turned_over"] else _MIN_MIRROR_MARGIN[pair.ndim]
    if (evidence.mirror_margin or np.inf) < least:
        yield (
            "doubtful",
            f"The mirror image fits {'better' if figures['mirror_margin'] < 1 else 'as well'}, so "
            "left and right may be swapped; check the orientation of both scans.",
        )
    if figures["folded_share"] > _MAX_FOLDED:
        yield (
            "doubtful",
            f"The transform folds over {figures['folded_share']:.1%} of the image; "
            "look for swapped landmarks, or make it smoother.",
        )
    if support.disagreeing > 1 - MIN_AGREEING:
        offset = float(np.median(support.offsets[support.offsets > support.tolerance]))
        yield (
            "doubtful",
            f"{support.disagreeing:.0%} of the regions match about {_length(offset, pair)} away "
            "from where they are; add landmarks there, or allow a deformation.",
        )
    if support.agreeing < MIN_AGREEING:
        share = f"Only {support.agreeing:.0%}" if support.agreeing >= 0.01 else "None"
        yield (
            "doubtful",
            f"{share} of the regions have structure that confirms the alignment; "
            "check it by eye or with landmarks.",
        )
    if is_free_form(support.transform) and evidence.margin is None:
        yield (
            "doubtful",
            "No other position was tried, and a deformation can make unrelated images agree; "
            "check by eye, or start with a search.",
        )
    if pair.is_calibrated and not 1 / _MAX_STRETCH < figures["scale"] < _MAX_STRETCH:
        yield (
            "doubtful",
            f"The moving image is {figures['scale']:.2g} times the size that its header implies; "
            "check both pixel sizes.",
        )
    if figures["stretch"] > _MAX_STRETCH:
        yield (
            "doubtful",
            f"The image is stretched {figures['stretch']:.1f} times more one way than another; "
            "check the pixel sizes and the overlay.",
        )


def _length(length: float, pair: Pair) -> str:
    return f"{float(f'{length:.2g}'):g} {units.symbol(pair.fixed.grid.unit)}"
