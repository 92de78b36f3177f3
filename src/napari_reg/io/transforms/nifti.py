"""NIfTI files of vectors, exactly as they are stored."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_reg.io.files import check_size
from napari_reg.io.images.nifti import opened
from napari_reg.io.transforms.building import finite


class Vectors(NamedTuple):
    values: np.ndarray
    affine: np.ndarray
    header: Any


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def read_nifti(path: Path) -> Vectors:
    with opened(path) as (file, stream):
        check_size(path, file.shape, max(4, file.dataobj.dtype.itemsize))
        values = _unpacked_at_once(path, file.dataobj)
        if values is None:
            values = np.asarray(file.dataobj)
            stream.read(2**20)  # at the end of its data, gzip compares the checksum
    return Vectors(finite(values), file.affine, file.header)


def _unpacked_at_once(path: Path, stored: Any) -> np.ndarray | None:
    """Several times as fast as a stream, for unscaled values that were packed in one piece."""
    import imagecodecs

    if path.suffix.lower() != ".gz" or (stored.slope, stored.inter) != (1, 0):
        return None
    size = stored.offset + math.prod(stored.shape) * stored.dtype.itemsize
    packed = path.read_bytes()
    if int.from_bytes(packed[-4:], "little") != size:
        return None
    content = imagecodecs.gzip_decode(packed, out=bytearray(size))
    return np.ndarray(stored.shape, stored.dtype, content, stored.offset, order="F")


def write_nifti(
    values: np.ndarray, affine: np.ndarray, path: Path, intent: str = "none", name: str = ""
) -> None:
    import imagecodecs
    import nibabel

    file = nibabel.Nifti1Image(values, affine)
    file.header.set_intent(intent, name=name)
    content = file.to_bytes()
    is_packed = path.suffix.lower() == ".gz"
    path.write_bytes(imagecodecs.gzip_encode(content, level=1) if is_packed else content)
