"""FreeSurfer's MGH and MGZ, in scanner RAS."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.geometry import Image
from napari_reg.io import spaces
from napari_reg.io.files import captured_log, check_size
from napari_reg.io.images.pixels import as_one_of, check_time, from_channels, one_channel_volume

SUFFIXES = (".mgz", ".mgh")
SIGNATURES = ()


def read(path: Path, time: int, is_label: bool) -> Image:
    import nibabel
    from nibabel.openers import ImageOpener

    with captured_log("nibabel.global"), ImageOpener(str(path)) as stream:
        holder = nibabel.FileHolder(fileobj=stream.fobj)
        file: Any = nibabel.MGHImage.from_file_map({"image": holder}, mmap=False)
        check_time(path, time, (*file.shape, 1)[3])
        check_size(path, file.shape[:3], file.get_data_dtype().itemsize)
        data = np.asarray(file.dataobj[..., time] if file.ndim > 3 else file.dataobj)
        stream.read(2**20)  # at the end of its data, gzip compares the checksum
    return from_channels(data, spaces.medical_grid(data.shape, file.affine), is_rgb=False)


def write(image: Image, path: Path) -> None:
    import nibabel

    data, affine = one_channel_volume(image, "MGZ")
    data = as_one_of(data, ("uint8", "int16", "int32", "float32"), "MGZ")
    nibabel.MGHImage(data, affine).to_filename(path)
