"""What a user waits for: a cold command, files in to files out, with its peak memory.

python benchmarks/command_line.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cases import read_cases

import napari_reg as nr
from napari_reg.samples import SAMPLES


def show(title: str, *arguments: object, repeats: int = 3) -> None:
    runs = []
    for _ in range(repeats):
        began = time.perf_counter()
        command = [sys.executable, "-m", "napari_reg", *map(str, arguments)]
        # Through a small launcher, or the peak would be this process's own, inherited by the fork.
        report = "import resource as r; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        launcher = f"import subprocess as s; s.run({command!r}, check=True); {report}"
        output = subprocess.check_output([sys.executable, "-S", "-c", launcher], text=True)
        runs.append((time.perf_counter() - began, int(output.split()[-1])))
    seconds, peak = np.median(runs, axis=0)
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"| {title} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


def enlarged_sample(folder: Path, factor: int) -> list[Path]:
    sample, paths = SAMPLES["shg-bf"](seed=7), [folder / "shg.tif", folder / "he.tif"]
    for image, path in zip((sample.fixed, sample.moving), paths):
        grid = image.grid.resized(np.multiply(image.grid.shape, factor))
        nr.write_image(nr.resample(image, nr.Affine.identity(2), onto=grid), path)
    return paths


def main(folder: Path) -> None:
    print("| Command | Seconds | Peak MB |\n|---|---|---|")
    show("`--help`", "--help")
    for name in ("shg-bf-turned", "histology", "mri-us", "lung", "brain-3d"):
        case = next(read_cases(name))
        show(
            f"`register`, {name}",
            "register",
            case.fixed.path,
            case.moving.path,
            "--out",
            folder / name,
        )
    for factor in (4, 16):
        title = f"`register`, simulated SHG/BF of {512 * factor} px"
        show(
            title,
            "register",
            *enlarged_sample(folder, factor),
            "--out",
            folder / "large",
            repeats=1,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
