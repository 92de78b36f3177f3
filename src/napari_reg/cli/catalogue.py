"""The list of presets and settings, all of it read from their declarations."""

from __future__ import annotations

import json
from typing import Any, get_args

from rich.console import Console
from rich.table import Column, Table

from napari_reg.presets import AUTO_DESCRIPTION, PRESETS
from napari_reg.stages import STAGES, Stage


def show() -> None:
    console = Console(markup=False, highlight=False)
    table = _table("Presets", "Preset", "What it is for, and its stages")
    table.add_row("auto", AUTO_DESCRIPTION)
    for name, preset in PRESETS.items():
        steps = [f"  {n}. {_call(stage)}" for n, stage in enumerate(preset.stages, 1)]
        steps += [f"  In 3D, {n}. {_call(stage)}" for n, stage in enumerate(preset.in_3d, 1)]
        table.add_row(name, "\n".join([preset.description, *steps]))
    console.print(table)
    for method, stage in STAGES.items():
        table = _table(stage.title, "Setting", "Default", "Meaning")
        for name, field in stage.model_fields.items():
            if name != "method":
                extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
                default = f"{_typed(field.default)} {extra.get('unit', '')}".strip()
                choices = ", ".join(_choices(field.annotation))
                meaning = f"{field.description} One of {choices}." if choices else field.description
                table.add_row(f"{method}.{name}", default, meaning)
        console.print("", table)


def _table(title: str, key: str, *headings: str) -> Table:
    first = Column(key, no_wrap=True)
    return Table(first, *headings, title=title, title_justify="left", title_style="bold", box=None)


def _call(stage: Stage) -> str:
    changed = stage.model_dump(exclude_defaults=True, exclude={"method"})
    return " ".join([stage.method, *(f"{name}={_typed(value)}" for name, value in changed.items())])


def _typed(value: Any) -> str:
    """Return a value as it is typed after --set."""
    if isinstance(value, tuple | list):
        return ",".join(map(_typed, value))
    return value if isinstance(value, str) else json.dumps(value)


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _choices(part)]
