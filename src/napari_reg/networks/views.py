"""What a deformation network is shown of an image, in training and in use alike."""

from __future__ import annotations

from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Contrast
from napari_reg.networks import features
from napari_reg.networks.blueprints import View

# How images are prepared for each view.
CONTRASTS: dict[View, Contrast] = {"intensity": "linear", "detail": "echo", "features": "stains"}


def viewed(level: Level, view: View) -> Level:
    """Return the grey values, their locally normalised detail, or the feature network's output.

    The last two look alike in different instruments. Masked-out pixels are zero in all three.
    """
    if view == "features":
        found = features.dense_features(features.load_network(device=level.values.device), level)
        return Level(2 * found.values * found.valid, found.grid)
    grey = level.with_values(level.values.mean(dim=0, keepdim=True))
    values = grey.values * level.valid if view == "intensity" else features.network_input(grey)[:1]
    return Level(values, level.grid)
