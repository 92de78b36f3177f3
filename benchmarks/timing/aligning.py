"""Finding an alignment: of images, slides, landmarks, shapes and whole studies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import napari_reg as nr
from timing.feature import Case, Feature

PointMap = Callable[[np.ndarray], np.ndarray]


def mean_miss(transform: PointMap, truth: Path) -> float:
    fixed, moving = np.load(truth)
    return np.linalg.norm(transform(fixed) - moving, axis=1).mean()


@dataclass(frozen=True)
class Register(Feature):
    """`baseline` is a key of `_run_peer`'s table."""

    preset: str = "auto"

    def error(self, case: Case, answer: PointMap) -> str:
        unit = "mm" if np.load(case["truth"]).shape[-1] == 3 else "px"
        return f"{mean_miss(answer, case['truth']):.2f} {unit}"

    def python(self, case: Case) -> PointMap:
        pair = case.read_pair()
        with case.timed():
            return _transform_of(nr.register(*pair, self.preset), case)

    def cli(self, case: Case) -> PointMap:
        case.command("register", *case.paths, "--preset", self.preset, "--out", case.out)
        return _transform_of(nr.load_result(case.out), case)

    def dock(self, case: Case) -> PointMap:
        dock = case.workbench()
        dock.registering.preset.setCurrentText(self.preset)
        case.press(dock.registering.go)
        return _transform_shown(dock, case)

    def peer(self, case: Case) -> PointMap:
        return _run_peer(self.baseline, case, *case.paths)


class RegisterSlides(Register):
    def peer(self, case: Case) -> PointMap:
        small = _run_peer("greedy, 2D", case, case["small-fixed"], case["small-moving"])
        zoom = nr.read_image(case["fixed"]).grid.shape[0] / 700
        return lambda points: (small((points + 0.5) / zoom - 0.5) + 0.5) * zoom - 0.5


class Landmarks(Register):
    """A thin-plate spline through the pairs, and the image warped by it."""

    def python(self, case: Case) -> PointMap:
        (fixed, moving), pairs = case.read_pair(), nr.read_landmarks(case["pairs"])
        with case.timed():
            result = nr.register(fixed, moving, "landmarks", landmarks=pairs)
            result.warp(moving)
        return _transform_of(result, case)

    def cli(self, case: Case) -> PointMap:
        options = "--preset", "landmarks", "--landmarks", case["pairs"], "--out", case.out
        case.command("register", *case.paths, *options)
        return _transform_of(nr.load_result(case.out), case)

    def dock(self, case: Case) -> PointMap:
        dock = case.workbench()
        case.press(dock.landmarks.load, case["pairs"])
        return _transform_shown(dock, case)

    def peer(self, case: Case) -> PointMap:
        import tifffile
        from scipy import interpolate, ndimage

        moving, sites = tifffile.imread(case["moving"]), np.load(case["sites"])
        with case.timed():
            spline = interpolate.RBFInterpolator(*sites, kernel="thin_plate_spline")
            index = spline(np.indices(moving.shape[:2])[::-1].reshape(2, -1).T).T[::-1]
            for colour in np.moveaxis(moving, -1, 0):
                ndimage.map_coordinates(colour, index, order=1)
        return spline


class Shapes(Register):
    def python(self, case: Case) -> PointMap:
        pair = [nr.read_shape(path) for path in case.paths]
        with case.timed():
            return _transform_of(nr.register_points(*pair), case)

    def dock(self, case: Case) -> PointMap:
        dock = case.window.dock("Shapes")
        case.window.clear()
        for path in case.paths:
            case.window.viewer.add_points(nr.read_shape(path).points[:, ::-1], size=1)
        case.window.wait()
        case.press(dock.go, dock=dock)
        return _transform_of(dock.report.outcome.result, case)

    def peer(self, case: Case) -> PointMap:
        from pycpd import DeformableRegistration

        fixed, moving = (nr.read_shape(path).points[:1000] for path in case.paths)
        radius = np.sqrt(moving.var(axis=0).sum())  # the scale that suits its defaults best
        with case.timed():
            moved = DeformableRegistration(X=moving / radius, Y=fixed / radius).register()[0]
        return lambda _: moved * radius  # the truth is for just these points


class Batch(Feature):
    """Two folders to a folder of results. The answer is the first core's transform."""

    def error(self, case: Case, answer: PointMap) -> str:
        return f"{mean_miss(answer, case.folder / '0/truth.npy'):.2f} px"

    def python(self, case: Case) -> PointMap:
        with case.timed():
            nr.register_batch(_folders(case), case.out, "shg-bf")
        return _first_transform(case)

    def cli(self, case: Case) -> PointMap:
        case.command("batch", *_folders(case), "--preset", "shg-bf", "--out", case.out)
        return _first_transform(case)

    def dock(self, case: Case) -> PointMap:
        dock = case.window.dock("Batch")
        setup = dock.setup
        buttons = *setup.folder_buttons.values(), setup.out_button
        case.out.mkdir()
        for button, folder in zip(buttons, (*_folders(case), case.out)):
            case.window.press(button, folder)
            case.window.wait()
        setup.method.setCurrentText("shg-bf")
        case.window.wait()
        case.press(setup.run_button, dock=dock)
        return _first_transform(case)

    def peer(self, case: Case) -> PointMap:
        """Registers the first four and writes them in colour. The rest would take as long each."""
        import peers
        import tifffile
        from scipy import ndimage

        case.out.mkdir()
        pairs, found = list(zip(*(sorted(own.iterdir()) for own in _folders(case)))), []
        with case.timed():
            for fixed, moving in pairs[:4]:
                found.append(transform := peers.elastix(fixed, moving, case.out)[1])
                origin, *ends = transform(np.array([[0.0, 0], [0, 1], [1, 0]]))[:, ::-1]
                linear, stain = np.transpose(ends - origin), tifffile.imread(moving)
                colours = [
                    ndimage.affine_transform(own, linear, origin, order=1)
                    for own in np.moveaxis(stain, -1, 0)
                ]
                tifffile.imwrite(case.out / moving.name, np.dstack(colours))
        case.scale_time(len(pairs) / len(found))
        return found[0]


def _transform_of(result: nr.Result, case: Case) -> PointMap:
    case.status = result.status
    return result.transform


def _transform_shown(dock: Any, case: Case) -> PointMap:
    state = dock.bench.work.workspace.state
    case.status = dock.check.figures.judge.verdict_on(state).status
    return state.transform


def _run_peer(name: str, case: Case, fixed: Path, moving: Path) -> PointMap:
    import peers
    from xfeat_peer import xfeat

    peer = {
        "elastix": peers.elastix,
        "XFeat": xfeat,
        "NiftyReg": peers.niftyreg,
        "greedy, 2D": peers.greedy("NCC 4x4", affine=True, smoothing="-s 10vox 2vox"),
        "greedy": peers.greedy("NCC 2x2x2", affine=False),
        "greedy, affine first": peers.greedy("NCC 2x2x2", affine=True),
    }[name]
    with case.timed():
        seconds, transform = peer(fixed, moving, case.out.parent)
    case.seconds = seconds  # without its reading of files
    return transform


def _folders(case: Case) -> tuple[Path, Path]:
    return case.folder / "fixed", case.folder / "moving"


def _first_transform(case: Case) -> PointMap:
    batch = nr.Batch.open(case.out)
    if failing := sum(not row.passes for row in batch.rows()):
        case.status = f"{failing} did not pass"
    return batch.result(batch.pairs[0]).transform
