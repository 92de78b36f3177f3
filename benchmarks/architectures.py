"""Networks against each other at equal, short training. It takes about 15 minutes of one core.

    python benchmarks/architectures.py FOLDER [kinds unsupervised steerable losses]

The weights are kept in FOLDER, so a second run only measures. Each is trained once, with seed 0.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from cases import DATA, Case, header_moved, read_cases
from networks import at_any_angle, iterstop, mean_dice, registered, rotation_errors, seconds
from tables import row, table

import napari_reg as nr
from napari_reg.geometry import matrices
from napari_reg.stages import Network, Pose
from napari_reg.training.deformation_setup import deformation_task
from napari_reg.training.loop import Task, train
from napari_reg.training.pose import PoseTask

SLICES = DATA / "brain-2d" / "train"


def trained(name: str, task: Callable[[], Task], steps: int) -> str:
    path = Path(sys.argv[1], f"{name}.safetensors")
    if not path.exists():
        list(train(task(), path, steps))
    return str(path)


def kinds() -> None:
    """1,000 steps on brain-2d/train with its labels; Dice on the brain-2d pairs."""
    table("Network", "Dice, single pass", "Dice, IterStop", "Seconds, single pass")
    cases = list(read_cases("brain-2d"))
    for kind in ("voxelmorph", "rp-net", "dual-prnet", "symmetric"):
        weights = trained(kind, partial(deformation_task, SLICES, architecture=kind), 1000)
        runs = [registered(cases, [Network(weights=weights, iterations=n)]) for n in (1, 10)]
        row(kind, *(f"{mean_dice(cases, run):.3f}" for run in runs), f"{seconds(runs[0]):.3f}")


def unsupervised() -> None:
    """IterStop as in its paper: on RP-Net trained without labels, here for 1,000 steps."""
    folder = Path(sys.argv[1], "unlabelled")
    shutil.copytree(SLICES, folder, ignore=shutil.ignore_patterns("*-labels*"), dirs_exist_ok=True)
    task = partial(deformation_task, folder, architecture="rp-net")
    iterstop(trained("rp-net-unsupervised", task, 1000), ["brain-2d"])


def steerable() -> None:
    """1,000 steps on upright simulated scans, with a coarse field; Dice on the brain-3d pairs.

    Both images of a pair are turned together, about an oblique axis.
    """
    from scipy.spatial.transform import Rotation

    def turned(case: Case, degrees: float) -> Case:
        turn = Rotation.from_rotvec(np.radians(degrees) * np.ones(3) / np.sqrt(3)).as_matrix()
        motion = nr.Affine(matrices.about(case.fixed.grid.centre, turn))
        for _ in range(2):
            case = header_moved(case, motion)
            case = Case(case.moving, case.fixed, labels=case.labels[::-1])
        return case

    table("Network", "Encoder", "Upright", "15 degrees", "30 degrees", "Seconds, upright")
    sets = [[turned(case, degrees) for case in read_cases("brain-3d")] for degrees in (0, 15, 30)]
    for kind in ("voxelmorph", "dual-prnet"):
        for encoder in ("plain", "steerable"):
            shape = {"architecture": kind, "steerable": encoder == "steerable", "stride": 2}
            task = partial(deformation_task, DATA / "label-maps", synthetic="same", max_turn=0)
            weights = trained(
                f"{kind}-{encoder}-3d", partial(task, **shape, widths=(16,) * 3), 1000
            )
            runs = [registered(cases, [Network(weights=weights)]) for cases in sets]
            dice = (f"{mean_dice(cases, run):.3f}" for cases, run in zip(sets, runs))
            row(kind, encoder, *dice, f"{seconds(runs[0]):.2f}")


def losses() -> None:
    """1,500 steps. As in the paper's ablation, step one alone is trained at any angle."""
    table("Training", "Mean error, degrees", "Worst", "Over 15 degrees")
    turned = at_any_angle()
    alone = {"first_step": 1, "first_turn": 180}
    for name, settings in {
        "equivariance": alone | {"losses": ["equivariance"]},
        "equivariance, size, anisotropy": alone
        | {"losses": ["equivariance", "size", "anisotropy"]},
        "equivariance, reference": alone | {"losses": ["equivariance", "reference"]},
        "equivariance, reference, size": alone | {"losses": ["equivariance", "reference", "size"]},
        "all four": alone,
        "all four, then step two": {},
    }.items():
        weights = trained(f"pose {name}", partial(PoseTask, SLICES, **settings), 1500)
        row(name, *rotation_errors(turned, [Pose(weights=weights)]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kinds, unsupervised, steerable, losses)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen]()
