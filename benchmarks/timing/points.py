"""Carrying points and outlines onto the fixed image, which needs the inverse of a field."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

import napari_reg as nr
from timing.feature import Case, Feature


class _Carried(Feature):
    def error(self, case: Case, answer: np.ndarray) -> str:
        return f"{np.linalg.norm(answer - np.load(case['homes']), axis=1).mean():.3f} px"


class Points(_Carried):
    """From file to file, but in the dock from layer to layer."""

    def python(self, case: Case) -> np.ndarray:
        transform, out = nr.read_transform(case["transform"]), case.out.with_suffix(".csv")
        with case.timed():
            nr.write_points(transform.inverse()(nr.read_points(case["points"])), out)
        return _read_csv(out)

    def cli(self, case: Case) -> np.ndarray:
        return _read_csv(_applied(case, case["points"]))

    def dock(self, case: Case) -> np.ndarray:
        dock, viewer = case.workbench(aligned=True), case.window.viewer
        viewer.add_points(_read_csv(case["points"])[:, ::-1], name="cells", size=1)
        case.window.wait()
        dock.export.layer.setCurrentText("cells")
        case.press(dock.export.apply)
        return viewer.layers[-1].data[:, ::-1]

    def peer(self, case: Case) -> np.ndarray:
        field = np.load(case["field"])
        with case.timed():
            homes = _pulled_back(_read_csv(case["points"]), field)
            np.savetxt(case.out, homes, delimiter=",")
        return homes


class Outlines(_Carried):
    """From GeoJSON to GeoJSON. The answer is each outline's first corner."""

    def python(self, case: Case) -> np.ndarray:
        transform, out = nr.read_transform(case["transform"]), case.out.with_suffix(".geojson")
        fixed, moving = case.read_pair()
        with case.timed():
            cells = nr.read_annotations(case["cells"])
            carried = nr.carry_annotations(cells, transform.inverse(), moving.grid, fixed.grid)
            nr.write_annotations(carried, out)
        return _first_corners(out)

    def cli(self, case: Case) -> np.ndarray:
        return _first_corners(_applied(case, case["cells"]))

    def dock(self, case: Case) -> np.ndarray:
        export, out = case.workbench(aligned=True).export, case.out.with_suffix(".geojson")
        case.window.press(export.qupath, case["cells"])
        case.press(export.annotations.sides["moving"], out)
        return _first_corners(out)

    def peer(self, case: Case) -> np.ndarray:
        field = np.load(case["field"])
        with case.timed():
            cells = json.loads(case["cells"].read_bytes())
            rings = np.array([cell["geometry"]["coordinates"] for cell in cells])
            homes = _pulled_back(rings.reshape(-1, 2) - 0.5, field) + 0.5
            for cell, ring in zip(cells, homes.round(2).reshape(rings.shape).tolist()):
                cell["geometry"]["coordinates"] = ring
            case.out.write_text(json.dumps(cells))
        return _first_corners(case.out)


def _applied(case: Case, path: Path) -> Path:
    out, pair = (
        case.out.with_suffix(path.suffix),
        ("--fixed", case["fixed"], "--moving", case["moving"]),
    )
    case.command("apply", case["transform"], path, *pair, "--out", out)
    return out


def _pulled_back(points: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Ten fixed-point iterations, which suffice for a gentle field."""
    from scipy.ndimage import map_coordinates

    homes = points.T
    for _ in range(10):
        homes = points.T - [
            map_coordinates(own, homes[::-1], order=1, mode="nearest") for own in field
        ]
    return homes.T


def _read_csv(path: Path) -> np.ndarray:
    with path.open() as file:
        names = next(file).strip().split(",")
        return np.loadtxt(file, delimiter=",", usecols=(names.index("x"), names.index("y")))


def _first_corners(path: Path) -> np.ndarray:
    cells = json.loads(path.read_bytes())
    cells = cells["features"] if isinstance(cells, dict) else cells
    return np.array([cell["geometry"]["coordinates"][0][0] for cell in cells]) - 0.5
