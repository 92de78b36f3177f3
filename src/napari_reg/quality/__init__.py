"""How good a transform is: errors at landmarks, overlap, folding, and the verdict."""

from napari_reg.quality.accuracy import dice, error_summary, target_registration_error
from napari_reg.quality.jacobian import folded_share, jacobian_map, non_diffeomorphic_volume
from napari_reg.quality.verdict import Evidence, Status, Verdict, judge

__all__ = [
    "Evidence",
    "Status",
    "Verdict",
    "dice",
    "error_summary",
    "folded_share",
    "jacobian_map",
    "judge",
    "non_diffeomorphic_volume",
    "target_registration_error",
]
