"""The table's rows, and the worst gaps in it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tables import row, table

from timing.feature import WAYS, Feature
from timing.measuring import Measured, Outcome

_WORST = 6


class Row(NamedTuple):
    name: str
    feature: Feature
    size: str
    outcomes: dict[str, Outcome]  # by way, of those that ran

    def measured(self, *ways: str) -> Iterator[tuple[str, Measured]]:
        return ((way, own) for way in ways if isinstance(own := self.outcomes.get(way), Measured))


def show_headings(ways: list[str]) -> None:
    table("Feature", "Input", *(WAYS[way] for way in ways), *["Which peer"] * ("peer" in ways))


def show(own: Row, ways: list[str]) -> None:
    cells = (_cell(own.outcomes.get(way, "–")) for way in ways)
    name = own.name + ", a step" * (own.feature.steps > 1)
    row(name, own.size, *cells, *[own.feature.baseline] * ("peer" in ways))


def show_gaps(features: list[list[Row]]) -> list[str]:
    """Print the gaps of each feature's small and large row, and return what failed or is late."""
    rows = [own for sizes in features for own in sizes]
    steps = [
        (f"{small.name}, {WAYS[way]}", before, after)
        for small, large in (sizes for sizes in features if len(sizes) == 2)
        for way, before in small.measured("python", "cli", "dock")
        for _, after in large.measured(way)
    ]
    _rank(
        "Slowest against its peer: Python's time over the peer's",
        "{:.2f}×",
        (
            (
                ours.seconds / theirs.seconds,
                f"{own.name}, {own.size}, {own.feature.baseline}"
                + f"; {ours.error} against {theirs.error}" * bool(ours.error),
            )
            for own in rows
            for _, ours in own.measured("python")
            for _, theirs in own.measured("peer")
        ),
    )
    for way in ("cli", "dock"):
        _rank(
            f"Dearest over Python: what the {WAYS[way]} adds to the whole job",
            "{:+.2f} s",
            (
                (
                    (other.seconds - plain.seconds) * own.feature.steps,
                    f"{own.name}, {own.size} ({other.seconds / plain.seconds:.1f}×)",
                )
                for own in rows
                for _, plain in own.measured("python")
                for _, other in own.measured(way)
            ),
        )
    for figure, title in (("seconds", "time"), ("megabytes", "peak memory")):
        _rank(
            f"Worst growth of {title}, for ten times the input",
            "{:.1f}×",
            ((getattr(new, figure) / getattr(old, figure), what) for what, old, new in steps),
        )
    late = [
        f"{small.name}: the cold command took {cold.seconds:.2f} s, over its {limit} s"
        for small, *_ in features
        for _, cold in small.measured("cli")
        if (limit := small.feature.limit) and cold.seconds > limit
    ]
    return late + [
        f"{own.name}, {own.size}, {WAYS[way]}: {outcome}"
        for own in rows
        for way, outcome in own.outcomes.items()
        if isinstance(outcome, str) and outcome.startswith("FAILED")
    ]


def _cell(outcome: Outcome) -> str:
    if isinstance(outcome, str):
        return outcome[:70]
    seconds = f"{outcome.seconds:.{3 if outcome.seconds < 0.1 else 2}f} s"
    return ", ".join(filter(None, (seconds, f"{outcome.megabytes:.0f} MB", outcome.error)))


def _rank(title: str, form: str, gaps: Iterable[tuple[float, str]]) -> None:
    if worst := sorted(gaps, reverse=True)[:_WORST]:
        print(f"\n**{title}**\n")
        for gap, what in worst:
            print(f"- {form.format(gap)} {what}")
