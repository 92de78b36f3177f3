"""The shapes that deformation and pose networks can have. This module does not load torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from napari_reg.networks import features
from napari_reg.networks.weights_file import Blueprint

if TYPE_CHECKING:
    from napari_reg.networks.deformation import DeformationNetwork
    from napari_reg.networks.pose import PoseNetwork

Architecture = Literal["voxelmorph", "rp-net", "dual-prnet", "symmetric"]
View = Literal["intensity", "detail", "features"]

# The limits keep a damaged file from asking for all the memory.
_Width = Annotated[int, Field(ge=4, le=128, multiple_of=4)]


class DeformationBlueprint(Blueprint):
    """A network that takes two images, and returns the deformation between them.

    view: what it is shown of an image; see `views`.
    size: how many pixels span the images' content, whatever their own size and spacing.
    stride: how many of the view's pixels span a cell of its finest level.
    widths: the channels at each level, finest first.
    pooling: the Gaussian sigma, in cells, over which confident estimates spread to the others.
    """

    kind: ClassVar[str] = "deformable"

    architecture: Architecture
    ndim: Literal[2, 3]
    view: View
    size: int = Field(ge=16, le=2048)
    stride: Literal[1, 2]
    widths: tuple[_Width, ...] = Field(min_length=2, max_length=5)
    pooling: float = Field(0, ge=0, le=8)
    steerable: bool = False

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.view == "features" and (self.ndim == 3 or self.steerable):
            raise ValueError("the 'features' view is for plain 2D networks")
        if self.ndim == 3 and self.size > 256:
            raise ValueError("a 3D network's size is at most 256")
        return self

    @property
    def channels(self) -> int:
        return features.CHANNELS if self.view == "features" else 1

    @property
    def cell(self) -> int:
        """How many of an image's pixels span a cell of the finest level."""
        return self.stride * (features.STRIDE if self.view == "features" else 1)

    @property
    def multiple(self) -> int:
        """What the sides of an image must be a multiple of, before it is viewed."""
        return self.cell * 2 ** (len(self.widths) - 1)

    def build(self) -> DeformationNetwork:
        from napari_reg.networks.deformation import PyramidNetwork, VoxelMorph
        from napari_reg.networks.symmetric import SymmetricNetwork

        kinds = {"voxelmorph": VoxelMorph, "symmetric": SymmetricNetwork}
        return kinds.get(self.architecture, PyramidNetwork)(self)


class PoseBlueprint(Blueprint):
    """A network that takes one image, `size` pixels a side, and returns its pose."""

    kind: ClassVar[str] = "pose"

    ndim: Literal[2, 3]
    size: int = Field(ge=16, le=128, multiple_of=16)
    widths: tuple[_Width, _Width, _Width, _Width] = (16, 32, 48, 48)

    def build(self) -> PoseNetwork:
        from napari_reg.networks.pose import PoseNetwork

        return PoseNetwork(self)
