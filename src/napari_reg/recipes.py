"""Recipes in files: a list of stages, the report of a result, or a saved preset."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_reg.errors import InputError
from napari_reg.io.files import atomic, check_version, check_writable, reading
from napari_reg.stages import Stage, stage_from_settings

_FORMAT, _VERSION = "napari-reg preset", 1


def read_recipe(path: str | Path) -> list[Stage]:
    """Return the stages in a JSON file, for `register` or `register_points`."""
    path = Path(path)
    with reading(path, "a JSON recipe"):
        try:
            stored = json.loads(path.read_bytes())
        except json.JSONDecodeError as error:
            raise InputError(
                f"'{path}' is not JSON at line {error.lineno}; correct its quotes and commas."
            ) from None
        if _is_preset(stored):
            check_version(path, stored, _FORMAT, _VERSION)
    listed = stored.get("recipe") if isinstance(stored, dict) else stored
    if not (listed and isinstance(listed, list) and all(isinstance(s, dict) for s in listed)):
        raise InputError(
            f"'{path}' lists no stages; give a report.json, or a list such as "
            '[{"method": "landmarks"}].'
        )
    return [stage_from_settings(settings) for settings in listed]


def write_preset(stages: Sequence[Stage], path: str | Path, **notes: Any) -> Path:
    """Write stages, with every setting spelt out so that later defaults cannot change them."""
    check_preset_path(path)
    recipe = [stage.model_dump(mode="json") for stage in stages]
    stored = {"format": _FORMAT, "format_version": _VERSION, "recipe": recipe, **notes}
    with atomic(path) as draft:
        draft.write_text(json.dumps(stored, indent=2, allow_nan=False) + "\n")
    return Path(path)


def check_preset_path(path: str | Path) -> None:
    """Raise an InputError unless a preset can be written here. It replaces only another preset."""
    path = Path(path)
    check_writable(path)
    try:
        is_free = not path.exists() or _is_preset(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        is_free = False
    if not is_free:
        raise InputError(f"'{path}' exists and is not a preset; choose another name.")


def _is_preset(stored: Any) -> bool:
    return isinstance(stored, dict) and stored.get("format") == _FORMAT
