"""Whether to trust an alignment of shapes. Close points alone prove little: any shape can be
stretched onto any other, and in a crowd every point has a neighbour."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from napari_reg.geometry import Unit, units
from napari_reg.pointsets.cloud import Cloud, tree_of
from napari_reg.pointsets.flow import Flow
from napari_reg.pointsets.search import TIE, Found
from napari_reg.pointsets.working import Working
from napari_reg.quality import Status, Verdict, folded_share

_MIN_MATCHED, _ENTIRELY, _HOPELESS = 0.9, 0.985, 0.4
# By whether there are labels, which vouch that the parts belong together.
_MAX_STRAIN = {False: 0.125, True: 0.25}
_MIN_CONFIRMED = {False: 0.85, True: 0.5}
# By whether the points fill space, where a deformation alone brings strangers to about 0.55.
_MAX_CHANCE = {False: 0.7, True: 0.45}
_MAX_FOLDED, _MAX_SCALE = 0.001, 1.5
# Below this margin the mirror image clearly fits better. Shapes in two poses stay above it.
_MIRRORED = 0.8
# Fewer points than this can be bent near any others, so must meet within this share of a tolerance.
_FEW, _CLOSE = 30, 0.07
_PROBES, _REGION = 20_000, 25


def measured(working: Working, found: Found, flow: Flow) -> dict[str, Any]:
    """Return the figures of an alignment, with lengths in the moving shape's units."""
    sketch, moving = working.fixed.sketch, working.moving.sketch.whole
    pose, radius = found.pose, working.moving.radius
    fixed = sketch.whole.at(flow.moved(sketch.whole.points)).mapped(pose)
    tolerance = max(1.25 * fixed.spacing, 1.25 * moving.spacing, 0.03)
    own, other = (side[:: 1 + len(side) // _PROBES] for side in (fixed, moving))
    there, back = moving.nearest(own)[0], fixed.nearest(other)[0]
    matched = {"fixed": there < tolerance, "moving": back < tolerance}
    is_crowd = sketch.is_filled and not fixed.is_labelled
    # Probed from the sparser side, all of whose points can have a partner.
    if fixed.spacing >= moving.spacing:
        probes, target = own[matched["fixed"]], moving
    else:
        probes, target = other[matched["moving"]], fixed
    if is_crowd:
        # Whole steps lay a lattice on itself, which matters unless the user chose the pose.
        shifts = _steps_in(target) * (1.5 if working.is_guided else 1)
    else:
        shifts = 2 * tolerance * np.vstack([np.eye(fixed.ndim), -np.eye(fixed.ndim)])
    chance = _over_chance(probes, target, shifts)
    samples = sketch.samples.at(flow.moved(sketch.samples.points)).mapped(pose)
    scale, strain = sketch.stretch(samples.points, moving.nearest(samples)[0] < tolerance)
    return {
        "tolerance": tolerance * radius,
        "matched": {side: float(near.mean()) for side, near in matched.items()},
        "confirmed": float((chance < _MAX_CHANCE[is_crowd]).mean()),
        "mean_distance": float(there.mean() + back.mean()) / 2 * radius,
        "hd95": float(max(np.percentile(side, 95) for side in (there, back))) * radius,
        "strain": strain,
        "scale": scale / working.stated_scale,
        "mirrored": bool(np.linalg.det(pose) < 0),
        "labelled": fixed.is_labelled,
        "filled": is_crowd,
        "points": min(len(fixed), len(moving)),
        "collinear": any(_is_collinear(side) for side in (sketch.samples, moving)),
        "margin": found.margin,
        "mirror_margin": found.mirror_margin,
        "cost": found.cost,
        # Field by field: where limbs turn far, no lattice can follow them all at once.
        "folded_share": max((folded_share(one, one.grid) for one in flow.fields), default=0.0),
    }


def _is_collinear(cloud: Cloud) -> bool:
    return cloud.ndim == 3 and bool(cloud.widths[1] < 0.01 * cloud.widths[2])


def _steps_in(crowd: Cloud) -> np.ndarray:
    """Return the way from the middle point to some near it, which stays within a flat crowd."""
    middle = crowd.nearest(crowd.at(crowd.centres()))[1]
    around = crowd.nearest(crowd[middle], min(9, len(crowd)))[1][0]
    return crowd.points[around[3:]] - crowd.points[around[0]]


def _over_chance(matched: Cloud, other: Cloud, shifts: np.ndarray) -> np.ndarray:
    """Return, region by region, the distance to `other` over what it is after the `shifts`."""
    if len(matched) < 2:
        return np.ones(1)
    matched = matched[:: 1 + len(matched) // 2000]
    aside = other.nearest(matched.at(matched.points + shifts[:, None]))[0]
    regions = tree_of(matched.points).query(matched.points, min(_REGION, len(matched)))[1]
    here, exact = np.median(other.nearest(matched)[0][regions], axis=1), 0.02 * other.spacing
    return np.maximum(here, exact) / max(np.median(aside), exact)


def judge(figures: dict[str, Any], unit: Unit | None, is_calibrated: bool) -> Verdict:
    tolerance = float(f"{figures['tolerance']:.2g}")  # which :g then spells without an exponent
    within = f"{tolerance:g} {units.symbol(unit) if unit else 'units'}"
    if faults := list(_faults(figures, within, is_calibrated)):
        return Verdict(*min(faults, key=lambda fault: fault[0] != "failed"), figures)
    low, high = sorted(figures["matched"].values())
    shares = f"{low:.0%} of the points"
    if low < _MIN_MATCHED:
        shares = f"The shapes overlap in part: {high:.0%} of one and {low:.0%} of the other"
    reason = f"{shares} match within {within}, with a mean strain of {figures['strain']:.0%}."
    if unshared := figures["unshared_labels"]:
        listed = ", ".join(map(str, unshared[:5])) + " and more" * (len(unshared) > 5)
        reason += f" Left out, as only one shape has them: the labels {listed}."
    if _is_resized(figures):
        reason += f" The moving shape is {figures['scale']:.4g} times the size."
    if _mirror_is_below(TIE, figures):
        reason += " The mirror image fits as well, so this does not confirm left and right."
    return Verdict("ok", reason + " The moving shape is mirrored." * figures["mirrored"], figures)


def _mirror_is_below(margin: float, figures: dict[str, Any]) -> bool:
    return figures["mirror_margin"] is not None and figures["mirror_margin"] < margin


def _is_resized(figures: dict[str, Any]) -> bool:
    return not 1 / _MAX_SCALE < figures["scale"] < _MAX_SCALE


def _faults(
    figures: dict[str, Any], within: str, is_calibrated: bool
) -> Iterator[tuple[Status, str]]:
    """Yield what speaks against the result, the most telling first."""
    (least, matched), strain = sorted(figures["matched"].values()), figures["strain"]
    if _mirror_is_below(_MIRRORED, figures):
        yield (
            "doubtful",
            "The mirror image fits better, so left and right may be swapped; "
            "check that the axes of both shapes have the same order and direction.",
        )
    # A crowd's points confirm each other one by one, however little of it overlaps.
    # Otherwise both shapes must be covered, or one of them entirely.
    is_covered = least >= _MIN_MATCHED or matched >= _ENTIRELY
    if not (matched > 0.1 if figures["filled"] else is_covered):
        yield (
            "failed" if matched < _HOPELESS else "doubtful",
            f"Only {matched:.0%} of one shape and {least:.0%} of the other match within {within}; "
            "unless they overlap only that much, check that they are the same thing.",
        )
    if strain > (limit := _MAX_STRAIN[figures["labelled"]]):
        yield (
            "failed" if strain > 2 * limit else "doubtful",
            f"The shapes meet only at a mean strain of {strain:.0%}; "
            "check that they are the same thing, or add a few landmarks.",
        )
    if figures["confirmed"] < _MIN_CONFIRMED[figures["labelled"]]:
        yield (
            "doubtful",
            f"In {1 - figures['confirmed']:.0%} of the regions the points are hardly closer than "
            "by chance; check that they mark the same things, or add a few landmarks.",
        )
    is_close = figures["mean_distance"] < _CLOSE * figures["tolerance"]
    if figures["points"] < _FEW and not (is_close or figures["labelled"]):
        yield (
            "doubtful",
            f"As few as {figures['points']} points can come this close by chance; "
            "look at the result, or give more points.",
        )
    if figures["collinear"]:
        yield (
            "doubtful",
            "The points lie on one line, so the turn about it is unknown; add points off the line.",
        )
    if figures["margin"] is not None and figures["margin"] < TIE:
        yield (
            "doubtful",
            "Another pose fits almost as well, as happens with symmetric shapes; "
            "look at the result, and add a few landmarks if it is wrong.",
        )
    if figures["folded_share"] > _MAX_FOLDED:
        yield (
            "doubtful",
            f"The transform folds over {figures['folded_share']:.1%} of the space round the "
            "shape, so do not warp images with it; a higher regularisation may help.",
        )
    if is_calibrated and _is_resized(figures):
        yield (
            "doubtful",
            f"The moving shape is {figures['scale']:.4g} times the size of the fixed one; "
            "check both units.",
        )
