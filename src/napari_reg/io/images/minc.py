"""MINC 1 (NetCDF) and 2 (HDF5), whose world is RAS. MINC 2 is written."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError
from napari_reg.geometry import Image
from napari_reg.io import spaces
from napari_reg.io.files import check_size
from napari_reg.io.images.hdf5 import check_heaps
from napari_reg.io.images.pixels import as_one_of, check_time, from_channels, one_channel_volume

SUFFIXES = (".mnc",)
SIGNATURES = ()

_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
_SPACE = ("xspace", "yspace", "zspace")


def read(path: Path, time: int, is_label: bool) -> Image:
    import h5py
    from nibabel.externals.netcdf import netcdf_file
    from nibabel.minc1 import Minc1File
    from nibabel.minc2 import Minc2File

    # Not through nibabel.load, which leaves the file open and hides the names of its axes.
    if is_second := h5py.is_hdf5(path):
        check_heaps(path)
    with h5py.File(path) if is_second else netcdf_file(str(path), mmap=False) as stored:
        file: Any = (Minc2File if is_second else Minc1File)(stored)
        names, shape = list(file._dim_names), file.get_data_shape()
        check_time(path, time, shape[names.index("time")] if "time" in names else 1)
        check_size(path, shape, 8)
        data, kind, affine = file.get_scaled_data(), file.get_data_dtype(), file.get_affine()
    if "time" in names:
        data = data.take(time, names.index("time"))
        names.remove("time")
    space = [name for name in names if name in _SPACE]
    data = np.moveaxis(data, [names.index(name) for name in _SPACE], range(3))
    affine = affine[:, [*map(space.index, _SPACE), 3]]
    # Whole numbers that are stored unscaled, such as labels, come back with rounding errors.
    with np.errstate(invalid="ignore"):
        whole = (np.rint(data) if kind.kind in "iu" else data).astype(kind)
    data = (
        whole
        if np.allclose(whole, data, rtol=0, atol=1e-6, equal_nan=True)
        else data.astype(np.float32)
    )
    return from_channels(data, spaces.medical_grid(data.shape[:3], affine), is_rgb=False)


def write(image: Image, path: Path) -> None:
    import h5py

    data, affine = one_channel_volume(image, "MINC")
    data = as_one_of(data, _TYPES, "MINC")
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    cosines = affine[:3, :3] / steps
    origin = np.linalg.solve(cosines, affine[:3, 3])
    finite = data[np.isfinite(data)]
    if not finite.size:
        raise InputError("MINC cannot hold an image without any number; save it as .nii.gz.")
    # With the same range for stored and real values, nothing is scaled.
    low = float(finite.min())
    limits = [low, max(float(finite.max()), low + 1)]
    with h5py.File(path, "w") as file:
        root = file.create_group("minc-2.0")
        root.create_group("info")
        for axis, name in enumerate(_SPACE):
            root.create_dataset(f"dimensions/{name}", data=np.int32(0)).attrs.update(
                length=np.uint32(data.shape[axis]),
                start=origin[axis],
                step=steps[axis],
                direction_cosines=cosines[:, axis],
                spacing=np.bytes_("regular__"),
                units=np.bytes_("mm"),
            )
        root.create_dataset("image/0/image", data=data.T, compression=1).attrs.update(
            dimorder=np.bytes_(",".join(_SPACE[::-1])),
            valid_range=limits,
            complete=np.bytes_("true_"),
        )
        root["image/0/image-min"], root["image/0/image-max"] = limits
