"""Opening, writing and warping images. The answer is the middle of the image that came out."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import napari_reg as nr
from timing.feature import Case, Feature
from timing.inputs import middle


class _Pixels(Feature):
    expected = "original"

    def error(self, case: Case, answer: np.ndarray) -> str:
        return f"{np.abs(answer - np.load(case[self.expected]).astype(float)).mean():.2f} grey"


class OpenVolume(_Pixels):
    def python(self, case: Case) -> np.ndarray:
        with case.timed():
            pixels = np.asarray(nr.read_image(case["moving"]).data)
        return middle(pixels, 3)

    def dock(self, case: Case) -> np.ndarray:
        """Until the overlay of the pair is drawn, of which the fixed image is open already."""
        dock, viewer = case.window.dock(), case.window.viewer
        case.window.clear()
        viewer.open(case["fixed"], plugin="napari-reg")
        case.window.wait()
        with case.timed():
            viewer.open(case["moving"], plugin="napari-reg")
            case.wait_until_drawn()
        pair = dock.bench.work.workspace.pair
        image = next(own for own in (pair.fixed, pair.moving) if own.path == case["moving"])
        return middle(image.data, image.ndim)

    def peer(self, case: Case) -> np.ndarray:
        import SimpleITK as sitk

        with case.timed():
            pixels = sitk.GetArrayFromImage(sitk.ReadImage(case["moving"]))
        return middle(pixels.T, 3)


class OpenSlide(OpenVolume):
    """The smallest level of its pyramid, which a first view shows."""

    def python(self, case: Case) -> np.ndarray:
        with case.timed():
            image = nr.read_image(case["moving"])
            np.asarray(image.levels[-1])
        return middle(image.data, 2)

    def peer(self, case: Case) -> np.ndarray:
        import tifffile
        import zarr

        with case.timed(), tifffile.TiffFile(case["moving"]) as file:
            file.series[0].levels[-1].asarray()
        with tifffile.imread(case["moving"], aszarr=True, level=0) as store:
            return middle(zarr.open(store, mode="r"), 2)


class WriteVolume(_Pixels):
    def python(self, case: Case) -> np.ndarray:
        image, out = nr.read_image(case["moving"]), case.out.with_suffix(".nii.gz")
        with case.timed():
            nr.write_image(image, out)
        return _middle_of(out)

    def peer(self, case: Case) -> np.ndarray:
        import SimpleITK as sitk

        image, out = sitk.ReadImage(case["moving"]), case.out.with_suffix(".nii.gz")
        with case.timed():
            sitk.WriteImage(image, out)
        return _middle_of(out)


class ApplyToVolume(_Pixels):
    """Through a vector for every voxel. Only the command reads and writes files."""

    expected = "warped"

    def python(self, case: Case) -> np.ndarray:
        fixed, moving = case.read_pair()
        transform = nr.read_transform(case["transform"], fixed, moving)
        with case.timed():
            warped = nr.resample(moving, transform, onto=fixed.grid)
        return middle(warped.data, 3)

    def cli(self, case: Case) -> np.ndarray:
        out = case.out.with_suffix("".join(case["moving"].suffixes))
        pair = "--fixed", case["fixed"], "--moving", case["moving"]
        case.command("apply", case["transform"], case["moving"], *pair, "--out", out)
        return _middle_of(out)

    def dock(self, case: Case) -> np.ndarray:
        dock = case.workbench(aligned=True)
        case.press(dock.export.apply)
        dock.pairing.choose("moving", case.window.viewer.layers[-1])
        case.window.wait()
        pair = dock.bench.work.workspace.pair  # the new layer's axes are in napari's order
        return middle(nr.resample(pair.moving, nr.Affine.identity(3), onto=pair.fixed.grid).data, 3)

    def peer(self, case: Case) -> np.ndarray:
        import SimpleITK as sitk

        fixed, moving = map(sitk.ReadImage, case.paths)
        field = sitk.ReadImage(case["transform"], sitk.sitkVectorFloat64)
        transform = sitk.DisplacementFieldTransform(field)
        with case.timed():
            warped = sitk.Resample(moving, fixed, transform)
        return middle(sitk.GetArrayFromImage(warped).T, 3)


class WriteSlide(_Pixels):
    """Warped, from file to file. The error is that of JPEG, in which a large slide stays."""

    expected = "warped"
    cli = ApplyToVolume.cli

    def python(self, case: Case) -> np.ndarray:
        (fixed, moving), out = case.read_pair(), case.out.with_suffix(".ome.tif")
        transform = nr.read_transform(case["transform"])
        with case.timed():
            nr.write_image(nr.resample(moving, transform, onto=fixed.grid), out)
        return _middle_of(out)

    def dock(self, case: Case) -> np.ndarray:
        dock = case.workbench(aligned=True)
        case.press(dock.export.save, case.out, dock=dock)
        return _middle_of(next(case.out.glob("*.tif")))


def _middle_of(path: Path) -> np.ndarray:
    image = nr.read_image(path)
    return middle(image.data, image.ndim)
