"""From --preset, --recipe and --set to stages. The stages' own declarations check every value."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_reg.errors import InputError
from napari_reg.geometry import Image, Pair
from napari_reg.presets import recipe_for
from napari_reg.recipes import read_recipe
from napari_reg.stages import Stage


def chosen(
    preset: str, recipe: Path | None, changes: Sequence[str], fixed: Image, moving: Image
) -> tuple[str, list[Stage] | None]:
    """Return the name to report, and the stages unless they are simply that preset's."""
    if recipe and preset != "auto":
        raise InputError("Both --preset and --recipe say which stages run; give one of them.")
    if not recipe and not changes:
        return preset, None
    name, stages = recipe_for(read_recipe(recipe) if recipe else preset, Pair(fixed, moving))
    edited = list(stages)
    for change in changes:
        edited = changed(edited, change)
    return name if recipe else f"{name} (changed)", edited


def changed(stages: list[Stage], change: str) -> list[Stage]:
    """Apply 'target.setting=value' to every stage of that method, or to the one of that number."""
    address, equals, text = change.partition("=")
    target, _, name = address.strip().partition(".")
    name = name.replace("-", "_")
    if not equals or not name:
        raise InputError(f"--set {change!r} is incomplete; write it as method.setting=value.")
    hits = [target in (stage.method, str(number)) for number, stage in enumerate(stages, 1)]
    if not any(hits):
        methods = ", ".join(dict.fromkeys(stage.method for stage in stages))
        raise InputError(f"This recipe has no stage {target!r}; choose one of {methods}.")
    return [_with_setting(s, name, text.strip()) if hit else s for s, hit in zip(stages, hits)]


def _with_setting(stage: Stage, name: str, text: str) -> Stage:
    settings = stage.model_dump(exclude={"method"})
    if name not in settings:
        raise InputError(
            f"The stage '{stage.method}' has no setting {name!r}; "
            f"choose one of {', '.join(settings)}."
        )
    value = _value(text)
    if isinstance(settings[name], tuple | list) and not isinstance(value, list):
        value = [_value(item.strip()) for item in text.split(",")]
    return type(stage)(**settings | {name: value})


def _value(text: str) -> Any:
    with suppress(json.JSONDecodeError):
        return json.loads(text)
    return text
