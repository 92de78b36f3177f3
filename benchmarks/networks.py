"""The shipped networks, on subjects that they never saw.

    python benchmarks/networks.py [bent brains iterstop symmetric pose]

Times are medians over the pairs, verdict included, and leave out imports, file reading and the
first loading of the weights. greedy runs beside them, as in against_peers.py.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import peers
import SimpleITK as sitk
from cases import Case, bent, read_cases
from tables import row, table

import napari_reg as nr
from napari_reg.geometry import matrices
from napari_reg.quality.jacobian import folded_share
from napari_reg.stages import Linear, Network, Stage

Recipe = str | Sequence[Stage]


def registered(cases: list[Case], recipe: Recipe) -> list[nr.Result]:
    return [nr.register(c.fixed.replace(), c.moving.replace(), recipe, device="cpu") for c in cases]


def mean_dice(cases: list[Case], results: list[nr.Result]) -> float:
    return float(np.mean([case.dice(result.transform) for case, result in zip(cases, results)]))


def seconds(results: list[nr.Result]) -> float:
    return float(np.median([result.seconds for result in results]))


def bent_pairs() -> None:
    """Mean TRE after prealignment alone, and after the whole `network` preset.

    A bend can hide the pose from the prealignment, and no deformation mends that. So the pairs that
    it leaves within three times the bend are also shown on their own.
    """
    table("Set", "Pairs", "Prealigned", "`network`", "Removed", "Made worse", "Seconds")
    for name, unit, bend in (("shg-bf", "px", 10), ("mri-us", "mm", 4)):
        straight, random = list(read_cases(name)), np.random.default_rng(0)
        prealignment = nr.PRESETS["network"].stages_for(straight[0].fixed.ndim)[:-1]
        for label, cases in (("bent", [bent(c, random) for c in straight]), ("unbent", straight)):
            runs = registered(cases, prealignment), registered(cases, "network")
            errors = np.array(
                [[c.errors(r.transform).mean() for c, r in zip(cases, run)] for run in runs]
            )
            groups = {label: errors}
            if (is_lost := errors[0] > 3 * bend).any():
                called_ok = sum(result.status == "ok" for result in np.array(runs[1])[is_lost])
                groups[f"{label}, pose found ({called_ok} of the rest ok)"] = errors[:, ~is_lost]
            for group, (before, after) in groups.items():
                means = (f"{side.mean():.2f} {unit}" for side in (before, after))
                removed, worse = 1 - after.mean() / before.mean(), (after > before + 0.01).sum()
                took = f"{seconds(runs[1]):.2f}"
                row(f"{name}, {group}", len(before), *means, f"{removed:.0%}", worse, took)


def greedy(case: Case) -> tuple[float, float]:
    """Return greedy's seconds and Dice. A slice is given to it as a plain 2D array."""
    peer, grids = peers.greedy("NCC 2x2x2", affine=False), (case.fixed.grid, case.moving.grid)
    with tempfile.TemporaryDirectory() as scratch:
        if case.fixed.ndim == 3:
            took, transform = peer(case.fixed.path, case.moving.path, Path(scratch))
            return took, case.dice(transform)
        paths = Path(scratch, "fixed.mha"), Path(scratch, "moving.mha")
        for image, path in zip((case.fixed, case.moving), paths):
            sitk.WriteImage(sitk.GetImageFromArray(image.data.T), path)
        took, on_indices = peers.greedy("NCC 2x2", affine=False)(*paths, Path(scratch))
    return took, case.dice(
        lambda points: grids[1].index_to_world(on_indices(grids[0].world_to_index(points)))
    )


def brains() -> None:
    table("Set", "Method", "Dice", "Seconds", "Faster", "Called ok")
    for name in ("brain-2d", "brain-3d"):
        cases = list(read_cases(name))
        times, dice = np.transpose([greedy(case) for case in cases])
        row(name, "greedy", f"{dice.mean():.3f}", f"{np.median(times):.3f}", "", "")
        for preset in ("brain-network", "brain-polished", "brain"):
            registered(cases[:1], preset)
            results = registered(cases, preset)
            ok = f"{sum(result.status == 'ok' for result in results)} of {len(cases)}"
            took, overlap = seconds(results), f"{mean_dice(cases, results):.3f}"
            row(name, f"`{preset}`", overlap, f"{took:.3f}", f"{np.median(times) / took:.1f}x", ok)


