"""The figures that say how good a state is."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from napari_reg.geometry import Image, Landmarks, Pair, units
from napari_reg.geometry.appearance import is_ct
from napari_reg.inputs import header_transform
from napari_reg.quality import error_summary, folded_share, target_registration_error
from napari_reg.transforms import Transform
from napari_reg.workspace.alignment import left_out
from napari_reg.workspace.state import State

Kind = Literal["check", "left out", "residual", ""]
_SAMPLES = 250_000


@dataclass(frozen=True, eq=False)
class Measures:
    """Distances are in `unit`, one per pair of `state`, and NaN where there is none.

    `kinds` says what each of `errors` is. `tre` rests on the pairs of kind `basis`, which is never
    "residual". `before` is over the same pairs, under the headers or the state compared with.
    `floor` is how far two annotators disagree.
    """

    state: State
    unit: str
    errors: np.ndarray
    errors_before: np.ndarray
    kinds: tuple[Kind, ...]
    suspicious: np.ndarray
    basis: Kind
    tre: dict[str, float] | None
    before: dict[str, float] | None
    residual: float | None
    floor: dict[str, float] | None
    folded: float

    @property
    def suspicious_ids(self) -> set[str]:
        return {name for name, odd in zip(self.state.landmarks.ids, self.suspicious) if odd}


def measure(
    state: State, pair: Pair, against: State | None = None, *, samples: int = _SAMPLES
) -> Measures:
    """Measure `state`, looking for folds at about `samples` places at most."""
    landmarks = state.landmarks
    roles = np.where(landmarks.complete, np.array(landmarks.roles, str), "")
    errors = _errors(state.transform, landmarks)
    before = _errors(against.transform if against else header_transform(pair), landmarks)

    kinds = np.where(landmarks.complete, "check", "").astype(object)
    fitted = (roles == "fit") & (state.fitted is not None)
    if state.fitted in (None, "local"):
        fitted |= state.steered(landmarks)
    kinds[fitted] = "residual"
    residual = float(errors[fitted].mean()) if fitted.any() else None
    unseen = np.full(len(landmarks), np.nan)
    unseen[roles == "fit"] = left_out(state, pair)
    known = np.isfinite(unseen)
    errors[known], kinds[known] = unseen[known], "left out"

    counted = (kinds == "check") & (roles == "check")
    if not counted.any():
        counted = known if known.any() else (kinds == "check") & (roles == "fit")
    pixel = pair.moving.grid.spacing.max()
    return Measures(
        state=state,
        unit=units.symbol(pair.moving.grid.unit),
        errors=errors,
        errors_before=before,
        kinds=tuple(kinds),
        suspicious=_stand_out(np.where(roles == "off", np.nan, errors), pixel),
        basis=kinds[counted][0] if counted.any() else "",
        tre=_summary(errors[counted]),
        before=_summary(before[counted]),
        residual=residual,
        floor=_summary(_disagreement(state)),
        folded=folded(state, pair, samples),
    )


def has_data(image: Image, world: np.ndarray) -> np.ndarray:
    """Return where `image` was measured: a medical scan is zero outside its fan or body."""
    grid, inside = image.grid, image.is_valid_at(world)
    if grid.frame == "raster" or image.mask is not None:
        return inside
    index = np.rint(grid.world_to_index(world)).astype(int).clip(0, np.array(grid.shape) - 1)
    if not isinstance(image.data, np.ndarray) or is_ct(image):  # in CT, zero is water
        return inside
    values = image.data[tuple(np.moveaxis(index, -1, 0))]
    return inside & np.nan_to_num(values).reshape(*inside.shape, -1).any(axis=-1)


def _errors(transform: Transform, landmarks: Landmarks) -> np.ndarray:
    errors, complete = np.full(len(landmarks), np.nan), landmarks.complete
    if complete.any():
        errors[complete] = target_registration_error(transform, landmarks.subset(complete))
    return errors


def _summary(distances: np.ndarray) -> dict[str, float] | None:
    return error_summary(distances) | {"pairs": len(distances)} if len(distances) else None


def _stand_out(errors: np.ndarray, pixel: float) -> np.ndarray:
    """Mark errors of several pixels that are also several times the usual one."""
    known = errors[np.isfinite(errors)]
    limit = max(3 * np.median(known), 2 * pixel) if len(known) >= 4 else np.inf
    return errors > limit


def _disagreement(state: State) -> np.ndarray:
    """Compare what each annotator's pair leaves unexplained, as their fixed points may differ."""
    if state.second is None:
        return np.empty(0)
    sets = [pairs.having("fit", "check") for pairs in (state.landmarks, state.second)]
    shared = sorted(set(sets[0].ids) & set(sets[1].ids))
    if not shared:
        return np.empty(0)
    first, second = (pairs.subset([pairs.ids.index(name) for name in shared]) for pairs in sets)
    carried = state.transform(second.fixed) - state.transform(first.fixed)
    return np.linalg.norm(second.moving - first.moving - carried, axis=1)


def folded(state: State, pair: Pair, samples: int = _SAMPLES) -> float:
    """Return the share of the fixed image's measured part that turns inside out."""
    return folded_share(state.transform, pair.fixed.grid, partial(has_data, pair.fixed), samples)
