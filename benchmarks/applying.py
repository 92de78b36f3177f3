"""Applying other tools' transforms: a field to a brain volume, and a warp to cell outlines.

python benchmarks/applying.py [--cells N]

The field is simulated, has a vector for every voxel of a real brain-3d volume, and is saved as
ANTs saves its warps. Both programs use the same number of threads, and each time is the median of
three runs in a warm process. The cells are simulated 32-sided outlines with a class and a colour,
on a slide 100,000 pixels wide; their time is that of one run from GeoJSON file to GeoJSON file.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

import napari_reg as nr
from napari_reg import io

BRAINS = Path(__file__).parents[2] / "shared" / "data" / "brain-3d"


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def smooth_warp(grid: nr.Grid, nodes: int, mean_length: float) -> nr.Transform:
    lattice = grid.resized([nodes] * grid.ndim)
    noise = np.random.default_rng(0).normal(size=(grid.ndim, *lattice.shape))
    vectors = ndimage.gaussian_filter(noise, nodes / 16, axes=range(1, grid.ndim + 1))
    vectors *= mean_length / np.linalg.norm(vectors, axis=0).mean()
    return nr.DisplacementField(lattice, vectors)


def brain(folder: Path) -> None:
    files, warp = (BRAINS / "0455.nii.gz", BRAINS / "0456.nii.gz"), folder / "warp.nii.gz"
    fixed, moving = map(nr.read_image, files)
    nr.write_transform(smooth_warp(fixed.grid, 32, 3.0), warp, fixed, moving)

    def our_inputs() -> tuple[nr.Image, nr.Image, nr.Transform]:
        pair = [nr.read_image(file) for file in files]
        return *pair, nr.read_transform(warp, *pair)

    def their_inputs() -> tuple[sitk.Image, sitk.Image, sitk.Transform]:
        field = sitk.DisplacementFieldTransform(sitk.ReadImage(warp, sitk.sitkVectorFloat64))
        return *map(sitk.ReadImage, files), field

    def ours(fixed: nr.Image, moving: nr.Image, transform: nr.Transform) -> nr.Image:
        return nr.resample(moving, transform, onto=fixed.grid)

    def theirs(fixed: sitk.Image, moving: sitk.Image, transform: sitk.Transform) -> sitk.Image:
        return sitk.Resample(moving, fixed, transform)

    own, other, out = our_inputs(), their_inputs(), folder / "out.nii.gz"
    apart = np.abs(ours(*own).data - sitk.GetArrayFromImage(theirs(*other)).T.astype(float)).max()
    rows = {
        "In memory": (lambda: ours(*own), lambda: theirs(*other)),
        "Files to file": (
            lambda: nr.write_image(ours(*our_inputs()), out),
            lambda: sitk.WriteImage(theirs(*their_inputs()), out),
        ),
    }
    shape = " × ".join(map(str, fixed.grid.shape))
    print(f"| A field on {shape} voxels | napari-reg (s) | SimpleITK (s) |\n|---|---|---|")
    for title, jobs in rows.items():
        print(f"| {title} | {seconds(jobs[0]):.2f} | {seconds(jobs[1]):.2f} |", flush=True)
    print(f"\nThe images differ by {apart:.1g} grey levels at most.\n")


def cells(folder: Path, count: int) -> None:
    slide, rng = nr.Grid.upright((80_000, 100_000), 0.25, unit="um"), np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    properties = {"objectType": "cell", "classification": {"name": "Tumor", "color": [200, 0, 0]}}
    with (folder / "cells.geojson").open("w") as file:
        for number, centre in enumerate(rng.uniform(0, slide.shape[::-1], (count, 2))):
            ring = (centre + circle * rng.uniform(20, 30, (32, 1))).round(2).tolist()
            geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(("," if number else "[") + json.dumps(feature))
        file.write("]")
    transform = nr.Affine.similarity(8, centre=slide.centre) @ smooth_warp(slide, 256, 100.0)

    def carry(way: nr.Transform) -> None:
        found = io.read_annotations(folder / "cells.geojson")
        io.write_annotations(io.carry_annotations(found, way, slide, slide), folder / "out.geojson")

    print(f"| {count:,} cell outlines | Seconds |\n|---|---|")
    for title, way in (("Fixed to moving", transform), ("Moving to fixed", transform.inverse())):
        print(f"| {title} | {seconds(lambda way=way: carry(way), 1):.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    count = parser.parse_args().cells
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(torch.get_num_threads())
    with tempfile.TemporaryDirectory() as scratch:
        brain(Path(scratch))
        cells(Path(scratch), count)
