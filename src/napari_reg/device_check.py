"""Check that a GPU gives what the CPU gives, and time both: `python -m napari_reg.device_check`.

It runs on simulated pairs, and needs only torch, numpy, scipy and pydantic.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable

import numpy as np

from napari_reg.registration import choose_device, register
from napari_reg.samples import SAMPLES
from napari_reg.samples.base import Sample
from napari_reg.samples.brains import brains

# The mean distance between the two results, in pixels, up to which they agree.
_AGREEMENT = 0.25


def check(samples: Iterable[Sample], device: str) -> bool:
    """Print a row for each sample, and say whether all agree."""
    print(f"| Preset | Shape | Seconds, cpu | Seconds, {device} | Apart, px | Agree |")
    print("|---" * 6 + "|")
    all_agree = True
    for sample in samples:
        fixed, moving, points = sample.fixed, sample.moving, sample.landmarks.fixed
        # The first run on each device pays for imports and for starting it.
        _, cpu, _, other = (
            register(fixed.replace(), moving.replace(), sample.preset, device=where)
            for where in ("cpu", "cpu", device, device)
        )
        gaps = np.linalg.norm(cpu.transform(points) - other.transform(points), axis=1)
        apart = gaps.mean() / moving.grid.spacing.min()
        agree = bool(apart < _AGREEMENT) and (other.status, other.device) == (cpu.status, device)
        all_agree &= agree
        print(
            f"| {sample.preset} | {'×'.join(map(str, fixed.grid.shape))} | {cpu.seconds:.3f} "
            f"| {other.seconds:.3f} | {apart:.3f} | {'yes' if agree else 'NO'} |",
            flush=True,
        )
    return all_agree


def main() -> None:
    device = choose_device()
    if device == "cpu":
        sys.exit("PyTorch finds no GPU; check its driver, and that this is not a CPU build.")
    sys.exit(not check((make() for make in (*SAMPLES.values(), brains)), device))


if __name__ == "__main__":
    main()
