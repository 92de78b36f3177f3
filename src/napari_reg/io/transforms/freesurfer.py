"""FreeSurfer's LTA, which leads from its source (moving) to its destination (fixed)."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from napari_reg.errors import InputError
from napari_reg.io.transforms import frames
from napari_reg.io.transforms.placing import Ends
from napari_reg.io.transforms.readings import Reading
from napari_reg.io.transforms.text import read_text
from napari_reg.transforms import Affine

_VOXELS, _RAS = 0, 1


def read(path: Path, ends: Ends) -> list[Reading]:
    from nitransforms.io.lta import FSLinearTransformArray

    text = read_text(path)
    lines = (re.sub(r"\s+", " ", line.partition("#")[0]).strip() for line in text.splitlines())
    stored = FSLinearTransformArray.from_string("\n".join(filter(None, lines)))
    if stored["type"] not in (_VOXELS, _RAS) or stored["nxforms"] > 1:
        raise InputError(
            f"'{path.name}' is a kind of LTA that cannot be read; "
            "make one RAS-to-RAS transform of it with lta_convert."
        )
    (own,) = stored["xforms"]
    source, destination = own["src"].structarr, own["dst"].structarr
    is_whole = source["valid"] and destination["valid"] and re.search(r"(?s)dst v.*cras.*\n", text)
    if stored["type"] == _VOXELS and not is_whole:
        raise ValueError("voxels mean nothing without the two geometries")
    own.structarr["type"] = stored["type"]
    stated = [tuple(side["volume"]) for side in (source, destination)]
    given = [end.known and end.known.shape for end in (ends.fixed, ends.moving)]
    return [
        Reading(
            ("freesurfer",),
            "FreeSurfer",
            partial(ends.placed, Affine(own.to_ras()), frames.ras),
            is_likely=stated != given or stated[0] == stated[1],
            doubt="names the fixed image as its source, where FreeSurfer has the moving one",
        )
    ]
