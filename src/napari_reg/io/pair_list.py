"""Lists of pairs: a table of files, or two folders whose files share their names."""

from __future__ import annotations

import difflib
import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError, LandmarkError
from napari_reg.geometry import Grid, Image, Landmarks
from napari_reg.io import tables

FILE_COLUMNS = (
    *("fixed", "moving", "landmarks", "fixed_landmarks", "moving_landmarks"),
    *("fixed_labels", "moving_labels", "fixed_mask", "moving_mask", "transform", "backward"),
)
_SIZE_COLUMNS = ("fixed_pixel_size", "moving_pixel_size")
PixelSize = tuple[float, ...]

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
        try:  # points that state no unit were placed on the files as they are
            pairs = self._landmarks_on(filed[0].grid, filed[1].grid)
        except LandmarkError:
            return fixed, moving, self._landmarks_on(fixed.grid, moving.grid)
        if pairs is not None and (self.fixed_pixel_size or self.moving_pixel_size):
            pairs = replace(
                pairs,
                fixed=fixed.grid.index_to_world(filed[0].grid.world_to_index(pairs.fixed)),
                moving=moving.grid.index_to_world(filed[1].grid.world_to_index(pairs.moving)),
                fixed_unit=fixed.grid.unit,
                moving_unit=moving.grid.unit,
            )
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
        pairs = io.read_landmarks(path, second, fixed=fixed, moving=moving, format=kind)
        return pairs.on_grids(fixed, moving)


class Pairing(NamedTuple):
    """The pairs that two folders make, and their images that have no partner."""

    pairs: list[ListedPair]
    unmatched: list[Path]


def as_pixel_size(size: float | Sequence[float]) -> PixelSize:
    lengths = tuple(map(float, size if isinstance(size, Sequence) else [size]))
    if not lengths or not all(0 < length < math.inf for length in lengths):
        raise InputError("A pixel size is not above zero; give it in µm, such as 0.5.")
    return lengths[:1] if len(set(lengths)) == 1 else lengths


def with_pixel_size(image: Image, size: PixelSize | None) -> Image:
    if size is None:
        return image
    if image.grid.frame != "raster":
        raise InputError(f"'{image.name}' is a scan with its own header; give it no pixel size.")
    return image.replace(grid=Grid.upright(image.grid.shape, size, unit="um"))


def read_pair_list(path: str | Path) -> list[ListedPair]:
    """Read a table with the columns `fixed` and `moving`, or the pairs of a Learn2Reg data set.

    Paths are relative to the table. No image is opened.
    """
    path = Path(path).absolute()
    if path.suffix.lower() == ".json":
        from napari_reg.io.learn2reg import read_task

        return [case.listed() for case in read_task(path).cases]
    table = tables.read_table(path, ("fixed", "moving"))
    if not table.lines:
        raise InputError(f"'{path}' lists no pairs; add a row for each.")
    _check_spelling(table)
    sizes = [name for name in _SIZE_COLUMNS if name in table.columns]
    for name in sizes:
        if table.units[name].casefold() not in ("", "um", "μm", "micron", "microns"):
            raise InputError(f"'{path}' has {name} in {table.units[name]}; give it in µm.")
    pairs, taken = [], set()
    numbers = table.numbers(sizes) if sizes else np.empty((len(table.lines), 0))
    for row, (cells, lengths) in enumerate(zip(table.rows(), numbers)):
        files = {role: table.file(row, role) for role in FILE_COLUMNS}
        for side, other in (("fixed", "moving"), ("moving", "fixed")):
            if not files[side]:
                raise table.error(row, f"has no {side} image; add it, or remove the row")
            for kind in ("labels", "landmarks"):
                if files[f"{other}_{kind}"] and not files[f"{side}_{kind}"]:
                    raise table.error(row, f"has {other}_{kind} alone; add {side}_{kind}")
        name = tables.plain(cells.get("name", ""))
        if name and name.casefold() in taken:
            raise table.error(row, f"repeats the name {name!r}; give each pair its own")
        taken.add(name.casefold())
        if (lengths <= 0).any():
            raise table.error(row, "has a pixel size that is not above zero; give it in µm")
        given = {key: (float(size),) for key, size in zip(sizes, lengths) if not math.isnan(size)}
        format = cells.get("landmark_format") or None
        pairs.append(ListedPair(name, **files, **given, landmark_format=format))  # type: ignore[arg-type]
    return named(pairs)


