"""A small simulated study in CurveAlign's two folders."""

import csv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import tifffile

import napari_reg as nr
from napari_reg.samples import shg_bf
from napari_reg.stages import Linear

QUICK = (Linear(levels=1, megapixels=0.005),)


@cache
def _core():
    sample = shg_bf()
    fixed = sample.fixed.grid.world_to_index(sample.landmarks.fixed)[:, ::-1] / 2
    moving = sample.moving.grid.world_to_index(sample.landmarks.moving)[:, ::-1] / 2
    return sample.fixed.data[::2, ::2], sample.moving.data[::2, ::2], fixed, moving


def truth():
    """Matching x, y pixels in the SHG and in the H&E of a core that is not mirrored."""
    return _core()[2:]


def add_core(root, name, *, mirrored=False, has_collagen=True):
    shg, stain, *_ = _core()
    if not has_collagen:
        shg = np.random.default_rng(0).poisson(0.05, shg.shape).astype(shg.dtype)
    for folder, pixels in (("SHG", shg), ("HE", stain[:, ::-1] if mirrored else stain)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(root / folder / f"{name}.tif", pixels)
    return root / "SHG", root / "HE"


def run(*arguments, **options):
    """Return the batch, and the names of the pairs that were worked on."""
    seen = []
    batch = nr.register_batch(*arguments, on_progress=seen.append, **options)
    return batch, sorted(progress.row.name for progress in seen if progress.row)


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8-sig") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def fix(batch, pair):
    shift = nr.Affine.translation([3, 4]).with_units("px", "px")
    batch.save_fix(pair, replace(batch.result(pair), transform=shift, preset="by hand"))


class Threads(ThreadPoolExecutor):
    """Stands in for the worker processes, which take seconds to start."""

    size = 1

    def __init__(self, *_):
        super().__init__(1)

    def close(self):
        self.shutdown(cancel_futures=True)
