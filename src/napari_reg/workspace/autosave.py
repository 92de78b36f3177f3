"""Unsaved work, kept in the user's state directory until it is saved or discarded."""

from __future__ import annotations

import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import platformdirs
import psutil

from napari_reg.errors import InputError
from napari_reg.workspace.project import INDEX, Project, Snapshot, image_names

_OWNER = "owner"


def state_directory() -> Path:
    return Path(os.environ.get("NAPARI_REG_STATE") or platformdirs.user_state_dir("napari-reg"))


class Autosave:
    """One piece of work's copy. It is not offered for recovery while this process holds it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or state_directory() / "autosave" / uuid.uuid4().hex
        self._project = Project(self.folder, max_bytes=2**28)

    def save(self, work: Snapshot) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (self.folder / _OWNER).write_text(_identity(os.getpid()))
        self._project.save(work)

    def release(self) -> None:
        self._project.forget_parts()
        (self.folder / _OWNER).unlink(missing_ok=True)

    def discard(self) -> None:
        self._project.forget_parts()
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True)
class Abandoned:
    folder: Path
    when: datetime
    names: tuple[str, str]


def abandoned() -> list[Abandoned]:
    """Return the autosaves that no running window holds, the newest first."""
    found = []
    for index in state_directory().glob(f"autosave/*/{INDEX}"):
        with suppress(InputError, OSError):  # damaged, from a newer version, or just discarded
            if not _is_held(index.parent):
                when = datetime.fromtimestamp(index.stat().st_mtime)
                found.append(Abandoned(index.parent, when, image_names(index.parent)))
    return sorted(found, key=lambda work: work.when, reverse=True)


def _identity(pid: int) -> str:
    """Process numbers are used again, so the time that the process began is part of it."""
    return f"{pid} {psutil.Process(pid).create_time():.0f}"


def _is_held(folder: Path) -> bool:
    try:
        owner = (folder / _OWNER).read_text()
        return owner == _identity(int(owner.partition(" ")[0]))
    except (OSError, ValueError, psutil.Error):
        return False
