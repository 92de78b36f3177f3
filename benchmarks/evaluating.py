"""Evaluating a brain-3d pair, against a script around SimpleITK.

The pair is registered once, and its transform saved as a dense ITK field. Each side then reads that
file and both label maps, warps the labels, and measures Dice, HD95 and ASSD for every label, and
SDlogJ. Ours also measures the Dice before, the non-diffeomorphic volume and the inverse
consistency. SimpleITK crops to each label before its distance maps, and takes the voxels on a
label's edge as its surface, so its distances differ a little from our area-weighted ones. Seconds
are the best of two runs, without imports.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from cases import DATA

import napari_reg as nr
from napari_reg.evaluation import evaluate
from napari_reg.io.pair_list import ListedPair, read_pair_list

SCORES = ("dice", "hd95", "assd", "sdlogj")


def ours(pair: ListedPair, field: Path) -> list[float]:
    labels = pair.read_labels("fixed_labels"), pair.read_labels("moving_labels")
    found = evaluate(field, labels=labels)
    return [found[key] for key in SCORES]


def simpleitk(pair: ListedPair, path: Path) -> list[float]:
    fixed, moving = (
        sitk.ReadImage(p, sitk.sitkUInt8) for p in (pair.fixed_labels, pair.moving_labels)
    )
    field = sitk.ReadImage(path, sitk.sitkVectorFloat64)
    sd_log_jacobian = _sd_log_jacobian(field)
    transform = sitk.DisplacementFieldTransform(field)
    warped = sitk.Resample(moving, fixed, transform, sitk.sitkNearestNeighbor)
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(fixed, warped)
    boxes = [_boxes(labels) for labels in (fixed, warped)]
    rows = []
    for label in boxes[0].keys() & boxes[1].keys():
        low = np.minimum(boxes[0][label][0], boxes[1][label][0]) - 1
        high = np.maximum(boxes[0][label][1], boxes[1][label][1]) + 1
        box = tuple(map(slice, low.clip(0).tolist(), high.tolist()))
        gaps = _gaps(fixed[box] == label, warped[box] == label)
        hd95 = max(np.percentile(own, 95) for own in gaps)
        rows.append([overlap.GetDiceCoefficient(label), hd95, np.concatenate(gaps).mean()])
    return [*np.mean(rows, axis=0), sd_log_jacobian]


def _boxes(labels: sitk.Image) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.ComputePerimeterOff()
    shapes.Execute(labels)
    found = {
        label: np.reshape(shapes.GetBoundingBox(label), (2, 3)) for label in shapes.GetLabels()
    }
    return {label: (start, start + size) for label, (start, size) in found.items()}


def _gaps(*masks: sitk.Image) -> list[np.ndarray]:
    maps = [
        sitk.GetArrayFromImage(sitk.SignedMaurerDistanceMap(mask, False, False, True))
        for mask in masks
    ]
    return [np.abs(maps[1][maps[0] == 0]), np.abs(maps[0][maps[1] == 0])]


def _sd_log_jacobian(field: sitk.Image) -> float:
    # The filter ignores direction cosines, so the vectors are first turned into the grid's axes.
    vectors = sitk.GetArrayViewFromImage(field) @ np.reshape(field.GetDirection(), (3, 3))
    turned = sitk.GetImageFromArray(vectors, isVector=True)
    turned.SetSpacing(field.GetSpacing())
    ratios = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(turned))
    inner = ratios[1:-1, 1:-1, 1:-1]
    return float(np.log(inner[inner > 0]).std())


def main() -> None:
    pair = read_pair_list(DATA / "brain-3d" / "pairs.csv")[0]
    fixed, moving = pair.read_images()
    transform = nr.register(fixed, moving, "brain").transform
    print("| Tool | Dice | HD95 (mm) | ASSD (mm) | SDlogJ | Seconds | Processor seconds |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        field = nr.write_transform(transform, Path(scratch) / "warp.nii", fixed, moving, "itk")
        for name, method in (("SimpleITK", simpleitk), ("napari-reg", ours)):
            times = []
            for _ in range(2):
                wall, processor = time.perf_counter(), time.process_time()
                scores = method(pair, field)
                times.append((time.perf_counter() - wall, time.process_time() - processor))
            cells = [f"{score:.4f}" for score in scores] + [f"{own:.2f}" for own in min(times)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
