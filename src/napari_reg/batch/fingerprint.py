"""Telling whether an input is still the one that a result was made from."""

from __future__ import annotations

import hashlib
import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from napari_reg.errors import InputError
from napari_reg.io.listed_pair import relative_path
from napari_reg.io.result_folder import digest

_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", re.MULTILINE)


class Fingerprint(BaseModel, frozen=True):
    """`stamp` is of sizes and dates, and spares reading a file that nobody has touched.

    `place` is the path from the batch's folder, `home`.
    """

    stamp: str
    content: str
    place: str = ""

    @classmethod
    def of(cls, path: Path, home: Path) -> Self:
        stamp = _stamp(path)
        return cls(stamp=stamp, content=_content(path, stamp), place=_place(path, home))

    def fits(self, path: Path, home: Path) -> bool:
        """A file that is out of reach where it was, as on an unplugged disk, has not changed."""
        if not _parts(path):
            return self.place == _place(path, home)
        return self.stamp == (stamp := _stamp(path)) or self.content == _content(path, stamp)


def _parts(path: Path) -> list[Path]:
    """Return the files that an input consists of."""
    try:
        if path.is_dir():
            return sorted(part for part in path.rglob("*") if part.is_file())
        if not path.is_file():
            return []
        is_header = path.suffix.lower() in (".mhd", ".nhdr")
        names = _DATA_FILE.findall(path.read_bytes()) if is_header else []
        data = [path.parent / name.decode(errors="replace") for name in names]
        if path.name != (pixels := path.name.replace(".hdr", ".img").replace(".HDR", ".IMG")):
            data = [path.with_name(pixels)]
        return [path, *filter(Path.is_file, data)]
    except OSError as error:
        raise InputError(f"'{path}' cannot be read ({error.strerror}); check it.") from None


def _stamp(path: Path) -> str:
    # With the change time, as copying over a file can keep its size, date and inode.
    facts = map(Path.stat, _parts(path))
    return _short([(own.st_size, own.st_mtime_ns, own.st_ctime_ns, own.st_ino) for own in facts])


@lru_cache(maxsize=2**16)
def _content(path: Path, stamp: str) -> str:
    """Read once for each stamp, since all the pairs of a series share a file."""
    return _short(list(map(digest, _parts(path))))


def _place(path: Path, home: Path) -> str:
    return _short([relative_path(path, home)])


def _short(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
