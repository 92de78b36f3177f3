"""A TIFF's pixel size and channel names, from OME's, ImageJ's or a scanner's notes, or its tags."""

from __future__ import annotations

import math
import re
from typing import Any
from xml.etree import ElementTree

_MICROMETRES = {
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("um", "μm", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("in", "inch", "inche"), 25400.0),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
}
_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# Pixels per inch or centimetre, up to this density, are meant for a screen or a printer.
_FINEST_PRINT_DPI = 1201


def pixel_size(file: Any, series: int) -> tuple[float, float, float] | None:
    """Return x, y, z in µm, or None without a real calibration. An unstated z equals x."""
    page = file.series[series].keyframe
    if file.is_ome:
        sizes = _from_ome(_ome_pixels(file, series).attrib)
    elif file.is_imagej and "unit" in file.imagej_metadata:
        sizes = _from_imagej(file.imagej_metadata, page)
    elif found := re.search(r"\bMPP = (\d*\.?\d+)", page.description):
        sizes = [float(found[1])] * 3
    else:
        sizes = [math.nan] * 3
    if not _is_size(sizes[0]):
        unit = _TAG_UNITS.get(page.resolutionunit, "")
        sizes = [*_from_tags(page, unit, unit), math.nan]
    x, y, z = (size if _is_size(size) else sizes[0] for size in sizes)
    return (x, y, z) if _is_size(x) else None


def _ome_pixels(file: Any, series: int) -> ElementTree.Element:
    """Return the element of OME's XML that describes a series, or an empty one."""
    images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
    return images[series] if series < len(images) else ElementTree.Element("Pixels")


def _from_ome(stated: dict[str, str]) -> list[float]:
    sizes = [
        float(stated.get(f"PhysicalSize{axis}", "nan"))
        * micrometres(stated.get(f"PhysicalSize{axis}Unit", "um"))
        for axis in "XYZ"
    ]
    # Converters copy a print density into the XML, where 72 dpi becomes 352.8 µm.
    copied = any(math.isclose(sizes[0], 25400 / dpi, rel_tol=5e-4) for dpi in (72, 96, 150, 300))
    return [math.nan] * 3 if copied else sizes


def _from_imagej(stated: dict[str, Any], page: Any) -> list[float]:
    unit = stated["unit"]
    step = abs(float(stated.get("spacing", 1)))  # ImageJ leaves out a step of 1
    x, y = _from_tags(page, unit, stated.get("yunit", unit))
    return [x, y, step * micrometres(stated.get("zunit", unit))]


def _from_tags(page: Any, *units: str) -> list[float]:
    sizes = []
    for tag, unit in zip(("XResolution", "YResolution"), map(micrometres, units)):
        pixels, length = page.tags.valueof(tag, (0, 1))
        size = unit * length / pixels if pixels else math.nan
        is_print = unit >= _MICROMETRES["cm"] and size > 25400 / _FINEST_PRINT_DPI
        sizes.append(math.nan if is_print else size)
    return sizes


def micrometres(unit: object) -> float:
    # ImageJ writes µ and Å as escapes.
    name = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(unit))
    return _MICROMETRES.get(name.strip().casefold().removesuffix("s"), math.nan)


def _is_size(size: float) -> bool:
    return 0 < size < math.inf


def channel_names(file: Any, series: int, count: int) -> list[str]:
    """Return a name for each of `count` channels, or none."""
    names = []
    if file.is_ome:
        channels = _ome_pixels(file, series).findall("{*}Channel")
        names = [channel.get("Name", "") for channel in channels]
    elif file.is_imagej and count > 1:
        # Every plane has a label, channels first. The lines after its first are other metadata.
        labels = file.imagej_metadata.get("Labels", [])
        names = [label.partition("\n")[0] for label in labels[:count] if isinstance(labels, list)]
    elif file.is_qpi and count > 1:
        descriptions = (page.aspage().description for page in file.series[series])
        found = (re.search(r"<Name>.*?</Name>", own) for own in descriptions)
        names = [ElementTree.fromstring(own[0]).text or "" for own in found if own]
    return names if len(names) == count and any(names) else []
