"""Local normalised cross-correlation, and the local mutual information that it implies."""

from __future__ import annotations

from napari_reg.deferred import Tensor, torch
from napari_reg.geometry.filters import box_mean
from napari_reg.geometry.level import Level
from napari_reg.similarity.base import Similarity

# Variances below this, on images scaled from 0 to 1, count as noise.
_NOISE = 1e-5
# The share of a window's variance that even a perfect match leaves unexplained.
_UNEXPLAINED = 0.03


class LocalNCC(Similarity):
    """The mean squared correlation in a window round each pixel, over all pairs of channels.

    It serves any relation that is linear locally, whatever its sign.
    """

    def __init__(self, fixed: Level, moving: Level, radius: int = 2) -> None:
        super().__init__(fixed, moving)
        self.radius = radius
        self._unweighted: tuple[Tensor, Tensor] | None = None

    def score(self, warped: Tensor, weight: Tensor | None) -> Tensor:
        return self.gradient(warped, weight)[0]

    def gradient(self, warped: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """In closed form, which is three times as fast as autograd."""
        # Axes: version, fixed channel, moving channel, space.
        fixed, moving = self.fixed.values[None, :, None], warped[:, None]
        pairs = fixed.shape[1] * moving.shape[2]
        if weight is None:
            self._unweighted = self._unweighted or self._moments(fixed, fixed, None)
            (fixed_mean, fixed_variance), share, weighted = self._unweighted, None, moving
            total = warped.new_full((len(warped),), self.fixed.grid.size * pairs)
        else:
            weight = weight[:, None]
            share, weighted = self._mean(weight, None).add_(1e-4).reciprocal_(), moving * weight
            fixed_mean, fixed_variance = self._moments(fixed, fixed * weight, share)
            total = weight.flatten(1).sum(dim=1).clamp(min=1e-6) * pairs
        moving_mean, moving_variance = self._moments(moving, weighted, share)
        covariance = self._mean(fixed * weighted, share).addcmul_(fixed_mean, moving_mean, value=-1)

        attract = covariance.div(fixed_variance).div_(moving_variance)
        merit, attract = self._merit(covariance * attract, attract)
        if weight is not None:
            merit, attract = merit.mul_(weight), attract.mul_(weight)
        score = merit.flatten(1).sum(dim=1) / total
        repel = covariance.mul_(attract).div_(moving_variance)
        if share is not None:
            attract, repel = attract.mul_(share), repel.mul_(share)
        gradient = self._mean((repel * moving_mean).addcmul_(attract, fixed_mean, value=-1), None)
        gradient.addcmul_(self._mean(attract, None), fixed)
        gradient.addcmul_(self._mean(repel, None), moving, value=-1)
        if weight is not None:
            gradient *= weight
        gradient = gradient[:, 0] if fixed.shape[1] == 1 else gradient.sum(dim=1)
        return score, gradient.mul_((2 / total).view(-1, *[1] * (self.ndim + 1)))

    def _merit(self, squared: Tensor, attract: Tensor) -> tuple[Tensor, Tensor]:
        """Return what each squared correlation scores, and `attract` times that score's slope."""
        return squared, attract

    def _mean(self, values: Tensor, share: Tensor | None) -> Tensor:
        mean = box_mean(values, self.radius, self.ndim)
        return mean if share is None else mean.mul_(share)

    def _moments(
        self, values: Tensor, weighted: Tensor, share: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        mean = self._mean(weighted, share)
        variance = self._mean(weighted * values, share).addcmul_(mean, mean, value=-1)
        return mean, torch.clamp_(variance, min=0).add_(_NOISE)


class LocalInformation(LocalNCC):
    """Twice the mutual information of each window, were its values Gaussian: -log(1 - r²).

    Windows that nearly match pull the hardest, and those that never will count for little.
    """

    def _merit(self, squared: Tensor, attract: Tensor) -> tuple[Tensor, Tensor]:
        unexplained = squared.clamp_(max=1).neg_().add_(1 + _UNEXPLAINED)
        attract /= unexplained
        return unexplained.log_().neg_(), attract
