"""The pictures in a report: the overlay, and the Jacobian map."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_reg import io
from napari_reg.batch.problems import problem_of
from napari_reg.errors import InputError
from napari_reg.evaluation.scores import Evaluation
from napari_reg.evaluation.subject import Subject
from napari_reg.io.overlay import Overlay, central_views, side_by_side
from napari_reg.transforms import Affine
from napari_reg.workspace.views.maps import Deformation, Legend
from napari_reg.workspace.views.plane import Plane


@dataclass(frozen=True)
class Pictures:
    """RGB pixels. `note` stands in for a Jacobian map that there is no call for."""

    overlay: np.ndarray | None = None
    jacobian: np.ndarray | None = None
    legend: Legend | None = None
    note: str = ""


def pictures_of(evaluation: Evaluation) -> Pictures:
    try:
        subject = evaluation.subject and evaluation.subject()
    except InputError as error:
        return Pictures(note=f"There are no pictures: {problem_of(error)}")
    if not subject:
        return Pictures()
    pair, transform = subject.pair, subject.transform
    deformation = Deformation(pair, transform, None)
    if isinstance(transform, Affine):
        note = "The transform is linear, so its Jacobian is the same everywhere"
        if pair.is_calibrated:
            ratio = deformation.size_ratio(pair.fixed.grid.centre)
            note += f": sizes in the moving image are {ratio:.3f} times those in the fixed one"
        return Pictures(_overlay(subject), note=f"{note}.")
    planes = [
        Plane(view.shape[:2], view.affine[:-1, -1], view.affine[:-1, :2].T)  # type: ignore[arg-type]
        for view in central_views(pair.fixed.grid)
    ]
    maps = [deformation.jacobian(plane) for plane in planes]
    legend = max((drawn.legend for drawn in maps), key=lambda own: own.values[-1])
    panels = []
    for plane, drawn in zip(planes, maps):
        values, measured = (_enlarged(own, plane.shape) for own in (drawn.values, drawn.measured))
        shade = np.select([np.isnan(values), measured < 0.5], [0, 0.6], 1)
        panels.append((legend.paint(np.nan_to_num(values)) * shade[..., None]).astype(np.uint8))
    return Pictures(_overlay(subject), side_by_side(panels), legend)


def _overlay(subject: Subject) -> np.ndarray | None:
    if subject.has_images:
        return Overlay.of(subject.pair.fixed, subject.pair.moving, subject.transform).picture()
    saved = subject.result and subject.result.saved_overlay
    return np.asarray(io.read_image(saved).data) if saved else None


def _enlarged(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    from scipy import ndimage

    factors = np.divide(shape, values.shape)
    return ndimage.zoom(values.astype(np.float32), factors, order=1, mode="nearest")
