"""A check before HDF5 opens a file."""

import mmap
import re
import struct
from pathlib import Path


def check_heaps(path: Path) -> None:
    """HDF5 walks a heap of strings for ever if one of its entries has lost its length."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for heap in list(map(re.Match.start, re.finditer(rb"GCOL\x01", content))):
            place, end = heap + 16, heap + struct.unpack_from("<Q", content, heap + 8)[0]
            while place + 16 <= end <= len(content):
                number, size = struct.unpack_from("<H6xQ", content, place)
                step = 16 + (size + 7) // 8 * 8 if number else size
                if not 0 < step <= end - place:
                    raise ValueError("a damaged heap")
                place += step
