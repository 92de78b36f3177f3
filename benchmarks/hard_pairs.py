"""Real pairs made harder by simulation: rescaled, cropped, bent and turned.

python benchmarks/hard_pairs.py [SEED]
"""

import sys

import numpy as np
from cases import bent, cropped, read_cases, rescaled, turned

import napari_reg as nr


def main(seed: int) -> None:
    print("| Pairs | Preset | Accuracy | Seconds | Right and ok | Wrong and ok |")
    print("|---|---|---|---|---|---|")
    cores = [*read_cases("shg-bf"), *read_cases("shg-bf-turned")]
    for change in (rescaled, cropped, bent):
        random = np.random.default_rng(seed)
        cases = [change(case, random) for case in cores]
        for preset in ("shg-bf", "auto"):
            results = [nr.register(case.fixed, case.moving, preset) for case in cases]
            errors = np.array([c.fixed_errors(r.transform).mean() for c, r in zip(cases, results)])
            ok = np.array([result.status == "ok" for result in results])
            print(
                f"| SHG/BF, {change.__name__} | `{preset}` | {(errors < 3).sum()} of {len(cases)} "
                f"under 3 px | {np.median([result.seconds for result in results]):.2f} | "
                f"{(ok & (errors < 3)).sum()} | {(ok & (errors >= 5)).sum()} |",
                flush=True,
            )
    random = np.random.default_rng(seed)
    cases = [turned(case, random) for case in read_cases("histology") for _ in range(3)]
    for preset in ("histology", "auto"):
        results = [nr.register(case.fixed, case.moving, preset) for case in cases]
        errors = np.array([np.median(c.errors(r.transform)) for c, r in zip(cases, results)])
        ok = np.array([result.status == "ok" for result in results])
        print(
            f"| Histology, turned | `{preset}` | mean of median TRE {errors.mean():.1f} px, "
            f"{len(cases)} pairs | {np.median([result.seconds for result in results]):.2f} | "
            f"{(ok & (errors < 15)).sum()} | {(ok & (errors >= 15)).sum()} |"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
