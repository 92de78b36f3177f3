"""How often a wrong result is called ok, and how often a right one is.

    python benchmarks/verdict.py [SEED]

Unrelated pairs go through `auto`, which tries every start that it has. Misaligned pairs are the
ground truth moved by a known amount and then only judged, with no stage to mend them.
"""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from cases import Case, header_moved, read_cases
from tables import row, table

import napari_reg as nr
from napari_reg.transforms import fit_transform

Random = np.random.Generator


def direction(random: Random, ndim: int) -> np.ndarray:
    vector = random.normal(size=ndim)
    return vector / np.linalg.norm(vector)


def misaligned(
    cases: list[Case], distance: float, each: int, random: Random
) -> Iterator[nr.Result]:
    """Shift, turn or scale the truth until the mean TRE is `distance`."""
    for case, kind in itertools.product(cases, range(each)):
        ndim, points = case.fixed.ndim, case.landmarks.fixed
        truth = fit_transform("affine" if ndim == 2 else "rigid", case.landmarks)
        turn = (direction(random, 3) if ndim == 3 else random.choice([-1, 1])) * (kind % 3 == 1)
        shift, growth = direction(random, ndim) * (kind % 3 == 0), 0.01 * (kind % 3 == 2)
        for size in np.arange(0.05, 100, 0.05):
            error = nr.Affine.similarity(
                turn * size, 1 + growth * size, shift * size, points.mean(0)
            )
            if case.errors(truth @ error).mean() >= distance:
                break
        yield nr.register(case.fixed, case.moving, [], initial=truth @ error)


def unrelated(
    fixed: list[Case], moving: list[Case], count: int, random: Random
) -> Iterator[nr.Result]:
    pairs = [(a, b) for a in fixed for b in moving if a.fixed.path != b.fixed.path]
    for number in np.resize(random.permutation(len(pairs)), count):
        first, second = pairs[number]
        if first.fixed.ndim == 3:  # in the same place, but turned
            centre = second.moving.grid.centre
            turn = direction(random, 3) * random.uniform(0, 45)
            motion = nr.Affine.similarity(turn, 1, first.fixed.grid.centre - centre, centre)
            second = header_moved(replace(second, landmarks=first.landmarks), motion)
        yield nr.register(first.fixed, second.moving)


def split(cases: list[Case], right: float, wrong: float) -> tuple[list[nr.Result], list[nr.Result]]:
    """Register the cases, and return the right results and the wrong ones."""
    results = [nr.register(case.fixed, case.moving) for case in cases]
    errors = [case.errors(result.transform).mean() for case, result in zip(cases, results)]
    return (
        [result for result, error in zip(results, errors) if error < right],
        [result for result, error in zip(results, errors) if error >= wrong],
    )


def far_headers(cases: list[Case], random: Random) -> list[Case]:
    def motion(case: Case) -> nr.Affine:
        turn, shift = 20 * direction(random, 3), 20 * direction(random, 3)
        return nr.Affine.similarity(turn, 1, shift, case.landmarks.moving.mean(axis=0))

    return [header_moved(case, motion(case)) for case in cases for _ in range(4)]


def show(title: str, results: Iterator[nr.Result] | list[nr.Result]) -> None:
    counts = Counter(result.status for result in results)
    row(title, counts["ok"], counts["doubtful"], counts["failed"])


def main(random: Random) -> None:
    cores, sections = list(read_cases("shg-bf-turned")), list(read_cases("histology"))
    sweeps = list(read_cases("mri-us"))
    subjects = sweeps[::3]
    table("Results", "ok", "doubtful", "failed")
    show("Right: SHG/BF, under 3 px", split([*read_cases("shg-bf"), *cores], 3, 5)[0])
    show("Right: MRI/iUS, under 5 mm", split(sweeps, 5, 5)[0])
    right, wrong = split(far_headers(subjects, random), 5, 5)
    show("Right: MRI/iUS from headers 20 mm and 20° off", right)
    show("Wrong: MRI/iUS from headers 20 mm and 20° off", wrong)
    show("Wrong: SHG/BF 5 px off", misaligned(cores, 5, 6, random))
    show("Wrong: MRI/iUS 5 mm off", misaligned(subjects, 5, 15, random))
    show("Wrong: SHG with another core's H&E", unrelated(cores, cores, 42, random))
    show("Wrong: a lung section with a core's H&E", unrelated(sections, cores, 8, random))
    show("Wrong: ultrasound with another patient's MRI", unrelated(subjects, subjects, 24, random))
    show(
        "Wrong: chest CT with a brain",
        unrelated([*read_cases("lung")], [*read_cases("brain-3d")], 1, random),
    )


if __name__ == "__main__":
    main(np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 1))
