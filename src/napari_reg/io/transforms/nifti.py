"""NIfTI files of vectors, exactly as they are stored."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_reg.io.files import check_size
from napari_reg.io.images.nifti import opened
from napari_reg.io.transforms.placing import finite


class Vectors(NamedTuple):
    values: np.ndarray
    affine: np.ndarray
    header: Any


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def read_nifti(path: Path) -> Vectors:
    with opened(path) as (file, stream):
        check_size(path, file.shape, max(4, file.dataobj.dtype.itemsize))
        values = finite(np.asarray(file.dataobj))
        stream.read(2**20)  # at the end of its data, gzip compares the checksum
    return Vectors(values, file.affine, file.header)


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
