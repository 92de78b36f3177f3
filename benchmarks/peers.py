"""The peers, each run from its own package with the settings that serve it best on a set.

A peer takes the two file paths and a scratch folder. It returns the seconds that the registration
took and a function from fixed to moving world points (x, y pixels in 2D, RAS mm in 3D). Imports
and file reading are not timed, except for NiftyReg, which is a program.
"""

import io
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import SimpleITK as sitk
from scipy.ndimage import map_coordinates

PointMap = Callable[[np.ndarray], np.ndarray]
Peer = Callable[[Path, Path, Path], tuple[float, PointMap]]

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


def _grey(path: Path) -> np.ndarray:
    pixels = iio.imread(path).astype(np.float32)
    return pixels.mean(axis=-1) if pixels.ndim == 3 else pixels


def _through(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]


def elastix(fixed: Path, moving: Path, scratch: Path) -> tuple[float, PointMap]:
    """Default rigid, then default affine, on grey images."""
    import itk

    images = [itk.image_from_array(_grey(path)) for path in (fixed, moving)]
    settings = itk.ParameterObject.New()
    for model in ("rigid", "affine"):
        settings.AddParameterMap(settings.GetDefaultParameterMap(model))
    method = itk.ElastixRegistrationMethod.New(*images, parameter_object=settings)
    method.SetLogToConsole(False)
    began = time.perf_counter()
    method.Update()
    seconds = time.perf_counter() - began

    def map_points(points: np.ndarray) -> np.ndarray:
        transform = method.GetCombinationTransform()
        return np.array([transform.TransformPoint(point.tolist()) for point in points])

    return seconds, map_points


def niftyreg(fixed: Path, moving: Path, scratch: Path) -> tuple[float, PointMap]:
    """`reg_aladin` at its fastest setting, with masks of the non-zero voxels."""
    command = ["reg_aladin", "-rigOnly", "-noSym", "-nac", "-ln", "2", "-lp", "10", "-voff"]
    for image_flag, mask_flag, path in (("-ref", "-rmask", fixed), ("-flo", "-fmask", moving)):
        mask = scratch / f"{mask_flag[1:]}.nii"
        sitk.WriteImage(sitk.ReadImage(path) != 0, mask)
        command += [image_flag, str(path), mask_flag, str(mask)]
    command += ["-aff", str(scratch / "affine.txt"), "-res", str(scratch / "warped.nii")]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    seconds = time.perf_counter() - began
    matrix = np.loadtxt(scratch / "affine.txt")
    return seconds, lambda points: _through(matrix, points)


def greedy(metric: str, *, affine: bool, smoothing: str = "") -> Peer:
    """greedy's deformable registration, after its affine one from the image centres if asked."""

    def run(fixed: Path, moving: Path, scratch: Path) -> tuple[float, PointMap]:
        from picsl_greedy import Greedy2D, Greedy3D

        images = [_greedy_input(path) for path in (fixed, moving)]
        ndim = images[0].GetDimension()
        tool = Greedy2D() if ndim == 2 else Greedy3D()
        common = f"-i fixed moving -m {metric} -n 100x50x10 -V 0"
        inputs = {"fixed": images[0], "moving": images[1], "out": io.StringIO()}
        began = time.perf_counter()
        if affine:
            tool.execute(f"{common} -a -ia-image-centers -o matrix", matrix=None, **inputs)
        start = "-it matrix" if affine else ""
        tool.execute(f"{common} {smoothing} {start} -o warp", warp=None, **inputs)
        seconds = time.perf_counter() - began

        warp, matrix = tool["warp"], tool["matrix"] if affine else np.eye(ndim + 1)
        flip = RAS_TO_LPS[:ndim]
        world = flip if ndim == 3 else 1.0  # pixel coordinates are ITK's own
        return (
            seconds,
            lambda points: _through(matrix, _displaced(warp, points * world) * flip) * flip * world,
        )

    return run


def _greedy_input(path: Path) -> sitk.Image:
    if path.suffix == ".jpg":
        return sitk.GetImageFromArray(255 - _grey(path))
    return sitk.ReadImage(path, sitk.sitkFloat32)


def _displaced(field: sitk.Image, points: np.ndarray) -> np.ndarray:
    ndim = field.GetDimension()
    axes = np.reshape(field.GetDirection(), (ndim, ndim)) * field.GetSpacing()
    index = np.linalg.solve(axes, (points - field.GetOrigin()).T)[::-1]
    vectors = np.moveaxis(sitk.GetArrayViewFromImage(field), -1, 0)
    shifts = [map_coordinates(part, index, order=1, mode="nearest") for part in vectors]
    return points + np.transpose(shifts)
