"""Real pairs made harder by simulation: rescaled, cropped, bent, turned or cut.

python benchmarks/hard_pairs.py [SEED]
"""

import sys

import numpy as np
from cases import bent, cropped, halved, read_cases, rescaled, resected, turned
from tables import row, table

import napari_reg as nr


def show(
    title: str,
    preset: str,
    accuracy: str,
    results: list[nr.Result],
    right: np.ndarray,
    wrong: np.ndarray,
) -> None:
    ok = np.array([result.status == "ok" for result in results])
    seconds = np.median([result.seconds for result in results])
    verdicts = (f"{(ok & own).sum()} of {own.sum()}" for own in (right, wrong))
    row(title, f"`{preset}`", accuracy, f"{seconds:.2f}", *verdicts)


def main(seed: int) -> None:
    table("Pairs", "Preset", "Accuracy", "Seconds", "Right and ok", "Wrong and ok")
    cores = [*read_cases("shg-bf"), *read_cases("shg-bf-turned")]
    for change in (rescaled, cropped, bent, halved):
        random = np.random.default_rng(seed)
        cases = [change(case, random) for case in cores]
        for preset in ("shg-bf", "auto"):
            results = [nr.register(case.fixed, case.moving, preset) for case in cases]
            errors = np.array([c.fixed_errors(r.transform).mean() for c, r in zip(cases, results)])
            accuracy = f"{(errors < 3).sum()} of {len(cases)} under 3 px"
            show(f"SHG/BF, {change.__name__}", preset, accuracy, results, errors < 3, errors >= 5)
    random = np.random.default_rng(seed)
    cases = [turned(case, random) for case in read_cases("histology") for _ in range(3)]
    for preset in ("histology", "auto"):
        results = [nr.register(case.fixed, case.moving, preset) for case in cases]
        errors = np.array([np.median(c.errors(r.transform)) for c, r in zip(cases, results)])
        accuracy = f"mean of median TRE {errors.mean():.1f} px"
        show("Histology, turned", preset, accuracy, results, errors < 15, errors >= 15)
    cases = [resected(case, random) for case in read_cases("mri-us")]
    results = [nr.register(case.fixed, case.moving) for case in cases]
    errors = np.array([c.errors(r.transform).mean() for c, r in zip(cases, results)])
    show(
        "MRI/iUS, with a cavity",
        "auto",
        f"mean TRE {errors.mean():.2f} mm",
        results,
        errors < 5,
        errors >= 5,
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
