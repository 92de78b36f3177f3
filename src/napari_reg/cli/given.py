"""What a command line says of a transform, its two images and their landmarks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from napari_reg import io
from napari_reg.cli.receipts import check_replaceable
from napari_reg.errors import InputError, LandmarkError
from napari_reg.geometry import Grid, Image, Landmarks
from napari_reg.io.files import check_exists, check_not_input
from napari_reg.io.pixel_sizes import is_same_picture
from napari_reg.io.result_folder import ITK_TRANSFORM, REPORT, TRANSFORM, read_report
from napari_reg.transforms import Transform

Place = Image | Grid
_ASKING = re.compile(r"give (the format|--format \(in Python, format=\) as)")


@dataclass(frozen=True)
class Given:
    transforms: list[Path]
    fixed: Path | None
    moving: Path | None
    format: str | None

    @cached_property
    def _report(self) -> dict[str, Any]:
        """The report of the result that the first transform belongs to, if it does."""
        first = io.transform_file(self.transforms[0])
        check_exists(first, "a transform")
        is_result = first.name in (TRANSFORM, ITK_TRANSFORM) and first.with_name(REPORT).exists()
        return read_report(first.parent) if is_result else {}

    def place(self, side: str) -> Place | None:
        """Return one of the images or, for a result, the grid that it was registered on."""
        registered = None
        if self._report and not self.transforms[1:] and not self.format:
            registered = io.grid_from_json(self._report["grids"][side])
        if not (path := getattr(self, side)):
            return registered
        image = io.read_image(path)
        is_same = registered and is_same_picture(image.grid, registered)
        return image.replace(grid=registered) if is_same else image  # it may have been calibrated

    def read(self, fixed: Place | None, moving: Place | None) -> Transform:
        """Without its images, only a transform between medical volumes is sure of its space."""
        if bool(fixed) != bool(moving):
            raise missing("moving" if fixed else "fixed")
        transform = io.read_transform(self.transforms, fixed, moving, self.format)
        if not fixed and (transform.ndim, transform.fixed_unit) != (3, "mm"):
            raise InputError("This transform depends on its images; give --fixed and --moving.")
        return transform

    def check_spared(self, out: Path, inputs: Sequence[Path] = ()) -> None:
        """Raise unless `out` can be written without harm to `inputs`, or any file of the user's."""
        io.check_writable(out)
        files = [*inputs, *map(io.transform_file, self.transforms), self.fixed, self.moving]
        folder = io.transform_file(self.transforms[0]).parent
        saved = [file["name"] for file in self._report.get("files", {}).values()]
        files += [folder / name for name in (REPORT, *saved)]
        check_not_input(out, *files)
        check_replaceable(out)


@contextmanager
def answered_by(option: str) -> Iterator[None]:
    """Have a reader that asks for a file's format name the option that takes it."""
    try:
        yield
    except InputError as error:
        raise InputError(_ASKING.sub(f"give {option}", str(error))) from error


@answered_by("--landmarks-format")
def read_pairs(
    path: Path | None, moving_path: Path | None, fixed: Any, moving: Any, format: str | None
) -> Landmarks | None:
    if not path:
        if moving_path:
            raise InputError("The fixed image has no landmarks; give their file as --landmarks.")
        return None
    pairs = io.read_landmarks(path, moving_path, fixed=fixed, moving=moving, format=format)
    if not pairs.complete.any():
        raise LandmarkError(f"'{path}' has no complete pair; add some, or leave out --landmarks.")
    return pairs


def missing(side: str) -> InputError:
    return InputError(f"The registration's {side} image is needed; give it as --{side}.")
