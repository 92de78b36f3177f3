"""Block matching: how well each small block of the fixed image fits at every nearby shift."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import Grid, filters, matrices
from napari_reg.geometry.level import Level
from napari_reg.optimisation.poses import Objective

MIN_BLOCKS = 12
_BATCH_SCORES = 2_000_000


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

    @property
    def shifts(self) -> np.ndarray:
        """Every shift in pixels, (S, ndim), in the order of the flattened scores."""
        return np.argwhere(np.ones(self.scores.shape[1:], bool)) - self.reach

    def at(self, shifts: np.ndarray) -> np.ndarray:
        """Return each block's score at its own shift in pixels, (B, ndim)."""
        cube = self.scores.new_tensor(shifts[:, ::-1] * (2 / self.scores.shape[1]))
        grid = cube.view(len(cube), *[1] * self.grid.ndim, -1)
        found = F.grid_sample(self.scores[:, None], grid, align_corners=False)
        return found.flatten().numpy(force=True)

    def best_shifts(self) -> np.ndarray:
        """Return each block's best shift in pixels, (B, ndim), refined by a parabola per axis."""
        scores = self.scores.numpy(force=True)
        rows = np.arange(len(scores))
        flat = scores.reshape(len(scores), -1).argmax(axis=1)
        peak = np.transpose(np.unravel_index(flat, scores.shape[1:]))
        shifts = (peak - self.reach).astype(float)
        for axis, unit in enumerate(np.eye(self.grid.ndim, dtype=int)):
            behind, top, ahead = (
                scores[(rows, *(peak + side * unit).clip(0, 2 * self.reach).T)]
                for side in (-1, 0, 1)
            )
            shifts[:, axis] += filters.peak_offset(behind, top, ahead)
        return shifts

    def subset(self, chosen: np.ndarray) -> BlockScores:
        return BlockScores(self.grid, self.centres[chosen], self.scores[np.flatnonzero(chosen)])

    def pooled(self, sigma: float) -> BlockScores:
        """Return the scores averaged over the blocks within about `sigma` pixels of each."""
        centres = self.scores.new_tensor(self.centres)
        weights = (
            (torch.cdist(centres, centres) / sigma).clamp_(max=6).square_().mul_(-0.5).softmax(1)
        )
        return replace(self, scores=(weights @ self.scores.flatten(1)).view(self.scores.shape))

    def objective(self, blur: float = 0.0) -> Objective:
        """Return the mean score of the blocks under a pose, smoothed over `blur` pixels."""
        ndim, count = self.grid.ndim, len(self.scores)
        scores = filters.gaussian(self.scores, [blur] * ndim)
        slopes = [filters.differences(scores, axis) for axis in range(1, ndim + 1)]
        # Linear interpolation has a cusp at every whole shift, which would hold a pose there. The
        # curvature rounds it off; blurred scores are only a rough guide, and do without.
        bends = [] if blur else [_curvature(scores, axis) for axis in range(1, ndim + 1)]
        table = torch.stack([scores, *slopes, *bends], dim=1)
        points = scores.new_tensor(self.points)
        to_index = self.grid.inverse_affine[:-1, :-1]
        to_cube = to_index[::-1] * (2 / scores.shape[1])
        offset = self.points.mean(axis=0)
        arms = scores.new_tensor(np.column_stack([self.points - offset, np.ones(count)]))
        recentre = matrices.homogeneous(np.eye(ndim), offset)
        to_world = scores.new_tensor(to_index.T / count)

        def evaluate(poses: np.ndarray) -> tuple[Tensor, Tensor]:
            motion = to_cube @ ((poses - np.eye(ndim + 1)) @ recentre)[:, :-1]
            cube = arms @ scores.new_tensor(motion.reshape(-1, ndim + 1).T)
            cube = cube.view(count, *[1] * (ndim - 1), len(poses), ndim)
            found = F.grid_sample(table, cube, align_corners=False).flatten(2).permute(2, 1, 0)
            score = found[:, 0]
            if bends:
                part = (
                    cube.view(count, -1, ndim).flip(2).permute(1, 2, 0) * (scores.shape[1] / 2)
                ) % 1
                score = score - 0.5 * (part * (1 - part) * found[:, ndim + 1 :]).sum(dim=1)
            return score.mean(dim=1), to_world @ found[:, 1 : ndim + 1]

        return Objective(
            points.T, torch.ones_like(points[:, 0]), float(self.grid.spacing.min()), evaluate
        )


def choose_blocks(fixed: Level, moving: Level, radius: int, most: int) -> np.ndarray:
    """Return the centres of well-spread blocks that both images cover and that have contrast."""
    ndim = fixed.grid.ndim
    covered = filters.box_mean(fixed.valid, radius, ndim)[0] > 0.75
    covered &= moving.resampled(fixed.grid).valid[0] > 0.5
    mean = filters.box_mean(fixed.values, radius, ndim)
    variance = (filters.box_mean(fixed.values.square(), radius, ndim) - mean.square()).sum(dim=0)
    inner = tuple(slice(radius, size - radius) for size in fixed.grid.shape)
    contrast = (variance * covered)[inner].numpy(force=True)
    usable = contrast > 1e-4 * contrast.max(initial=0) + 1e-8
    stride = max(1, int((usable.sum() / 2 / most) ** (1 / ndim) + 0.5))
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
    blocks = (
        blocks - (blocks * weights).sum(2, keepdim=True) / weights.sum(2, keepdim=True)
    ) * weights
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
    axes, batch = tuple(range(1, ndim + 1)), max(16, _BATCH_SCORES // (span + 2 * radius) ** ndim)
    for part, starts, kernels in zip(
        scores.split(batch), corners.split(batch), blocks.split(batch, 1)
    ):
        windows = _windows(values, starts, span + 2 * radius)
        for window, window_scale in zip(windows, _windows(scale, starts + radius, span)):
            for kernel in kernels:
                product = correlate(window[None], kernel, groups=len(part))[0]
                part.addcmul_(product.square_(), window_scale)
        seen = _windows(covered, starts + radius, span)[0]
        typical = part.sum(axes, keepdim=True) / seen.sum(axes, keepdim=True).clamp(min=1)
        part.addcmul_(typical, seen, value=-1)
    return BlockScores(fixed.grid, centres, scores)


def _curvature(values: Tensor, axis: int) -> Tensor:
    inner = values.diff(n=2, dim=axis)
    edge = torch.zeros_like(inner.narrow(axis, 0, 1))
    return torch.cat([edge, inner, edge], dim=axis)


def _windows(values: Tensor, corners: Tensor, side: int) -> Tensor:
    """Return the cubes of `side` pixels that start at `corners`, as (C, B, side, ...)."""
    for axis in range(1, values.ndim):
        values = values.unfold(axis, side, 1)
    return values[(slice(None), *corners.T)]
