"""How well whole slides are aligned, all over the tissue: python benchmarks/slides.py [SIDE]

The two-scanner pair is real, and is compared with an affine that was fitted to its cell centres.
The other pair is simulated: one section in two stains, turned and bent by a known transform, and
written as JPEG pyramids of SIDE pixels, by default 16,000. `everything.py` has time and memory.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import DATA
from tables import row, table

import napari_reg as nr
from napari_reg.samples.slide import slide_pair


def show(title: str, result: nr.Result, errors: np.ndarray) -> None:
    figures = (f"{error:.2f}" for error in np.percentile(errors, (50, 99, 100)))
    row(title, result.status, *figures, f"{result.seconds:.1f}")


def two_scanners() -> None:
    paths = [DATA / f"formats/wsi/cytology-{name}" for name in ("aperio.svs", "axioscan.tif")]
    rows = (DATA / "formats/expected.tsv").read_text(encoding="utf-8").splitlines()
    known = json.loads(next(line for line in rows if "axioscan" in line).split("\t")[-1])
    affine = nr.Affine(np.vstack([known["aperio_xy_to_this_xy"], [0, 0, 1]]))
    result = nr.register(*map(nr.read_image, paths))
    points = result.fixed_grid.resized((40, 40)).points()
    errors = np.linalg.norm(result.transform(points) - affine(points), axis=-1)
    show("Two scanners, 5,000 px", result, errors)


def simulated(side: int, folder: Path) -> None:
    pair = slide_pair(side)
    paths = [
        nr.write_image(image, folder / f"{name}.ome.tif")
        for name, image in (("he", pair.fixed), ("ihc", pair.moving))
    ]
    result = nr.register(*map(nr.read_image, paths))
    show(f"Simulated, {side:,} px", result, pair.errors(result.transform))


if __name__ == "__main__":
    table("Pair", "Status", "Median error, px", "At 99 %", "Worst", "Seconds")
    if DATA.exists():
        two_scanners()
    with tempfile.TemporaryDirectory() as scratch:
        simulated(int(sys.argv[1]) if sys.argv[1:] else 16_000, Path(scratch))
