"""How alike two images are, and how smooth a deformation is."""

from typing import Literal

from napari_reg.geometry.level import Level
from napari_reg.similarity.base import Similarity
from napari_reg.similarity.gradient_fields import GradientFields
from napari_reg.similarity.learned import LearnedSimilarity
from napari_reg.similarity.local_ncc import LocalInformation, LocalNCC
from napari_reg.similarity.mutual_information import MutualInformation
from napari_reg.similarity.squared_error import Demons, SelfSimilarity, SquaredError
from napari_reg.similarity.structure import StructureCorrelation

__all__ = ["Measure", "Similarity", "make_similarity"]

Measure = Literal["ncc", "lmi", "structure", "mse", "demons", "mi", "ngf", "mind", "learned"]

_WITHOUT_WINDOW: dict[Measure, type[Similarity]] = {
    "structure": StructureCorrelation,
    "mse": SquaredError,
    "demons": Demons,
    "mi": MutualInformation,
    "ngf": GradientFields,
    "mind": SelfSimilarity,
}


def make_similarity(
    measure: Measure, fixed: Level, moving: Level, radius: int = 2, weights: str = ""
) -> Similarity:
    """Set up `measure` on two levels in one world. `radius` is the window of local NCC."""
    if measure in ("ncc", "lmi"):
        return (LocalNCC if measure == "ncc" else LocalInformation)(fixed, moving, radius)
    if measure == "learned":
        return LearnedSimilarity(fixed, moving, weights)
    return _WITHOUT_WINDOW[measure](fixed, moving)
