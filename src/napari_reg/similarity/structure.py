"""Correlation of fine structure, across instruments and stains."""

from __future__ import annotations

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry.level import Level
from napari_reg.similarity.base import Similarity

# In pixels: the size of the detail that is kept, and of the area whose energy is evened out.
_DETAIL = 1.5
_AREA = 4.0


def structure(level: Level, spacing: float) -> Level:
    """Return the detail of `level` at `spacing`, in uncorrelated channels of even local energy.

    Evening out the energy keeps one bright fold or edge from outvoting the rest of the image.
    """
    detail = level.values - level.smooth(level.values, _DETAIL * spacing)
    rows = (detail if level.weight is None else detail * level.weight).flatten(1)
    if len(rows) > 1:
        strength, axes = torch.linalg.eigh((rows @ rows.T).cpu())
        whiten = axes.T / (strength[:, None] + 1e-3 * strength[-1] + 1e-20).sqrt()
        detail = torch.tensordot(whiten.to(detail), detail, dims=1)
    energy = level.smooth(detail.square().mean(dim=0, keepdim=True), _AREA * spacing)
    typical = (energy * level.valid).sum() / level.valid.sum()
    return level.with_values(detail * (energy + typical + 1e-20).rsqrt())


def separate_structures(level: Level, spacing: float) -> Level:
    """Return each channel's own structure, for channels whose differences are only noise."""
    parts = [structure(level.with_values(channel[None]), spacing) for channel in level.values]
    return level.with_values(torch.cat([part.values for part in parts]))


class StructureCorrelation(Similarity):
    """The share of the fixed structure that one linear mix of the moving channels explains."""

    def __init__(self, fixed: Level, moving: Level) -> None:
        spacing = float(fixed.grid.spacing.min())
        super().__init__(structure(fixed, spacing), structure(moving, spacing))

    def score(self, warped: Tensor, weight: Tensor | None) -> Tensor:
        return self.gradient(warped, weight)[0]

    def gradient(self, warped: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        fixed, moving = self.fixed.values.flatten(1), warped.flatten(2)
        weighted = moving if weight is None else moving * weight.flatten(2)
        gram = torch.stack([(weighted * row).sum(dim=2) for row in moving.split(1, dim=1)], dim=1)
        cross = torch.stack([(weighted * row).sum(dim=2) for row in fixed], dim=2)
        ridge = 1e-4 * gram.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-6
        gram += ridge * torch.eye(gram.shape[1], device=gram.device)
        mix = torch.linalg.solve_ex(gram, cross).result
        # Over all of the fixed image, so that a pose gains nothing from overlapping less.
        energy = (fixed.square() * self.fixed.valid.flatten(1)).sum() + 1e-20
        residual = fixed - mix.mT @ moving
        if weight is not None:
            residual *= weight.flatten(2)
        gradient = (2 / energy * mix) @ residual
        return (mix * cross).sum(dim=(1, 2)) / energy, gradient.view(warped.shape)
