"""Keypoints from napari-reg's own network."""

from __future__ import annotations

from napari_reg.geometry import filters
from napari_reg.geometry.level import Level
from napari_reg.keypoints.view import Features, View, rings, steered
from napari_reg.networks.features import dense_features, load_network, steering

_PATTERN = rings((3, 6), (6, 10))


class LearnedFeatures(Features):
    """Keypoints lie where the network is most confident."""

    size = 256
    turn_step = 20.0

    def __init__(self, weights: str, device: str) -> None:
        self._network = load_network(weights, device)

    def view(self, level: Level) -> View:
        dense = dense_features(self._network, level)
        # What a whole region has in common tells none of its places from another.
        values = dense.values - dense.smooth(dense.values, 6 * dense.grid.spacing.mean())
        values = filters.gaussian(values * dense.valid, [0.5] * 2)
        saliency = values.square().sum(dim=0) * (dense.valid[0] > 0.1)
        return View(dense.grid, saliency, steered(values, dense.grid, steering), _PATTERN)
