"""Mutual information, with a Parzen window on the moving side (Mattes et al., IEEE TMI 2003)."""

from __future__ import annotations

from napari_reg.deferred import Tensor, torch
from napari_reg.similarity.base import Similarity

BINS = 24


class MutualInformation(Similarity):
    """In nats, averaged over all pairs of channels. Values are taken to lie from 0 to 1."""

    def score(self, warped: Tensor, weight: Tensor | None) -> Tensor:
        weights = torch.ones_like(warped[:, :1]) if weight is None else weight
        scores = [
            _information(fixed.flatten(), moving.flatten(1), weights.flatten(1))
            for fixed in self.fixed.values
            for moving in warped.unbind(dim=1)
        ]
        return torch.stack(scores).mean(dim=0)


def _information(fixed: Tensor, moving: Tensor, weight: Tensor) -> Tensor:
    position = moving.clamp(0, 1) * (BINS - 3) + 1
    nearest = position.detach().round()
    offset = position - nearest
    cell = (fixed.clamp(0, 1) * (BINS - 1)).round().long() * BINS + nearest.long()
    spline = {-1: 0.5 * (0.5 - offset) ** 2, 0: 0.75 - offset**2, 1: 0.5 * (0.5 + offset) ** 2}
    counts = moving.new_full((len(moving), BINS * BINS), 1e-6)
    for shift, share in spline.items():
        counts = counts.scatter_add(1, cell + shift, share * weight)
    joint = (counts / counts.sum(dim=1, keepdim=True)).view(-1, BINS, BINS)
    independent = joint.sum(dim=1, keepdim=True) * joint.sum(dim=2, keepdim=True)
    return (joint * (joint / independent).log()).sum(dim=(1, 2))