def pair_folders(fixed: str | Path, moving: str | Path) -> Pairing:
    """Pair the images of two folders by file name.

    What is left over is paired if only its suffix or letter case differs, and that is unambiguous.
    """
    if Path(fixed).resolve() == Path(moving).resolve():
        raise InputError("The fixed and the moving folder are the same; choose two folders.")
    left, right = images_in(fixed), images_in(moving)
    partners: dict[Path, Path] = {}
    for key in (lambda file: file.name, lambda file: stem(file).casefold()):
        counts = Counter(map(key, left)), Counter(map(key, right))
        by_key = {key(file): file for file in right}
        partners |= {f: by_key[key(f)] for f in left if counts[0][key(f)] == counts[1][key(f)] == 1}
        paired = {*partners, *partners.values()}
        left, right = ([file for file in files if file not in paired] for files in (left, right))
    if not partners:
        raise InputError(
            f"No image in '{fixed}' has the name of one in '{moving}', such as '{left[0].name}' "
            f"and '{right[0].name}'; rename them, or list the pairs in a CSV file."
        )
    pairs = [ListedPair("", file, partners[file]) for file in sorted(partners, key=_natural_order)]
    return Pairing(named(pairs), left + right)


def images_in(folder: str | Path) -> list[Path]:
    """Return a folder's image files, with 2 before 10."""
    try:
        files = [file for file in Path(folder).absolute().iterdir() if file.name[0] != "."]
    except OSError as error:
        cause = (error.strerror or "the disk refused").lower()
        raise InputError(f"'{folder}' cannot be listed ({cause}); choose a folder.") from None
    if not (images := [file for file in files if stem(file) != file.name]):
        raise InputError(f"'{folder}' holds no images; choose the folder that they lie in.")
    return sorted(images, key=_natural_order)


def named(pairs: Sequence[ListedPair]) -> list[ListedPair]:
    """Name each nameless pair after the first part of its paths that tells it from the rest."""
    taken = {pair.name.casefold() for pair in pairs}
    options = {
        row: (
            *(stem(pair.moving), pair.moving.name, stem(pair.fixed), pair.moving.parent.name),
            *(f"{stem(pair.fixed)}-{stem(pair.moving)}", f"{stem(pair.moving)}-row-{row + 1}"),
        )
        for row, pair in enumerate(pairs)
        if not pair.name
    }
    uses = Counter(use for names in options.values() for use in enumerate(map(str.casefold, names)))

    def first_free(names: Sequence[str]) -> str:
        telling = (own for kind, own in enumerate(names) if uses[kind, own.casefold()] == 1)
        name = next((own for own in telling if own.casefold() not in taken), names[-1])
        taken.add(name.casefold())
        return name

    return [replace(p, name=p.name or first_free(options[row])) for row, p in enumerate(pairs)]


def stem(path: Path) -> str:
    """Return a file's name without its image suffix."""
    known = [len(suffix) for suffix in io.IMAGE_SUFFIXES if path.name.lower().endswith(suffix)]
    return path.name[: -max(known)] if known else path.name


def _check_spelling(table: tables.Table) -> None:
    """Other columns are the user's own, but a mask or size that is left out changes the result."""
    known = {*FILE_COLUMNS, *_SIZE_COLUMNS, "landmark_format"}
    for name in table.columns:
        meant = difflib.get_close_matches(name, known - table.columns.keys(), 1, 0.9)
        if meant and name not in known:
            raise InputError(
                f"'{table.path}' has a column '{name}' that would not be used; "
                f"call it {meant[0]}, or something quite different."
            )


def relative_path(path: Path, folder: Path) -> str:
    real = path.parent.resolve() / path.name
    return Path(os.path.relpath(real, folder) if real.drive == folder.drive else real).as_posix()


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], path.name
