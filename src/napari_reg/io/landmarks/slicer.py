"""3D Slicer's markups, as .fcsv and as .mrk.json."""

from __future__ import annotations

import json
import re
from pathlib import Path

import numpy as np

from napari_reg.errors import LandmarkError
from napari_reg.io import spaces, tables
from napari_reg.io.landmarks.coordinates import System
from napari_reg.io.landmarks.stored import Column, Format, Stored
from napari_reg.io.landmarks.table import names_in, points_in

_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
    "Resources/Schema/markups-schema-v1.0.3.json#"
)
_SYSTEMS: dict[str, System] = {"0": "ras", "ras": "ras", "1": "lps", "lps": "lps"}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3}
_IS_PLACED = {"defined": True, "undefined": False, "preview": False, "missing": False}


def _read_fcsv(path: Path, text: str) -> Stored | None:
    if not re.search(r"(?i)#\s*(markups fiducial|coordinate ?system|columns\s*=)", text[:2000]):
        return None
    stated = re.search(r"(?i)#\s*coordinate ?system\s*=\s*(\w+)", text)
    if stated and stated[1].lower() not in _SYSTEMS:
        raise LandmarkError(f"'{path}' is in the system {stated[1]!r}; save it in RAS or LPS.")
    if "\n" in text:  # a description may hide a carriage return that ends no row
        text = text.replace("\r", "")
    text = re.sub(r"(?i)#\s*columns\s*=", "", text, count=1)
    table = tables.below_header(path, text, {"x", "y", "z"}.issubset, ragged=True)
    if table is None:
        raise LandmarkError(f"'{path}' has lost its line '# columns = …'; save it again in Slicer.")
    # A row that is cut short within a number would otherwise pass.
    for row in np.flatnonzero(np.less(table.widths, min(len(table.columns), 5))):
        raise table.error(int(row), "is cut short; copy or save the file again")
    systems: tuple[System, ...] = (_SYSTEMS[stated[1].lower()],) if stated else ("ras", "lps")
    return Stored([Column(points_in(table, ["x", "y", "z"]), systems)], names_in(table, "label"))


def _fcsv_text(stored: Stored) -> str:
    rows = (
        [row, *_in_3d(values), 0, 0, 0, 1, 1, 1, 0, " ".join(name.splitlines()), "", ""]
        for row, (name, values) in enumerate(stored.rows, 1)
    )
    header = "# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n"
    return f"{header}# columns = {_COLUMNS}\n" + tables.table_text((), rows).replace("\r\n", "\n")


def _read_json(path: Path, text: str) -> Stored | None:
    if not (text.lstrip().startswith("{") and '"markups"' in text):
        return None
    markups = json.loads(text, parse_constant=int)["markups"]  # which refuses NaN
    lists = [markup for markup in markups if markup.get("type") == "Fiducial"] or markups
    systems = [_SYSTEMS[markup.get("coordinateSystem", "LPS").lower()] for markup in lists]
    points, names = [], []
    for markup, system in zip(lists, systems):
        unit = markup.get("coordinateUnits", "mm")  # a word, or a code and its scheme
        scale = np.full(3, _MILLIMETRES[unit if isinstance(unit, str) else unit[0]])
        if system != systems[0]:
            scale *= spaces.RAS_TO_LPS.diagonal()[:3]
        for point in markup.get("controlPoints", []):
            is_placed = _IS_PLACED[point.get("positionStatus", "defined").strip().lower()]
            x, y, z = point["position"] if is_placed else [np.nan] * 3
            points.append(scale * [float(x), float(y), float(z)])
            names.append(str(point["label"]) if point.get("label") else None)
    return Stored([Column(np.reshape(points, (-1, 3)), (systems[0],))], names)


def _json_text(stored: Stored) -> str:
    points = [
        {"id": str(row), "label": name, "position": _in_3d(values), "positionStatus": "defined"}
        for row, (name, values) in enumerate(stored.rows, 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm"}
    return json.dumps(
        {"@schema": _SCHEMA, "markups": [markup | {"controlPoints": points}]}, indent=2
    )


def _in_3d(values: list[float]) -> list[float]:
    return [*values, 0.0][:3]


FCSV = Format("3D Slicer fiducials", ".fcsv", "lps", _read_fcsv, _fcsv_text)
JSON = Format("3D Slicer markups", ".mrk.json", "lps", _read_json, _json_text)
