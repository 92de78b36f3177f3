"""When to stop running a level's estimator again (IterStop; Ma et al., CVPR 2024)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from napari_reg.deferred import Tensor

StopMeasure = Literal["ncc", "mae", "mse", "psnr"]

# From the middle of the ranges in the paper's supplement.
LEAST_GAINS: dict[StopMeasure, float] = {"ncc": 0.005, "mae": 0.001, "mse": 0.0001, "psnr": 0.1}


@dataclass(frozen=True)
class IterStop:
    """Stop after so many `iterations`, or once one gains less than `threshold` (0: the usual)."""

    iterations: int = 1
    measure: StopMeasure = "ncc"
    threshold: float = 0.0

    @property
    def least_gain(self) -> float:
        return self.threshold or LEAST_GAINS[self.measure]

    def likeness(self, fixed: Tensor, warped: Tensor) -> float:
        """Return the measure, signed so that higher is better, of images that span about 1."""
        if self.measure == "ncc":
            fixed, warped = fixed - fixed.mean(), warped - warped.mean()
            return float((fixed * warped).sum() / (fixed.norm() * warped.norm() + 1e-12))
        if self.measure == "mae":
            return -float((fixed - warped).abs().mean())
        squared = (fixed - warped).square().mean() + 1e-12
        return -float(squared if self.measure == "mse" else 10 * squared.log10())


SINGLE_PASS = IterStop()
