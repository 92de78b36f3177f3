"""The formats of point files. A new one is a file here, and a line in `POINT_FORMATS`."""

from __future__ import annotations

from napari_reg.io.landmarks import bare, bigwarp, elastix, mni, napari_csv, qupath, slicer, table
from napari_reg.io.landmarks.stored import Format

# In the order in which they are tried: those that are surest of their own files come first.
POINT_FORMATS: dict[str, Format] = {
    "slicer-json": slicer.JSON,
    "qupath": qupath.QUPATH,
    "mni": mni.MNI,
    "slicer-fcsv": slicer.FCSV,
    "napari": napari_csv.NAPARI,
    "table": table.TABLE,
    "imagej": table.IMAGEJ,
    "bigwarp": bigwarp.BIGWARP,
    "elastix": elastix.ELASTIX,
    "learn2reg": bare.LEARN2REG,
}
BY_SUFFIX = {kind.suffix: name for name, kind in POINT_FORMATS.items()} | {
    ".csv": "table",
    ".json": "slicer-json",
}
LANDMARK_SUFFIXES = (*sorted(BY_SUFFIX), ".tsv")