def iterstop(weights: str = "brain", sets: Sequence[str] = ("brain-2d", "brain-3d")) -> None:
    """At most 10 runs a level, with each measure's usual threshold."""
    table("Set", "IterStop", "Dice", "Gain, points", "Mean runs a level, coarsest first", "Seconds")
    for name in sets:
        cases, single = list(read_cases(name)), None
        for measure in (None, "ncc", "mae", "mse", "psnr"):
            stage = Network(
                weights=weights, iterations=10 if measure else 1, stop_measure=measure or "ncc"
            )
            results = registered(cases, [stage])
            dice = mean_dice(cases, results)
            single = single or dice
            runs = np.mean([result.figures["iterations"] for result in results], axis=0)
            figures = (
                f"{dice:.3f}",
                f"{100 * (dice - single):+.1f}",
                ", ".join(f"{n:.1f}" for n in runs),
            )
            row(name, measure or "single pass", *figures, f"{seconds(results):.3f}")


def symmetric() -> None:
    """Each pair is registered both ways, and every pixel of the brain goes there and back."""
    table("brain-2d", "Dice", "Most folded cells", "Round trip, mean px", "Round trip, worst px")
    cases = list(read_cases("brain-2d"))
    for weights in ("symmetric", "brain"):
        there = registered(cases, [Network(weights=weights)])
        back = registered([Case(c.moving, c.fixed) for c in cases], [Network(weights=weights)])
        misses = []
        for case, forward, backward in zip(cases, there, back):
            index, grid = np.argwhere(case.fixed.data > 0), case.fixed.grid
            home = backward.transform(forward.transform(grid.index_to_world(index)))
            misses.extend(np.linalg.norm(grid.world_to_index(home) - index, axis=1))
        folded = max(folded_share(r.transform, c.fixed.grid) for c, r in zip(cases, there))
        trips = f"{np.mean(misses):.2g}", f"{np.max(misses):.2g}"
        row(f"`{weights}`", f"{mean_dice(cases, there):.3f}", f"{folded:.2%}", *trips)


def at_any_angle(hidden: float = 0.0) -> list[tuple[Case, float]]:
    """Return each pair three times, its moving slice turned and shifted, with the true angle.

    `hidden` is the share of the moving brain that a square at a random place in it blacks out.
    """
    random, found = np.random.default_rng(0), []
    for case in list(read_cases("brain-2d")) * 3:
        angle, grid = random.uniform(-180, 180), case.moving.grid
        turn = nr.Affine.similarity(angle).matrix[:2, :2]
        motion = nr.Affine(matrices.about(grid.centre, turn, random.uniform(-10, 10, 2)))
        onto = grid.padded(30)
        data = nr.resample(case.moving, motion.inverse(), onto=onto, fill=0).data
        brain = np.argwhere(data > 0)
        distances = np.abs(brain - brain[random.integers(len(brain))]).max(axis=1)
        data[tuple(brain[distances < np.quantile(distances, hidden)].T)] = 0
        found.append((Case(case.fixed, nr.Image(data, onto)), angle))
    return found


def rotation_errors(turned: list[tuple[Case, float]], recipe: Recipe) -> tuple[str, str, str]:
    """Return the mean and worst error in degrees, and how many are over 15."""
    results = registered([case for case, _ in turned], recipe)
    linears = np.array([result.transform.matrix[:2, :2] for result in results])
    turns = matrices.nearest_rotation(linears)
    angles = np.degrees(np.arctan2(turns[:, 1, 0], turns[:, 0, 0]))
    errors = np.abs((angles - [angle for _, angle in turned] + 180) % 360 - 180)
    return f"{errors.mean():.1f}", f"{errors.max():.1f}", f"{(errors > 15).sum()} of {len(errors)}"


def pose() -> None:
    """The slices are affinely aligned, so two people's differ by a degree or two as they are."""
    table("Hidden", "Method", "Mean error, degrees", "Worst", "Over 15 degrees")
    for hidden in (0.0, 0.2):
        turned = at_any_angle(hidden)
        row(f"{hidden:.0%}", "`pose-network`", *rotation_errors(turned, "pose-network"))
        climb = Linear(measure="mi", model="rigid"), Linear(measure="mi", levels=1)
        row(f"{hidden:.0%}", "mutual information", *rotation_errors(turned, climb))


if __name__ == "__main__":
    parts = {"bent": bent_pairs} | {f.__name__: f for f in (brains, iterstop, symmetric, pose)}
    for part in sys.argv[1:] or parts:
        parts[part]()
