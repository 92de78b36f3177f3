"""Where a TIFF keeps its channels' names: OME's XML, ImageJ's labels, or Akoya's pages."""

from __future__ import annotations

import re
from typing import Any
from xml.etree import ElementTree

from napari_reg.io.images.tiff_calibration import ome_pixels


def channel_names(file: Any, series: int, count: int) -> list[str]:
    """Return a name for each of `count` channels, or none."""
    names = []
    if file.is_ome:
        channels = ome_pixels(file, series).findall("{*}Channel")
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
