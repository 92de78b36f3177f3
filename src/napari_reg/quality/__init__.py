"""How good a transform is: errors at landmarks, overlap, folding, and the verdict."""

from napari_reg.quality.accuracy import dice, error_summary, target_registration_error
from napari_reg.quality.evidence import Evidence
from napari_reg.quality.jacobian import (
    folded_share,
    jacobian_map,
    non_diffeomorphic_volume,
    regularity,
)
from napari_reg.quality.leave_one_out import left_out_errors
from napari_reg.quality.local_match import best_local_match
from napari_reg.quality.support import Support, measure_support
from napari_reg.quality.surfaces import SurfaceDistance, label_distances, surface_distance
from napari_reg.quality.verdict import Status, Verdict, judge

__all__ = [
    "Evidence",
    "Status",
    "Support",
    "SurfaceDistance",
    "Verdict",
    "best_local_match",
    "dice",
    "error_summary",
    "folded_share",
    "jacobian_map",
    "judge",
    "label_distances",
    "left_out_errors",
    "measure_support",
    "non_diffeomorphic_volume",
    "regularity",
    "surface_distance",
    "target_registration_error",
]
