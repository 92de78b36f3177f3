"""The peer of `evaluate`: a script around SimpleITK, which crops to each label."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk


def scores(fixed_labels: Path, moving_labels: Path, path: Path) -> dict[str, float]:
    fixed, moving = (sitk.ReadImage(p, sitk.sitkUInt8) for p in (fixed_labels, moving_labels))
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
    return dict(zip(("dice", "hd95", "assd"), np.mean(rows, axis=0)), sdlogj=sd_log_jacobian)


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
