"""Lists of pairs: a table of files, or two folders whose files share their names."""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.io import tables
from napari_reg.io.files import real_path
from napari_reg.io.learn2reg import read_task
from napari_reg.io.listed_pair import FILE_COLUMNS, ListedPair

_SIZE_COLUMNS = ("fixed_pixel_size", "moving_pixel_size")


class Pairing(NamedTuple):
    """The pairs that two folders make, and their images that have no partner."""

    pairs: list[ListedPair]
    unmatched: list[Path]


def listing(sources: Sequence[str | Path]) -> Pairing:
    """Return the pairs of one list, or of a fixed and a moving folder."""
    if len(sources) == 2:
        return pair_folders(*sources)
    if len(sources) != 1 or Path(sources[0]).is_dir():
        raise InputError("The pairs are unclear; give a CSV file, or a fixed and a moving folder.")
    return Pairing(read_pair_list(sources[0]), [])


def read_pair_list(path: str | Path) -> list[ListedPair]:
    """Read a table with the columns `fixed` and `moving`, or the pairs of a Learn2Reg data set.

    Paths are relative to the table. No image is opened.
    """
    path = Path(path).absolute()
    if path.suffix.lower() == ".json":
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
    if real_path(fixed) == real_path(moving):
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


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], path.name
