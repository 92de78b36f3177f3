"""Networks that predict a deformation: VoxelMorph, and the pyramids RP-Net and Dual-PRNet++."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_reg.networks import flows
from napari_reg.networks.blueprints import DeformationBlueprint
from napari_reg.networks.flows import Estimate
from napari_reg.networks.iterstop import SINGLE_PASS, IterStop
from napari_reg.networks.layers import Encoder, Estimator, FlowHead, channels_last, layer


class DeformationNetwork(nn.Module):
    def __init__(self, blueprint: DeformationBlueprint) -> None:
        super().__init__()
        self.blueprint = blueprint

    @abstractmethod
    def estimates(
        self, fixed: Tensor, moving: Tensor, stop: IterStop = SINGLE_PASS
    ) -> Iterator[Estimate]:
        """Yield ever better estimates for views (batch, C, *shape) on one lattice."""


class VoxelMorph(DeformationNetwork):
    """One U-Net over both images (Balakrishnan et al., IEEE TMI 2019). It does not iterate."""

    def __init__(self, blueprint: DeformationBlueprint) -> None:
        super().__init__(blueprint)
        self.encoder = Encoder(blueprint, 2 * blueprint.channels)
        ndim, (before, *skips) = blueprint.ndim, self.encoder.widths
        self.decoder = nn.ModuleList()
        for skip in skips:
            width = min(2 * skip, 32)
            self.decoder.append(
                nn.Sequential(layer(ndim, before + skip, width), layer(ndim, width, width))
            )
            before = width
        self.head = FlowHead(blueprint, before)

    def estimates(
        self, fixed: Tensor, moving: Tensor, stop: IterStop = SINGLE_PASS
    ) -> Iterator[Estimate]:
        hidden, *skips = self.encoder(torch.cat([fixed, moving], dim=1))
        for block, skip in zip(self.decoder, skips):
            grown = F.interpolate(hidden, scale_factor=2).to(skip)
            hidden = block(channels_last(torch.cat([grown, skip], dim=1)))
        yield Estimate(len(skips), self.head(hidden))


class PyramidNetwork(DeformationNetwork):
    """From coarse to fine, estimates what is still missing, and composes it with the flow so far.

    That is RP-Net (Ma et al., CVPR 2024), or, where the estimators also see local correlation
    volumes, Dual-PRNet++ (Kang et al., Med. Image Anal. 2022).
    """

    def __init__(self, blueprint: DeformationBlueprint) -> None:
        super().__init__(blueprint)
        self.encoder = Encoder(blueprint, blueprint.channels)
        self.estimators = nn.ModuleList(Estimator(blueprint, w) for w in self.encoder.widths)

    def estimates(
        self, fixed: Tensor, moving: Tensor, stop: IterStop = SINGLE_PASS
    ) -> Iterator[Estimate]:
        estimate = None
        for level, both in enumerate(self.encoder(torch.cat([fixed, moving]))):
            features, shape = both.chunk(2), both.shape[2:]
            estimate = estimate and estimate.resized(shape)
            # Two modalities' detail cannot be compared, but the features learnt from it can.
            compared = features if self.blueprint.view == "detail" else (fixed, moving)
            images = [flows.rescaled(x, shape) for x in compared if stop.iterations > 1]
            best = -torch.inf
            for _ in range(stop.iterations):
                aligned = estimate.aligned(*features) if estimate else features
                further = self._advance(level, estimate, *aligned)
                likeness = stop.likeness(*further.aligned(*images)) if images else 0.0
                if not likeness < best:  # a run that does harm is dropped
                    estimate = further._replace(likeness=likeness, features=both)
                    yield estimate
                if likeness - best < stop.least_gain:
                    break
                best = likeness

    def _advance(
        self, level: int, so_far: Estimate | None, fixed: Tensor, moving: Tensor
    ) -> Estimate:
        step = self.estimators[level](fixed, moving)
        return Estimate(level, flows.composed(so_far.flow, step) if so_far else step)
