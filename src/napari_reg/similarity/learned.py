"""The distance between learned dense features, as with CoMIR (Pielawski et al. 2020)."""

from __future__ import annotations

import numpy as np

from napari_reg.deferred import F, torch
from napari_reg.errors import InputError
from napari_reg.geometry.level import Level
from napari_reg.networks.features import dense_features, load_network
from napari_reg.similarity.squared_error import SquaredError


class LearnedSimilarity(SquaredError):
    """Compares what the network sees in each image, which is much the same in any contrast."""

    def __init__(self, fixed: Level, moving: Level, weights: str = "") -> None:
        if fixed.grid.ndim != 2:
            raise InputError("The measure 'learned' is for 2D images; for volumes choose 'mind'.")
        network = load_network(weights, fixed.values.device)
        # The features follow the array axes, so both images must share them.
        around = fixed.grid.padded(np.array(fixed.grid.shape) // 8 + 2)
        super().__init__(_features(network, fixed), _features(network, moving.resampled(around)))


def _features(network: torch.nn.Module, level: Level) -> Level:
    dense = dense_features(network, level)
    # Their fine detail places an image more precisely than the features themselves.
    detail = dense.values - dense.smooth(dense.values, dense.grid.spacing.mean())
    detail = dense.with_values(detail * dense.valid).resampled(level.grid).values
    return level.with_values(F.normalize(detail, dim=0))
