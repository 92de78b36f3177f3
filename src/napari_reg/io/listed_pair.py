"""One pair of a list: its files, and how they are read together."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_reg import io
from napari_reg.geometry import Grid, Image, Landmarks
from napari_reg.io.files import real_path
from napari_reg.io.pixel_sizes import PixelSize, landmarks_for, with_pixel_size

FILE_COLUMNS = (
    *("fixed", "moving", "landmarks", "fixed_landmarks", "moving_landmarks"),
    *("fixed_labels", "moving_labels", "fixed_mask", "moving_mask", "transform", "backward"),
)

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]|^[. ]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|json|html)|aligned", re.I)


@dataclass(frozen=True)
class ListedPair:
    """The files of one pair. `transform` and `backward` are alignments that it has already.

    A pixel size, x, y[, z] or one for all, is in µm and stands in for the file's own.
    """

    name: str
    fixed: Path
    moving: Path
    landmarks: Path | None = None
    fixed_landmarks: Path | None = None
    moving_landmarks: Path | None = None
    fixed_labels: Path | None = None
    moving_labels: Path | None = None
    fixed_mask: Path | None = None
    moving_mask: Path | None = None
    transform: Path | None = None
    backward: Path | None = None
    landmark_format: str | None = None
    fixed_pixel_size: PixelSize | None = None
    moving_pixel_size: PixelSize | None = None
    fixed_time: int = 0
    moving_time: int = 0

    @property
    def folder_name(self) -> str:
        """The name, changed if need be into one that is a plain folder's on every system."""
        safe = _UNSAFE.sub("_", self.name).encode()[:120].decode(errors="ignore")
        if safe and safe == self.name and not _RESERVED.fullmatch(safe):
            return safe
        return (
            f"{safe.replace('.', '_')}-{hashlib.sha256(ascii(self.name).encode()).hexdigest()[:6]}"
        )

    def files(self, roles: Sequence[str] = FILE_COLUMNS) -> dict[str, Path]:
        return {role: path for role in roles if (path := getattr(self, role))}

    def to_json(self, folder: Path) -> dict[str, Any]:
        """Paths become relative to `folder`, so that a study can be moved as a whole."""
        paths = {role: relative_path(path, folder) for role, path in self.files().items()}
        return {key: value for key, value in vars(self).items() if value} | paths

    @classmethod
    def from_json(cls, stored: dict[str, Any], folder: Path) -> ListedPair:
        values = {key: tuple(own) if isinstance(own, list) else own for key, own in stored.items()}
        for role in values.keys() & set(FILE_COLUMNS):
            values[role] = Path(os.path.normpath(folder / stored[role]))
        return cls(**values)  # type: ignore[arg-type]

    def read_images(self) -> tuple[Image, Image]:
        """Return the fixed and moving images as their files have them."""
        return (
            io.read_image(self.fixed, time=self.fixed_time),
            io.read_image(self.moving, time=self.moving_time),
        )

    def read(self) -> tuple[Image, Image, Landmarks | None]:
        """Return the images with their pixel sizes, and the landmarks in their world units."""
        filed = self.read_images()
        fixed, moving = map(with_pixel_size, filed, (self.fixed_pixel_size, self.moving_pixel_size))
        pairs = landmarks_for((fixed, moving), filed, self.landmarks, self._landmarks_on)
        return fixed, moving, pairs

    def read_labels(self, role: str) -> Image | None:
        """Read one of the masks or label maps, if the pair has it."""
        path = getattr(self, role)
        return path and io.read_image(path, is_label=True)

    def read_masks(self) -> tuple[Image | None, Image | None]:
        return self.read_labels("fixed_mask"), self.read_labels("moving_mask")

    def _landmarks_on(self, fixed: Grid, moving: Grid) -> Landmarks | None:
        if not (path := self.landmarks or self.fixed_landmarks):
            return None
        second = None if self.landmarks else self.moving_landmarks
        kind = self.landmark_format
        return io.read_landmarks(path, second, fixed=fixed, moving=moving, format=kind)


def relative_path(path: Path, folder: Path) -> str:
    real = real_path(path.parent) / path.name
    return Path(os.path.relpath(real, folder) if real.drive == folder.drive else real).as_posix()
