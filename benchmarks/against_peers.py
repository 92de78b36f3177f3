"""Accuracy and time beside the peer to beat, pair by pair in one run.

    python benchmarks/against_peers.py [SET ...]

Each set runs with its named preset and with `auto`, with no masks. Times are medians over the
pairs, verdict included, and leave out imports and file reading, as the peers' do.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers
from cases import Case, read_cases
from peers import PointMap
from tables import row, table
from xfeat_peer import xfeat

import napari_reg as nr
from napari_reg.quality import non_diffeomorphic_volume

Outcomes = list[tuple[Case, PointMap]]


def under(limit: float) -> Callable[[Outcomes], str]:
    def summary(outcomes: Outcomes) -> str:
        errors = np.array([case.errors(transform).mean() for case, transform in outcomes])
        count = f"{(errors < limit).sum()} of {len(errors)} under {limit} px"
        return f"{count}, median {np.median(errors):.2f} px"

    return summary


def mean_of_medians(outcomes: Outcomes) -> str:
    medians = [np.median(case.errors(transform)) for case, transform in outcomes]
    return f"mean of median TRE {np.mean(medians):.1f} px"


def mean_tre(outcomes: Outcomes) -> str:
    errors = [case.errors(transform).mean() for case, transform in outcomes]
    worst = f", worst case {max(errors):.2f} mm" if len(errors) > 1 else ""
    return f"mean TRE {np.mean(errors):.2f} mm{worst}"


def mean_dice(outcomes: Outcomes) -> str:
    text = f"Dice {np.mean([case.dice(transform) for case, transform in outcomes]):.3f}"
    if not isinstance(outcomes[0][1], nr.Transform):
        return text
    folded = max(
        non_diffeomorphic_volume(transform, case.fixed.grid, case.fixed.data > 0)
        for case, transform in outcomes
    )
    return f"{text}, non-diffeomorphic volume {100 * folded:.4f} %"


@dataclass(frozen=True)
class Contest:
    data: str
    presets: tuple[str, ...]
    peer_name: str
    peer: peers.Peer
    summary: Callable[[Outcomes], str]


CONTESTS = {
    "shg-bf": Contest("shg-bf", ("shg-bf", "auto"), "elastix", peers.elastix, under(3)),
    "shg-bf-turned": Contest(
        "shg-bf-turned", ("shg-bf", "auto"), "elastix", peers.elastix, under(3)
    ),
    "keypoints": Contest("shg-bf-turned", ("keypoints",), "XFeat", xfeat, under(5)),
    "histology": Contest(
        "histology",
        ("histology", "auto"),
        "greedy",
        peers.greedy("NCC 4x4", affine=True, smoothing="-s 10vox 2vox"),
        mean_of_medians,
    ),
    "mri-us": Contest("mri-us", ("mri-us", "auto"), "NiftyReg", peers.niftyreg, mean_tre),
    "brain-3d": Contest(
        "brain-3d", ("brain", "auto"), "greedy", peers.greedy("NCC 2x2x2", affine=False), mean_dice
    ),
    "lung": Contest(
        "lung", ("lung", "auto"), "greedy", peers.greedy("NCC 2x2x2", affine=True), mean_tre
    ),
}


def run(name: str, contest: Contest) -> None:
    cases = list(read_cases(contest.data))
    runs: dict[str, list[tuple[float, PointMap]]] = {contest.peer_name: []}
    verdicts: dict[str, list[str]] = {preset: [] for preset in contest.presets}
    nr.register(cases[0].fixed, cases[0].moving, contest.presets[0])  # imports
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            runs[contest.peer_name].append(
                contest.peer(case.fixed.path, case.moving.path, Path(scratch))
            )
        for preset in contest.presets:
            result = nr.register(case.fixed.replace(), case.moving.replace(), preset, device="cpu")
            runs.setdefault(preset, []).append((result.seconds, result.transform))
            verdicts[preset].append(result.status)
    theirs = np.median([seconds for seconds, _ in runs[contest.peer_name]])
    for method, found in runs.items():
        seconds = np.median([seconds for seconds, _ in found])
        accuracy = contest.summary(
            [(case, transform) for case, (_, transform) in zip(cases, found)]
        )
        ours = method in verdicts
        cells = [name, f"`{method}`" if ours else method, accuracy, f"{seconds:.2f}"]
        cells += (
            [f"{theirs / seconds:.1f}x", f"{verdicts[method].count('ok')} of {len(cases)}"]
            if ours
            else ["", ""]
        )
        row(*cells)


if __name__ == "__main__":
    table("Set", "Method", "Accuracy", "Seconds", "Faster", "Called ok")
    for chosen in sys.argv[1:] or CONTESTS:
        run(chosen, CONTESTS[chosen])
