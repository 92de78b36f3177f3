"""A small simulated study in CurveAlign's two folders."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import tifffile

from napari_reg.samples import shg_bf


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


class Threads(ThreadPoolExecutor):
    """Stands in for the worker processes, which take seconds to start."""

    size = 1

    def __init__(self, *_):
        super().__init__(1)

    def close(self):
        self.shutdown(cancel_futures=True)
