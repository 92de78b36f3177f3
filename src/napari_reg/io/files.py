"""What all formats share: one sentence for a bad file, a size limit, and all-or-nothing writes."""

from __future__ import annotations

import logging
import math
import os
import tempfile
import threading
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg.errors import InputError, RegistrationError
from napari_reg.geometry.lazy import MAX_BYTES

MAX_LAZY_BYTES = 2**38


def real_path(path: str | Path) -> Path:
    """As `Path.resolve`, which before Python 3.13 raises on a link that leads to itself."""
    return Path(os.path.realpath(path))


def check_exists(path: Path, kind: str) -> None:
    # os.path, as pathlib raises on a name that is too long or a folder that is closed.
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"'{path}' is a folder; choose {kind} file.")
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"There is no file '{path}'; check its name and folder.")


@contextmanager
def reading(path: Path, kind: str, *, may_be_folder: bool = False) -> Iterator[None]:
    """Turn whatever a library raises on a missing or damaged file into an InputError."""
    if not (may_be_folder and os.path.isdir(path)):  # noqa: PTH112
        check_exists(path, kind)
    try:
        yield
    except (RegistrationError, ImportError):
        raise
    except PermissionError:
        raise InputError(f"'{path}' may not be read; check its permissions.") from None
    except MemoryError:
        raise InputError(f"'{path}' does not fit in memory; crop or downsample it.") from None
    except Exception as error:  # decoders fail on damaged bytes with errors of every type
        raise InputError(
            f"'{path}' is cut short, damaged or not {kind} file; copy or export it again."
        ) from error


@contextmanager
def captured_log(library: str) -> Iterator[list[str]]:
    """Collect what a library logs in this thread, which would otherwise reach the terminal."""
    messages: list[str] = []
    thread, logger = threading.get_ident(), logging.getLogger(library)

    def keep_back(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            messages.append(record.getMessage())
        return record.thread != thread

    logger.addFilter(keep_back)
    try:
        yield messages
    finally:
        logger.removeFilter(keep_back)


def check_size(
    path: Path, shape: Sequence[int], item_bytes: int = 1, limit: int = MAX_BYTES
) -> None:
    """Refuse, from its header alone, a file that unpacks to more than `limit` bytes."""
    size = math.prod(map(int, shape)) * item_bytes
    if size > limit:
        raise InputError(
            f"'{path}' unpacks to {size / 2**30:.1f} GiB, over the limit of "
            f"{limit / 2**30:g} GiB; crop or downsample it."
        )


def check_length(path: Path, megabytes: int, fix: str) -> None:
    """Refuse a file that is parsed whole, if it is longer than `megabytes`."""
    if path.stat().st_size > megabytes * 10**6:
        raise InputError(f"'{path}' is over the limit of {megabytes} MB; {fix}.")


def open_archive(path: Path) -> Any:
    """Open a NumPy .npz file, within `reading`, unless it unpacks to too much."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, [sum(member.file_size for member in archive.infolist())])
    return np.load(path, allow_pickle=False)


def check_version(path: Path, stored: dict[str, Any], name: str, newest: int) -> None:
    """Check, within `reading`, that the header of one of our own formats can be understood."""
    if stored["format"] != name:
        raise ValueError(f"not a {name}")
    if stored["format_version"] > newest:
        raise InputError(f"'{path}' was saved by a newer napari-reg; update napari-reg to open it.")


def check_not_input(path: Path, *inputs: Path | None) -> None:
    if path.exists() and any(own and own.exists() and path.samefile(own) for own in inputs):
        raise InputError(f"'{path}' is an input, which is never replaced; choose another name.")


def check_writable(path: str | Path) -> None:
    """Raise an InputError unless a file or folder can be written at `path`. Leaves nothing."""
    with _scratch_beside(Path(path)):
        pass


@contextmanager
def atomic(path: str | Path, *, remove: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch path to make a file or a folder at, and move that to `path` on success.

    After any failure `path` is as it was. A folder that exists already keeps its other files,
    except those named in `remove`. Missing parent folders are made.
    """
    with _scratch_beside(Path(path)) as scratch:
        target = real_path(path)
        draft = scratch / "new" / (target.name or "root")
        draft.parent.mkdir()
        yield draft
        if draft.is_dir() and target.is_dir():
            _merge(draft, target, remove, scratch)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a temporary folder on the disk of `path`, from where a rename is atomic."""
    try:
        target = real_path(path)
        with suppress(FileNotFoundError):
            target.stat()  # refuses a loop of links
        home = target if target.is_dir() else next(filter(os.path.exists, target.parents))
        with tempfile.TemporaryDirectory(prefix=".napari-reg-", dir=home) as scratch:
            yield Path(scratch)
    except OSError as error:
        cause = (error.strerror or "the disk refused").lower()
        raise InputError(f"'{path}' cannot be written ({cause}); choose another place.") from error


def _merge(draft: Path, folder: Path, remove: Collection[str], scratch: Path) -> None:
    names = sorted(file.name for file in draft.iterdir())
    old = scratch / "old"
    old.mkdir()
    moves = [(folder / name, old / name) for name in {*names, *remove} if (folder / name).is_file()]
    moves += [(draft / name, folder / name) for name in names]
    with ExitStack() as undo:
        for source, target in moves:
            undo.callback(_move_back, source, target)  # first, as Ctrl-C can land in between
            source.replace(target)
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.replace(source)
