"""Keypoints from XFeat (Potje et al., CVPR 2024), through kornia."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.errors import InputError
from napari_reg.geometry import matrices, sampling
from napari_reg.geometry.level import Level
from napari_reg.keypoints.view import Features, View, rings, upright
from napari_reg.networks.weights_file import fill

_FILE_NAME = "xfeat.pt"
_STRIDE = 8
_PATTERN = rings((3, 6))


class XFeatFeatures(Features):
    """XFeat's features cannot be steered, so it looks at the image anew for every turn."""

    size = 512
    turn_step = 30.0

    def __init__(self, weights: str, device: str) -> None:
        self._network = load_xfeat(weights).net.to(device)

    def view(self, level: Level) -> View:
        spacing = float(level.grid.spacing.mean())
        plain = self._dense(level)

        def sample_one(linear: np.ndarray, places: Tensor) -> Tensor:
            turn, dense = matrices.homogeneous(linear), plain
            if not np.allclose(linear, np.eye(2)):
                dense = self._dense(upright(level.placed(turn), spacing))
            found = sampling.sample(dense.values, dense.grid, matrices.apply(turn, places), "zeros")
            return found.movedim(0, -1)

        def sample(linears: np.ndarray, places: Tensor) -> Tensor:
            return torch.stack(list(map(sample_one, linears, places)))

        return View(plain.grid, plain.valid[0], sample, _PATTERN)

    def _dense(self, level: Level) -> Level:
        """Return the features, weighted by XFeat's reliability."""
        padding = [end for size in level.grid.shape[::-1] for end in (0, -size % 32)]
        with torch.no_grad():
            image = F.pad(level.values * level.valid, padding)
            features, _, reliability = self._network(image[None])
        valid = F.avg_pool2d(F.pad(level.valid, padding), _STRIDE)
        grid = level.grid.sublattice(valid.shape[1:], (_STRIDE - 1) / 2, _STRIDE)
        dense = Level(F.normalize(features[0], dim=0), grid, reliability[0] * valid)
        common = dense.smooth(dense.values, 6 * grid.spacing.mean())
        return dense.with_values((dense.values - common) * valid)


def load_xfeat(weights: str | Path = "") -> Any:
    """Return kornia's XFeat with the weights in a file or folder, or else downloaded ones."""
    try:
        from kornia.feature import XFeat
    except ImportError:
        raise InputError('XFeat needs kornia; run pip install "napari-reg[xfeat]".') from None
    advice = f"fetch {XFeat.weights_url} and give its folder as the setting 'weights'"
    if not weights:
        try:
            return XFeat.from_pretrained()
        except (OSError, RuntimeError) as error:
            raise InputError(f"XFeat's weights could not be downloaded; {advice}.") from error
    path = Path(weights).expanduser()
    path = path / _FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no file '{path}'; {advice}.")
    xfeat = XFeat().eval()
    try:
        fill(xfeat.net, torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # foreign bytes fail with errors of every type
        raise InputError(f"'{path}' does not hold XFeat's weights; {advice}.") from error
    return xfeat
