"""What stages saw on their way, for the views and the verdict."""

from __future__ import annotations

from dataclasses import dataclass, replace

from napari_reg.geometry import Landmarks
from napari_reg.quality.support import Support
from napari_reg.transforms import Transform


@dataclass(frozen=True)
class Evidence:
    """Anything that a stage did not look at is None.

    margin: the score of the chosen pose over that of `runner_up`, the best different one.
    clear_margin: the margin that, on this stage's kind of score, wrong poses do not reach.
    mirror_margin: the score of a scan's pose over that of its best mirror image.
    matches: the local matches that the pose rests on; inliers are "fit" and outliers "off".
    support: where the images bear a transform out, which need not be the latest one.
    """

    margin: float | None = None
    clear_margin: float | None = None
    runner_up: Transform | None = None
    matches: Landmarks | None = None
    support: Support | None = None
    mirror_margin: float | None = None

    @property
    def stands_out(self) -> bool:
        return self.margin is not None and self.margin >= (self.clear_margin or 2.0)

    def updated(self, newer: Evidence) -> Evidence:
        return replace(
            self, **{name: seen for name, seen in vars(newer).items() if seen is not None}
        )
