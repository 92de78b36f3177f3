"""Whole slides: time, accuracy and peak memory, each step in a fresh process.

python benchmarks/slides.py [--side 40000] [--folder DIR]

The two-scanner pair is real, and is compared all over the image with an affine that was fitted to
its cell centres. The other pair is simulated: one section in two stains, turned and bent by a
known transform. It is written once, as JPEG pyramids, and kept in the folder. "First view" opens
both files and draws a 1200 px overlay of the whole slide. Times include reading, but not Python's
imports. The default side is small enough for a quick run; the targets are for 40,000.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from cases import DATA

import napari_reg as nr
from napari_reg.samples.slide import slide_pair
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import Look, Painter


def first_view(paths: list[Path]) -> str:
    pair = nr.Pair(*map(nr.read_image, paths))
    grid = pair.fixed.grid.resized((1200, 1200))
    plane = Plane((1200, 1200), grid.index_to_world([0, 0]), grid.affine[:2, :2].T)
    Painter(pair).scene("overlay", plane, nr.Affine(pair.header_matrix), Look())
    return ""


def align(paths: list[Path], saved: Path) -> str:
    result = nr.register(*map(nr.read_image, paths))
    nr.write_transform(result.transform, saved)
    return result.status


def write(paths: list[Path], saved: Path) -> str:
    fixed, moving = map(nr.read_image, paths)
    warped = nr.resample(moving, nr.read_transform(saved), onto=fixed.grid)
    size = nr.write_image(warped, saved.with_name("warped.ome.tif")).stat().st_size
    return f"{size / 1e6:.0f} MB file"


def generate(side: int, paths: list[Path]) -> str:
    pair = slide_pair(side)
    for image, path in zip((pair.fixed, pair.moving), paths):
        if not path.exists():
            nr.write_image(image, path)
    return ""


def _timed(step: object, *arguments: object) -> tuple[str, float, float, float]:
    import torch  # noqa: F401

    began, used = time.perf_counter(), time.process_time()
    note = step(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return note, time.perf_counter() - began, time.process_time() - used, megabytes


def measure(step: object, *arguments: object) -> tuple[str, float, float, float]:
    # From a server that has loaded nothing, or the peak would start at this process's own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_timed, step, *arguments).result()


def show(title: str, outcome: str, seconds: float, cpu: float, megabytes: float) -> None:
    print(f"| {title} | {seconds:.1f} | {cpu:.1f} | {megabytes:.0f} | {outcome} |", flush=True)


def summary(status: str, errors: np.ndarray) -> str:
    median, most, worst = np.percentile(errors, (50, 99, 100))
    return f"{status}; error {median:.2f} px median, {most:.2f} at 99 %, {worst:.2f} worst"


def two_scanners(saved: Path) -> None:
    paths = [DATA / f"formats/wsi/cytology-{name}" for name in ("aperio.svs", "axioscan.tif")]
    rows = (DATA / "formats/expected.tsv").read_text(encoding="utf-8").splitlines()
    known = json.loads(next(row for row in rows if "axioscan" in row).split("\t")[-1])
    affine = nr.Affine(np.vstack([known["aperio_xy_to_this_xy"], [0, 0, 1]]))
    status, *costs = measure(align, paths, saved)
    points = nr.read_image(paths[0]).grid.resized((40, 40)).points()
    errors = np.linalg.norm(nr.read_transform(saved)(points) - affine(points), axis=-1)
    show("Two scanners, 5,000 px: align", summary(status, errors), *costs)


def simulated(side: int, folder: Path, saved: Path) -> None:
    paths = [folder / f"{name}-{side}.ome.tif" for name in ("he", "ihc")]
    measure(generate, side, paths)
    title = f"Simulated, {side:,} px"
    show(f"{title}: first view", *measure(first_view, paths))
    status, *costs = measure(align, paths, saved)
    errors = slide_pair(side).errors(nr.read_transform(saved))
    show(f"{title}: align", summary(status, errors), *costs)
    note, *costs = measure(write, paths, saved)
    show(f"{title}: write", f"{side**2 / 1e6 / costs[0]:.0f} megapixels a second; {note}", *costs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--side", type=int, default=16_000)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "slide-pairs"))
    options = parser.parse_args()
    print("| Step | Seconds | CPU seconds | Peak MB | Outcome |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if DATA.exists():
            two_scanners(Path(scratch, "transform.npz"))
        simulated(options.side, options.folder, Path(scratch, "transform.npz"))
