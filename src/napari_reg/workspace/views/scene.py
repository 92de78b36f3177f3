"""Everything that one view shows of one state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from napari_reg.deferred import Tensor
from napari_reg.geometry import Landmarks, Pair
from napari_reg.geometry.appearance import is_ultrasound
from napari_reg.quality import Support
from napari_reg.slides.support import support_of
from napari_reg.transforms import Transform
from napari_reg.workspace.placing import Surface
from napari_reg.workspace.views import blending
from napari_reg.workspace.views.maps import Deformation, Map, support_map
from napari_reg.workspace.views.picture import Picture, Source
from napari_reg.workspace.views.plane import Plane

Extra = Literal["none", "grid", "arrows", "magnitude", "jacobian", "support", "matches"]
EXTRAS: dict[Extra, str] = {
    "none": "No map",
    "jacobian": "Jacobian",
    "magnitude": "Displacement",
    "grid": "Grid",
    "arrows": "Arrows",
    "support": "Support",
    "matches": "Matches",
}
MAPS = ("magnitude", "jacobian", "support")


class Blend(NamedTuple):
    combine: Callable[[Picture, Picture, float], Tensor]
    slider: str
    key: str


BLENDS = {
    "Blend": Blend(blending.blend, "Balance", "{tinted}"),
    "Two colours": Blend(
        blending.two_colours, "Balance", "{fixed} green, {moving} magenta, white where both"
    ),
    "Checkerboard": Blend(blending.checkerboard, "Size of the squares", "{fixed} top left"),
    "Swipe": Blend(blending.swipe, "Place of the edge", "{fixed} left, {moving} right"),
    "Flicker": Blend(blending.flicker, "Speed", "{fixed} and {moving} in turn"),
    "Difference": Blend(
        blending.difference, "Gain", "Orange: {fixed} stronger. Blue: {moving} stronger"
    ),
    "Edges": Blend(blending.edges, "Amount of edges", "Edges of {moving} in yellow on {fixed}"),
}


@dataclass(frozen=True)
class Look:
    """How the overlay is drawn.

    `against` shows another alignment in the fixed image's stead. A draft is for a moving picture.
    """

    blend: str = "Two colours"
    mix: float = 0.5
    extra: Extra = "none"
    against: Transform | None = None
    matches: Landmarks | None = None
    is_draft: bool = False


@dataclass(frozen=True, eq=False)
class Scene:
    """RGBA `pixels` on `plane`, and what lies over them: a map, segments or matches.

    Segments are (N, 2, ndim) and matches (N, ndim), in the world; `inliers` says which agree.
    """

    plane: Plane
    pixels: np.ndarray
    transform: Transform | None = None
    map: Map | None = None
    segments: np.ndarray | None = None
    matches: np.ndarray | None = None
    inliers: np.ndarray | None = None


class Painter:
    """Makes the scenes of one pair. For one thread at a time."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.sources = {"fixed": Source(pair.fixed), "moving": Source(pair.moving)}
        self._support: Support | None = None

    def scene(self, surface: Surface, plane: Plane, transform: Transform, look: Look) -> Scene:
        scene = self._picture(surface, plane, transform, look)
        if not look.matches:
            return scene
        side = "moving" if surface == "moving" else "fixed"
        points = getattr(look.matches, side)
        near = plane.depth(points) <= 3 * getattr(self.pair, side).grid.spacing.max()
        inliers = np.array(look.matches.roles) == "fit"
        return replace(scene, matches=points[near], inliers=inliers[near])

    def _picture(self, surface: Surface, plane: Plane, transform: Transform, look: Look) -> Scene:
        if surface != "overlay":
            return Scene(plane, blending.to_pixels(self.sources[surface].still(plane).colour))
        fixed, moving = self.sources["fixed"], self.sources["moving"]
        knots = 3_000 if look.is_draft else 20_000
        under = moving.warped(plane, look.against, knots) if look.against else fixed.still(plane)
        if look.extra in MAPS:
            colour = under.signal[None]  # other colours would be read as the map's
        else:
            over = moving.warped(plane, transform, knots)
            colour = BLENDS[look.blend].combine(under, over, look.mix)
        pixels = blending.to_pixels(colour * 0.6 if look.extra in ("grid", "arrows") else colour)
        if look.extra in ("none", "matches"):
            return Scene(plane, pixels, transform)
        if look.extra == "support":
            # Too slow to follow a drag or a run, so it catches up when they end.
            if not self._support or not (look.is_draft or self._support.transform is transform):
                self._support = support_of(self.pair, transform)
            return Scene(plane, pixels, transform, map=support_map(self._support, self.pair, plane))
        drawn = getattr(Deformation(self.pair, transform, look.against), look.extra)(plane)
        if isinstance(drawn, Map):
            return Scene(plane, pixels, transform, map=drawn)
        return Scene(plane, pixels, transform, segments=drawn)


def natural_blend(pair: Pair) -> str:
    """Signal reads best on top of a stain, and a small ultrasound on top of a whole head."""
    fixed, moving = pair.fixed.grid, pair.moving.grid
    is_inset = fixed.frame == "ras" and fixed.extent.prod() < 0.4 * moving.extent.prod()
    is_on_top = is_inset or is_ultrasound(pair.fixed) or pair.fixed.is_rgb != pair.moving.is_rgb
    return "Blend" if is_on_top else "Two colours"


def key_to(look: Look, pair: Pair) -> str:
    """Return the sentence that says what the colours of a blend mean."""
    fixed, moving = ("the other step", "now") if look.against else ("fixed", "moving")
    under = pair.moving if look.against else pair.fixed
    if under.is_rgb and pair.moving.is_rgb:
        tinted = f"a fade from {fixed} to {moving}"
    else:
        tinted = "{} in green, over {}".format(*(fixed, moving)[:: -1 if under.is_rgb else 1])
    key = BLENDS[look.blend].key.format(fixed=fixed, moving=moving, tinted=tinted)
    return f"{key[0].upper()}{key[1:]}."
