"""Block matching: how well each small block of the fixed image fits at every nearby shift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import Grid, filters, matrices, sampling
from napari_reg.geometry.level import Level
from napari_reg.optimisation.poses import Objective

P = dict(power=1.0, centre=1, norm=0, top=0.5, sm=0.0, valid=0.9)

@dataclass(frozen=True, eq=False)
class BlockScores:
    """`scores` (B, *shifts) for the blocks around the pixels `centres` (B, ndim) of `grid`.

    Keeping every score, not only each block's best shift, lets weak blocks vote together.
    """

    grid: Grid
    centres: np.ndarray
    scores: Tensor

    @property
    def reach(self) -> int:
        return self.scores.shape[1] // 2

    @property
    def points(self) -> np.ndarray:
        return self.grid.index_to_world(self.centres)

    def best_shifts(self) -> np.ndarray:
        """Return each block's best shift in pixels, (B, ndim), refined by a parabola per axis."""
        scores = self.scores.numpy(force=True)
        rows = np.arange(len(scores))
        flat = scores.reshape(len(scores), -1).argmax(axis=1)
        peak = np.transpose(np.unravel_index(flat, scores.shape[1:]))
        shifts = (peak - self.reach).astype(float)
        for axis, unit in enumerate(np.eye(self.grid.ndim, dtype=int)):
            behind, top, ahead = (
                scores[(rows, *(peak + side * unit).clip(0, 2 * self.reach).T)] for side in (-1, 0, 1)
            )
            shifts[:, axis] += 0.5 * (ahead - behind) / np.maximum(2 * top - ahead - behind, 1e-9)
        return shifts

    def objective(self, blur: float = 0.0) -> Objective:
        """Return the mean score of the blocks under a pose, smoothed over `blur` pixels."""
        ndim, count = self.grid.ndim, len(self.scores)
        scores = filters.gaussian(self.scores, [blur] * ndim)
        slopes = [filters.differences(scores, axis) for axis in range(1, ndim + 1)]
        table = torch.stack([scores, *slopes], dim=1)
        points = scores.new_tensor(self.points)
        to_index = self.grid.inverse_affine[:-1, :-1]
        to_cube = to_index[::-1] * (2 / scores.shape[1])
        offset = self.points.mean(axis=0)
        arms = scores.new_tensor(np.column_stack([self.points - offset, np.ones(count)]))
        recentre = matrices.homogeneous(np.eye(ndim), offset)

        def evaluate(poses: np.ndarray) -> tuple[Tensor, Tensor]:
            motion = to_cube @ ((poses - np.eye(ndim + 1)) @ recentre)[:, :-1]
            cube = arms @ scores.new_tensor(motion.reshape(-1, ndim + 1).T)
            cube = cube.view(count, *[1] * (ndim - 1), len(poses), ndim)
            found = F.grid_sample(table, cube, align_corners=False).flatten(2).permute(2, 1, 0)
            return found[:, 0].mean(dim=1), scores.new_tensor(to_index.T / count) @ found[:, 1:]

        return Objective(points.T, torch.ones_like(points[:, 0]), float(self.grid.spacing.min()), evaluate)


def choose_blocks(fixed: Level, moving: Level, radius: int, most: int) -> np.ndarray:
    """Return the centres of well-spread blocks that both images cover and that have contrast."""
    ndim = fixed.grid.ndim
    covered = filters.box_mean(fixed.valid, radius, ndim)[0] > P["valid"]
    covered &= moving.resampled(fixed.grid).valid[0] > 0.5
    mean = filters.box_mean(fixed.values, radius, ndim)
    variance = (filters.box_mean(fixed.values.square(), radius, ndim) - mean.square()).sum(dim=0)
    inner = tuple(slice(radius, size - radius) for size in fixed.grid.shape)
    contrast = (variance * covered)[inner].numpy(force=True)
    usable = contrast > 1e-4 * contrast.max(initial=0) + 1e-8
    stride = max(1, int((usable.sum() * P["top"] / most) ** (1 / ndim) + 0.5))
    sites = np.argwhere(usable[(slice(stride // 2, None, stride),) * ndim]) * stride + stride // 2
    strongest = np.argsort(-contrast[tuple(sites.T)], kind="stable")[:most]
    return sites[np.sort(strongest)] + radius


def match_blocks(
    fixed: Level, moving: Level, centres: np.ndarray, radius: int, reach: int
) -> BlockScores:
    """Score each block at every shift up to `reach` pixels, by squared correlation.

    Correlations of all pairs of channels add up. Each block's mean score is taken off, so that a
    shift which leaves the moving image, and scores 0, is neither a gain nor a loss.
    """
    ndim, side, span = fixed.grid.ndim, 2 * radius + 1, 2 * reach + 1
    corners = torch.as_tensor(centres - radius, device=fixed.values.device)
    weights = _windows(fixed.valid, corners, side).flatten(2)
    blocks = _windows(fixed.values, corners, side).flatten(2)
    blocks = (blocks - (blocks * weights).sum(2, keepdim=True) / weights.sum(2, keepdim=True)) * weights
    blocks = F.normalize(blocks, dim=2).view(-1, len(centres), 1, *[side] * ndim)

    around = moving.resampled(fixed.grid.padded(reach))
    values = around.values - around.values.mean()
    mean = filters.box_mean(values, radius, ndim)
    variance = (filters.box_mean(values.square(), radius, ndim) - mean.square()).clamp_(min=0)
    covered = (filters.box_mean(around.valid, radius, ndim) * 5 - 4).clamp_(0, 1)
    noise = 0.02 * (variance * covered).flatten(1).sum(dim=1) / covered.sum().clamp(min=1) + 1e-10
    scale = covered / (side**ndim * (variance + noise.view(-1, *[1] * ndim)))

    correlate = F.conv2d if ndim == 2 else F.conv3d
    scores = values.new_zeros(len(centres), *[span] * ndim)
    for channel, channel_scale in zip(values, scale):
        windows = _windows(channel[None], corners, span + 2 * radius)
        scales = _windows(channel_scale[None], corners + radius, span)[0]
        for kernel in blocks:
            scores.addcmul_(correlate(windows, kernel, groups=len(centres))[0].square_(), scales)
    covered = _windows(covered, corners + radius, span)[0]
    axes = tuple(range(1, ndim + 1))
    if P["power"] != 1: scores = (scores / covered.clamp(min=1e-3)).pow(P["power"]) * covered
    typical = scores.sum(axes, keepdim=True) / covered.sum(axes, keepdim=True).clamp(min=1)
    if P["centre"]: scores.addcmul_(typical, covered, value=-1)
    if P["norm"]: scores /= (scores.square().sum(axes, keepdim=True) / covered.sum(axes, keepdim=True).clamp(min=1)).sqrt() + P["norm"]
    return BlockScores(fixed.grid, centres, scores)


def _windows(values: Tensor, corners: Tensor, side: int) -> Tensor:
    """Return the cubes of `side` pixels that start at `corners`, as (C, B, side, ...)."""
    for axis in range(1, values.ndim):
        values = values.unfold(axis, side, 1)
    return values[(slice(None), *corners.T)]
