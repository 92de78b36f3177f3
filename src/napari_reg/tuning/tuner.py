"""Searches on some pairs, and keeps what it found only if the other pairs bear it out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Image, Pair, units
from napari_reg.presets import recipe_for
from napari_reg.recipes import write_preset
from napari_reg.shapes import stage_of
from napari_reg.stages import Progress, Stage
from napari_reg.tuning.examples import Example, Measure, Score, read_examples
from napari_reg.tuning.optimiser import ConformalOptimiser, Proposal
from napari_reg.tuning.space import Space

MAX_EVALUATIONS = 500
# Losses are logs of the error over the default's. One disaster must not flatten the others.
_WORST_LOSS = math.log(3)
_MAX_FOLDED = 0.001


class Trial(NamedTuple):
    """One recipe's mean error on the tuning pairs, infinite if it broke down or folded.

    `interval` is the error that was foreseen, and `best` the least error so far.
    """

    number: int
    recipe: tuple[Stage, ...]
    error: float
    best: float
    interval: tuple[float, float] | None


class Comparison(NamedTuple):
    """The mean errors of the default and of the best recipe that the search found."""

    pairs: tuple[str, ...]
    default: float
    found: float


@dataclass(frozen=True)
class Tuned:
    """`recipe` is the default unless what was found is no worse on the held-out pairs as well."""

    recipe: tuple[Stage, ...]
    default: tuple[Stage, ...]
    measure: str
    trials: tuple[Trial, ...]
    tuning: Comparison | None = None
    held_out: Comparison | None = None

    @property
    def gain(self) -> float:
        """The share by which `recipe` lowers the error on the held-out pairs."""
        if self.recipe == self.default or not self.held_out:
            return 0.0
        return 1 - self.held_out.found / self.held_out.default

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """The old and new value of each changed setting, by its name for `--set`."""
        methods = [stage.method for stage in self.default]
        return {
            f"{old.method if methods.count(old.method) == 1 else number}.{name}": (value, now)
            for number, (old, new) in enumerate(zip(self.default, self.recipe), 1)
            for name, value in old
            if (now := getattr(new, name)) != value
        }

    @property
    def summary(self) -> str:
        if not (self.tuning and self.held_out):
            return "Nothing was shown to be better than the default settings, so they are kept."
        tuning, held_out = (
            f"{one.default:.3g} to {one.found:.3g} on {len(one.pairs)} {kind} pair"
            + "s" * (len(one.pairs) > 1)
            for one, kind in ((self.tuning, "tuning"), (self.held_out, "held-out"))
        )
        went = f"{self.measure} went from {tuning}"
        if math.isinf(self.held_out.found):
            return f"{went}, but a held-out pair folded or failed, so the defaults are kept."
        went += f", and from {held_out}"
        if self.recipe == self.default:
            return f"{went}. That is no gain, so the default settings are kept."
        return f"{went}: a gain of {self.gain:.1%} on what the search did not see."

    def save(self, path: str | Path) -> Path:
        """Write a preset for `read_recipe`, `--recipe` and the dock."""
        notes = {"summary": self.summary, "evaluations": len(self.trials), "gain": self.gain}
        return write_preset(self.recipe, path, tuning=notes | {"changes": self.changes})


class _Stopped(Exception):
    pass


class Tuner:
    """Tunes `preset` (a name or stages) on `pairs` (a table's path, or Examples).

    A third of the pairs is held out. Each of the `evaluations` registers all the others.
    """

    def __init__(
        self,
        pairs: str | Path | Sequence[Example],
        preset: str | Sequence[Stage] = "auto",
        *,
        evaluations: int = 30,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        if not 2 <= evaluations <= MAX_EVALUATIONS:
            raise InputError(
                f"{evaluations} evaluations cannot be made; give 2 to {MAX_EVALUATIONS}."
            )
        examples = read_examples(pairs) if isinstance(pairs, str | Path) else list(pairs)
        self.measure = _measure_of(examples)
        self.space = Space(_recipe(preset, examples[0]))
        self.evaluations, self.trials, self._device = evaluations, list[Trial](), device
        self._optimiser = ConformalOptimiser(len(self.space.knobs), self.space.snapped, seed)
        order = np.random.default_rng(seed).permutation(len(examples))
        held = set(order[: max(1, round(len(examples) / 3))].tolist())
        self._tuning = [one for row, one in enumerate(examples) if row not in held]
        self._held_out = [one for row, one in enumerate(examples) if row in held]
        self._stops, self._units = 0, set[Any]()

    @property
    def measure_title(self) -> str:
        is_shapes = not isinstance(self._tuning[0].moving, Image)  # whose unit is seldom known
        unit = "".join(f" ({units.symbol(unit)})" for unit in self._units if not is_shapes)
        return f"Mean TRE{unit}" if self.measure == "landmarks" else "1 − Dice"

    def stop(self) -> None:
        """End the search at its next step, from any thread. A second call also ends the check."""
        self._stops += 1

    def run(self, on_trial: Callable[[Trial], object] = lambda trial: None) -> Tuned:
        """Search, then check on the held-out pairs. Ctrl-C acts as `stop`."""
        default = self.space.recipe
        with self._stoppable():
            # First, so that a bad pair is reported before the search and not after it.
            held_out = self._scores(default, self._held_out)
            self._search(on_trial)
        best = min(self.trials, key=lambda trial: trial.error, default=None)
        outcome = default, default, self.measure_title, tuple(self.trials)
        if not best or best.number == 1:
            return Tuned(*outcome)
        if (found := self._checked(best.recipe, held_out)) is None:  # so not to be trusted
            return Tuned(*outcome)
        tuning = Comparison(_names(self._tuning), self.trials[0].error, best.error)
        check = Comparison(_names(self._held_out), _mean(held_out), found)
        return Tuned(best.recipe if found < check.default else default, *outcome[1:], tuning, check)

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.stop()
        except _Stopped:
            pass

    def _checked(self, recipe: Sequence[Stage], defaults: list[Score]) -> float | None:
        """Return the error on the held-out pairs, which only a second stop prevents."""
        while self._stops < 2:
            with self._stoppable():
                return self._error(recipe, self._held_out, defaults, patience=1)
        return None

    def _search(self, on_trial: Callable[[Trial], object]) -> None:
        defaults = self._scores(self.space.recipe, self._tuning)
        scale = error = best = _mean(defaults)
        proposal, recipe = Proposal(self.space.default), self.space.recipe
        for number in range(1, self.evaluations + 1):
            if number > 1:
                proposal = self._optimiser.propose()
                recipe = self.space.recipe_at(proposal.place)
                error = self._error(recipe, self._tuning, defaults)
            self._optimiser.observe(proposal, loss_of(error, scale))
            best, ends = min(best, error), proposal.interval
            interval = ends and (scale * math.exp(ends[0]), scale * math.exp(ends[1]))
            self.trials.append(Trial(number, recipe, error, best, interval))
            on_trial(self.trials[-1])

    def _error(
        self,
        recipe: Sequence[Stage],
        pairs: list[Example],
        defaults: list[Score],
        patience: int = 0,
    ) -> float:
        """A lower error is no gain if it is bought with folds."""
        try:
            scores = self._scores(recipe, pairs, patience)
        except (InputError, np.linalg.LinAlgError, MemoryError, RuntimeError):
            # The default worked, so these settings are at fault. The search so far must survive.
            return math.inf
        limits = (max(default.folded_share, _MAX_FOLDED) for default in defaults)
        folds = any(score.folded_share > limit for score, limit in zip(scores, limits))
        return math.inf if folds else _mean(scores)

    def _scores(
        self, recipe: Sequence[Stage], pairs: list[Example], patience: int = 0
    ) -> list[Score]:
        def check_stop(progress: Progress) -> None:
            if self._stops > patience:
                raise _Stopped

        scores = []
        for pair in pairs:
            try:
                scores.append(pair.score(recipe, self.measure, check_stop, self._device))
            except InputError as error:
                raise InputError(f"{pair.name or 'A pair'}: {error}") from None
        if self.measure == "landmarks":
            self._units |= {score.unit for score in scores}
            if len(self._units) > 1:
                raise InputError("The pairs' errors have different units; give all a pixel size.")
        return scores


def tune(
    pairs: str | Path | Sequence[Example],
    preset: str | Sequence[Stage] = "auto",
    *,
    on_trial: Callable[[Trial], object] = lambda trial: None,
    **options: Any,
) -> Tuned:
    """Return the best settings of `preset` for pairs like these. `Tuner` lists the options."""
    return Tuner(pairs, preset, **options).run(on_trial)


def loss_of(error: float, default: float) -> float:
    return min(math.log((error + 1e-12) / (default + 1e-12)), _WORST_LOSS)


def _measure_of(examples: Sequence[Example]) -> Measure:
    if len(examples) < 2:
        raise InputError("Tuning needs at least two pairs, as some are held out; add another.")
    for measure in ("landmarks", "labels"):
        if all(example.has(measure) for example in examples):
            return measure
    raise InputError(
        "Tuning needs check landmarks for every pair, or else labels for every pair; "
        "add the column 'landmarks', or 'fixed_labels' and 'moving_labels'."
    )


def _recipe(preset: str | Sequence[Stage], first: Example) -> Sequence[Stage]:
    are_images = isinstance(first.fixed, Image) and isinstance(first.moving, Image)
    if are_images and preset != "shapes":
        return recipe_for(preset, Pair(first.fixed, first.moving))[1]
    return (stage_of(preset),)


def _mean(scores: list[Score]) -> float:
    return float(np.mean([score.error for score in scores]))


def _names(pairs: list[Example]) -> tuple[str, ...]:
    return tuple(pair.name for pair in pairs)
