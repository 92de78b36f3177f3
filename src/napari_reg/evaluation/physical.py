"""The scores of one pair, in its own world units."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.evaluation.scores import Evaluation, Score, mean_of
from napari_reg.evaluation.subject import Alignment, Subject, subject_of
from napari_reg.geometry import Grid, Image, Landmarks, Pair, units
from napari_reg.geometry.image import to_numpy
from napari_reg.inputs import header_transform, usable_landmarks
from napari_reg.io.files import real_path
from napari_reg.quality import (
    Evidence,
    Verdict,
    dice,
    judge,
    label_distances,
    regularity,
    target_registration_error,
)
from napari_reg.quality.accuracy import hardest_errors, labels_in
from napari_reg.quality.jacobian import inverse_consistency_errors
from napari_reg.quality.rivals import with_rivals
from napari_reg.quality.verdict import checked
from napari_reg.transforms import Affine, Transform, resample

MAX_LABEL_PIXELS = 300_000_000

DEFINITIONS = {
    "tre": "The mean distance, in the moving image, between a mapped fixed landmark and its "
    "partner. Pairs that the transform was fitted to are left out.",
    "tre30": "The same over the 30 % of the landmarks that began furthest apart.",
    "dice": "The mean overlap of the labels that both maps have, after nearest-neighbour warping.",
    "hd95": "For each label, the larger of the two one-way distances that 95 % of the surface's "
    "area lies within, in the fixed image; then the mean. A label that the warp loses counts as ∞.",
    "assd": "For each label, the mean distance between the two surfaces over the area of both; "
    "then the mean.",
    "sdlogj": "The standard deviation of the natural logarithm of the Jacobian determinant, by "
    "central differences, where that is above zero.",
    "ndv": "The non-diffeomorphic volume, which folds over (Liu et al., IJCV 2024), in the moving "
    "image.",
    "ndv_percent": "The same as a share of the volume looked at.",
    "ice": "The inverse-consistency error: the mean distance from its start at which a trip to the "
    "moving image and back ends.",
    "seconds": "The time that the registration took, without reading and writing.",
}


def evaluate(
    alignment: Alignment,
    fixed: Image | None = None,
    moving: Image | None = None,
    *,
    landmarks: Landmarks | None = None,
    labels: tuple[Any, Any] = (None, None),
    mask: Any = None,
    backward: Alignment | None = None,
    format: str | None = None,
) -> Evaluation:
    """Score a Result, a Transform, a result folder, or another tool's transform file.

    Several files are taken in turn, as in `read_transform`.
    fixed, moving: the pair. A result needs none, and label maps can stand in for them.
    landmarks: pairs for the TRE; by default, a result's own check pairs.
    labels: the fixed and the moving label map, for Dice, HD95 and ASSD.
    mask: where in the fixed image the Jacobian and the inverse consistency are measured.
    backward: a registration of the same pair the other way round, for the inverse consistency.
    format: how to read a transform file, as in `read_transform`.
    """
    if not isinstance(labels, tuple | list) or sum(own is None for own in labels) not in (0, 2):
        raise InputError("Only one label map is given; give both the fixed and the moving one.")
    subject = subject_of(alignment, fixed, moving, format, labels)
    pair, result = subject.pair, subject.result
    checks, notes = _checks(subject, landmarks)
    inside = None if mask is None else _on_grid(mask, pair.fixed.grid, "mask") != 0
    if inside is not None and not inside.any():
        raise InputError("The mask is empty; give one that is non-zero where the image counts.")
    scores = list(_landmark_scores(subject, checks))
    if labels[0] is not None:
        scores += _label_scores(subject, *labels)
    scores += _field_scores(subject, inside)
    back = backward and subject_of(backward, pair.moving.grid, pair.fixed.grid, format).transform
    scores.append(_consistency(subject, back or None, inside))
    if result and result.seconds:
        scores.append(Score("seconds", "Time", result.seconds, "s", result.device))
    verdict = _verdict(subject, checks)
    names = [image.name for image in (pair.moving, pair.fixed) if image.name]
    return Evaluation(
        real_path(subject.path).name if subject.path else " to ".join(names) or "Registration",
        {score.metric: score for score in scores},
        *(verdict[:2] if verdict else ("", "")),
        notes=tuple(notes),
        settings=_settings_of(subject),
        subject=lambda: subject,
    )


def _settings_of(subject: Subject) -> dict[str, str]:
    """Return what a reader needs to know to repeat the registration, as far as it is known."""
    report = subject.result.report() if subject.result else {}
    settings = {}
    for side, image in (("fixed", subject.pair.fixed), ("moving", subject.pair.moving)):
        grid = image.grid
        name = image.path.name if image.path else report.get("inputs", {}).get(side, image.name)
        order = slice(None, None, -1 if grid.frame == "raster" else 1)
        size = " × ".join(map(str, grid.shape[order])) + " pixels"
        spacing = " × ".join(f"{length:.4g}" for length in grid.spacing[order])
        size += " with no size" if grid.unit == "px" else f" of {spacing} {units.symbol(grid.unit)}"
        settings[side.title()] = f"{name}: {size}" if name else size
    if not report:
        return settings | ({"Transform": subject.path.name} if subject.path else {})
    settings["Preset"] = report["choice"] or report["preset"]
    for number, stage in enumerate(report["recipe"], 1):
        settings[f"Stage {number}"] = ", ".join(f"{key}={value}" for key, value in stage.items())
    versions = ", ".join(f"{name} {number}" for name, number in report["versions"].items())
    return settings | {"Registered with": f"{versions}, on {report['device']}"}


def _checks(subject: Subject, landmarks: Landmarks | None) -> tuple[Landmarks, list[str]]:
    """Return the pairs that can measure the transform, and notes on those that cannot."""
    own = subject.result.landmarks if subject.result else None
    pairs = usable_landmarks(own if landmarks is None else landmarks, subject.pair)
    checks = pairs.having("check")
    if own and (fitted := own.having("fit")) and checks:
        from scipy.spatial import KDTree

        gaps = KDTree(fitted.fixed).query(checks.fixed)[0]
        checks = checks.subset(gaps > 0.01 * subject.pair.fixed.grid.spacing.min())
    notes = []
    if unfit := len(pairs.having("fit", "check")) - len(checks):
        notes.append(f"{unfit} landmark pairs steered the fit, so they do not count for the TRE.")
    grids = subject.pair.fixed.grid, subject.pair.moving.grid
    if outside := (~(grids[0].contains(checks.fixed) & grids[1].contains(checks.moving))).sum():
        notes.append(f"{outside} of {len(checks)} landmark pairs lie outside the images.")
    return checks, notes


def _landmark_scores(subject: Subject, checks: Landmarks) -> Iterator[Score]:
    if checks:
        states = header_transform(subject.pair), subject.transform
        before, after = (target_registration_error(state, checks) for state in states)
        unit = units.symbol(subject.pair.moving.grid.unit)
        yield from tre_scores("TRE", unit, checks.ids, before, after)


def tre_scores(
    title: str, unit: str, ids: Any, before: np.ndarray, after: np.ndarray
) -> tuple[Score, Score]:
    earlier, now = (dict(zip(map(str, ids), errors.tolist())) for errors in (before, after))
    basis = f"{len(now)} landmarks; median {np.median(after):.3g}, worst {after.max():.3g}"
    hardest = hardest_errors(before, after)
    return (
        Score("tre", title, mean_of(now), unit, basis, now, mean_of(earlier), earlier),
        Score(
            "tre30",
            title.replace("TRE", "TRE30") if "TRE" in title else f"{title}30",
            float(hardest.mean()),
            unit,
            f"the {len(hardest)} that began furthest apart",
            before=float(hardest_errors(before, before).mean()),
        ),
    )


def _label_scores(subject: Subject, fixed_labels: Any, moving_labels: Any) -> list[Score]:
    pair = subject.pair
    fixed = _placed(fixed_labels, pair.fixed.grid, "fixed label map")
    moving = _placed(moving_labels, pair.moving.grid, "moving label map")
    shared = sorted(labels_in(fixed.data) & labels_in(moving.data))
    if not shared:
        raise InputError("The label maps have no label in common; give ones numbered alike.")
    unmoved, warped = (
        _warped(moving, state, fixed.grid) for state in (header_transform(pair), subject.transform)
    )
    before, after = (
        {str(label): overlaps[label] for label in shared}
        for overlaps in (dice(fixed.data, unmoved), dice(fixed.data, warped))
    )
    basis, unit = label_count(shared), units.symbol(fixed.grid.unit)
    scores = [Score("dice", "Dice", mean_of(after), "", basis, after, mean_of(before), before)]
    distances = label_distances(fixed.data, warped, fixed.grid, shared)
    for metric in ("hd95", "assd"):
        each = {str(label): getattr(found, metric) for label, found in distances.items()}
        scores.append(Score(metric, metric.upper(), mean_of(each), unit, basis, each))
    return scores


def label_count(labels: Sized) -> str:
    return f"{len(labels)} label{'s' * (len(labels) != 1)}"


def _field_scores(subject: Subject, mask: np.ndarray | None) -> list[Score]:
    pair = subject.pair
    found = regularity(subject.transform, pair.fixed.grid, mask)
    basis = "the whole fixed image" if mask is None else "the mask"
    unit = units.symbol(pair.moving.grid.unit) + "²³"[pair.ndim - 2]
    return [
        Score("sdlogj", "SDlogJ", found.sd_log_jacobian, "", basis),
        Score("ndv", "NDV", found.folded_volume, unit, basis),
        Score("ndv_percent", "NDV", 100 * found.folded_fraction, "%", basis),
    ]


def _consistency(subject: Subject, backward: Transform | None, mask: np.ndarray | None) -> Score:
    forward, fixed, moving = subject.transform, subject.pair.fixed.grid, subject.pair.moving.grid
    errors = inverse_consistency_errors(forward, backward or forward.inverse(), fixed, moving, mask)
    way_back = "the backward registration" if backward else "the transform's own inverse"
    # What is left below a thousandth of a pixel is rounding, and would only look like a finding.
    mean = (
        np.where(errors < 1e-3 * fixed.spacing.min(), 0, errors).mean() if len(errors) else np.nan
    )
    basis = f"{len(errors)} points, back through {way_back}"
    return Score("ice", "ICE", float(mean), units.symbol(fixed.unit), basis)


def _verdict(subject: Subject, checks: Landmarks) -> Verdict | None:
    if result := subject.result:
        verdict = Verdict(result.status, result.reason, result.figures)
    elif subject.has_images:
        try:
            pair, transform = replace(subject.pair, hinted=True), subject.transform
            verdict = judge(pair, transform, with_rivals(pair, transform, Evidence()))
        except InputError as error:  # such as a blank image, which can be scored all the same
            return Verdict("doubtful", str(error), {})
    else:
        return None
    can_check = {"tolerance", "scale"} <= verdict.figures.keys()
    return checked(verdict, subject.pair, subject.transform, checks) if can_check else verdict


def _placed(labels: Any, grid: Grid, what: str) -> Image:
    """Return labels in the world of `grid`: by their medical header, or else pixel for pixel."""
    own = labels.grid if isinstance(labels, Image) else None
    data = labels.data if own else labels
    if not (own and own.frame == grid.frame == "ras" and own.ndim == grid.ndim):
        own = grid
    if own.size > MAX_LABEL_PIXELS:
        raise InputError(
            f"The {what} is over the limit of {MAX_LABEL_PIXELS // 10**6} million pixels; "
            "evaluate a part of it, or use landmarks."
        )
    pixels = to_numpy(data)
    if pixels.shape != own.shape:
        raise InputError(
            f"The {what} has the shape {pixels.shape} but its image {own.shape}; "
            "give a one-channel one of the same size."
        )
    if pixels.dtype.kind == "f":
        pixels = np.where(np.isnan(pixels), 0, pixels)  # as many tools write the background
        if (pixels != np.rint(pixels)).any():
            raise InputError(
                f"The {what} has values that are not whole; give one with label numbers."
            )
    return Image(pixels, own, is_label=True, is_rgb=False)


def _on_grid(labels: Any, grid: Grid, what: str) -> np.ndarray:
    placed = _placed(labels, grid, what)
    return _warped(placed, header_transform(Pair(placed, placed)), grid)


def _warped(labels: Image, transform: Transform, onto: Grid) -> np.ndarray:
    is_still = isinstance(transform, Affine) and (transform.matrix == np.eye(onto.ndim + 1)).all()
    if is_still and labels.grid.matches(onto):
        return labels.data
    return resample(labels, transform, onto=onto).data
