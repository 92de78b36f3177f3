"""The methods. A new one is a file here, and a line in `STAGES`."""

from collections.abc import Mapping
from typing import Any

from napari_reg.errors import InputError
from napari_reg.stages.base import Progress, Stage
from napari_reg.stages.block_match import BlockMatch
from napari_reg.stages.deformable import Deformable
from napari_reg.stages.displacement_search import DisplacementSearch
from napari_reg.stages.keypoints import Keypoints
from napari_reg.stages.landmark_fit import LandmarkFit
from napari_reg.stages.linear import Linear
from napari_reg.stages.network import Network
from napari_reg.stages.pose import Pose
from napari_reg.stages.search import Search
from napari_reg.stages.shapes import Shapes
from napari_reg.stages.tiles import Tiles

__all__ = [
    "STAGES",
    "BlockMatch",
    "Deformable",
    "DisplacementSearch",
    "Keypoints",
    "LandmarkFit",
    "Linear",
    "Network",
    "Pose",
    "Progress",
    "Search",
    "Shapes",
    "Stage",
    "Tiles",
    "stage_from_settings",
]

STAGES: dict[str, type[Stage]] = {
    stage.model_fields["method"].default: stage
    for stage in (
        LandmarkFit,
        Search,
        Keypoints,
        Pose,
        BlockMatch,
        Linear,
        DisplacementSearch,
        Network,
        Deformable,
        Tiles,
        Shapes,
    )
}


def stage_from_settings(settings: Mapping[str, Any]) -> Stage:
    """Rebuild a stage from its `model_dump()`."""
    method = settings.get("method")
    if not isinstance(method, str) or method not in STAGES:
        raise InputError(f"There is no stage {method!r}; choose one of {', '.join(STAGES)}.")
    return STAGES[method](**settings)
