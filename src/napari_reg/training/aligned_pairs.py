"""A lab's own aligned pairs, as CSV files and result folders list them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Pair
from napari_reg.io.files import check_exists, reading
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.pair_list import read_pair_list
from napari_reg.io.result_folder import REPORT, read_report
from napari_reg.transforms import Affine, Transform, fit_transform


@dataclass(frozen=True)
class AlignedPair:
    """Two image files, and what aligns them: a transform, else landmarks, else nothing."""

    source: str  # where the pair is listed, for messages
    files: ListedPair

    def load(self) -> tuple[Pair, Transform]:
        fixed_image, moving_image, landmarks = self.files.read()
        pair, transform = Pair(fixed_image, moving_image), self.files.transform
        fixed, moving = pair.fixed.grid, pair.moving.grid
        if pair.ndim != 2:
            raise InputError(f"{self.source}: the network is for 2D images; leave out volumes.")
        if transform:
            if transform.is_dir():
                self._check_result(transform, pair)
            return pair, io.read_transform(transform, pair.fixed, pair.moving)
        if landmarks:
            return pair, fit_transform("affine", landmarks.having("fit", "check"))
        if not pair.is_calibrated and fixed.shape != moving.shape:
            raise InputError(
                f"{self.source}: the images differ in size, so they are not aligned; "
                "add a column 'transform' or 'landmarks'."
            )
        return pair, Affine(pair.header_matrix)

    def _check_result(self, folder: Path, pair: Pair) -> None:
        report = read_report(folder)
        with reading(folder / REPORT, "a napari-reg report"):
            if report["status"] == "failed":
                raise InputError(f"The result '{folder}' failed; align it again, or leave it out.")
            for side, image in (("fixed", pair.fixed), ("moving", pair.moving)):
                if not io.grid_from_json(report["grids"][side]).matches(image.grid):
                    raise InputError(
                        f"'{image.path}' is not the {side} image of the result '{folder}', as its "
                        "size differs; give the file that was aligned."
                    )


def list_pairs(sources: Sequence[Path], images: Path | None = None) -> list[AlignedPair]:
    """Return the pairs in CSV files and result folders, without opening an image.

    A result knows only its images' names. They are looked for in `images`, or else beside it.
    """
    pairs: list[AlignedPair] = []
    for source in sources:
        pairs += [_from_result(source, images)] if source.is_dir() else _from_table(source)
    return pairs


def _from_result(folder: Path, images: Path | None) -> AlignedPair:
    report, home = read_report(folder), images or folder.resolve().parent
    with reading(folder / REPORT, "a napari-reg report"):
        files = [home / Path(report["inputs"][side]).name for side in ("fixed", "moving")]
    for file in files:
        if not file.is_file():
            raise InputError(
                f"The result '{folder}' came from '{file.name}', which is not in '{home}'; "
                "give its folder with --images."
            )
    return AlignedPair(
        f"The result '{folder}'", ListedPair("", files[0], files[1], transform=folder)
    )


def _from_table(path: Path) -> list[AlignedPair]:
    listed = read_pair_list(path)
    for pair in listed:
        check_exists(pair.fixed, "an image")
        check_exists(pair.moving, "an image")
    return [AlignedPair(f"The pair '{pair.name}' of '{path}'", pair) for pair in listed]
