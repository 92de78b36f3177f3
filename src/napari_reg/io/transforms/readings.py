"""The ways to understand a transform file, and choosing one."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from napari_reg.errors import InputError
from napari_reg.transforms import Transform

INVERSE = "inverse"
_SYNONYMS = {"flirt": "fsl", "fnirt": "fsl", "lta": "freesurfer", "xfm": "mni"}
_SYNONYMS |= dict.fromkeys(("ants", "simpleitk", "slicer"), "itk")


class AmbiguousTransform(InputError):
    """A file can be understood in several ways, and `format` must say which."""


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to understand a file, which any of `formats` selects, and `make` carries out.

    It `is_likely` if the file allows for it, and worth trying if it `is_plausible`. `doubt` ends
    a sentence on the file, and says why it may not be taken for granted.
    """

    formats: tuple[str, ...]
    title: str
    make: Callable[[], Transform]
    is_likely: bool = True
    is_plausible: bool = True
    doubt: str = ""

    @property
    def format(self) -> str:
        return self.formats[0]

    @property
    def is_inverted(self) -> bool:
        return INVERSE in words_of(self.format)

    def inverted(self) -> Reading:
        """Turn a reading for the swapped pair into one for the pair itself."""
        return replace(
            self,
            formats=tuple(f"{name}+{INVERSE}" for name in self.formats),
            title=f"{self.title}, made the other way round",
            make=lambda: self.make().inverse(),
        )


def words_of(format: str | None) -> set[str]:
    words = re.split(r"[+,\s]+", (format or "").lower())
    return {_SYNONYMS.get(word, word) for word in words if word}


def choose(path: Path, readings: Sequence[Reading], words: set[str]) -> Reading:
    """Return the reading that `words` name or, with none, the only one that the file allows."""

    def unsaid(reading: Reading) -> int:
        return min((len(own) for own in map(words_of, reading.formats) if words <= own), default=0)

    named = [reading for reading in readings if unsaid(reading)]
    if not named:
        raise InputError(
            f"'{path.name}' cannot be read as {'+'.join(sorted(words))!r}; "
            f"leave out the format, or use {_listed(readings)}."
        )
    left = [reading for reading in named if reading.is_likely]
    if words:
        left = left or named
        left = [reading for reading in left if unsaid(reading) == min(map(unsaid, left))]
    if len(left) == 1:
        return left[0]
    left = left or named
    raise AmbiguousTransform(
        f"'{path.name}' {left[0].doubt}; give --format (in Python, format=) as {_listed(left)}, "
        f"with '+{INVERSE}' if it was made with the images swapped."
    )


def _listed(readings: Sequence[Reading]) -> str:
    shown = [reading for reading in readings if reading.is_plausible] or list(readings)
    if len(shown) > 8:
        return ", ".join(repr(reading.format) for reading in shown[:24]) + ", …" * (len(shown) > 24)
    return " or ".join(f"'{reading.format}' ({reading.title})" for reading in shown)
