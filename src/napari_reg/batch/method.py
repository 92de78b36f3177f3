"""How a batch's pairs are registered: a preset, or stages that may name the user's own weights."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from napari_reg.errors import InputError
from napari_reg.io.listed_pair import relative_path
from napari_reg.networks.weights_file import SHIPPED
from napari_reg.presets import PRESETS
from napari_reg.stages import Stage, stage_from_settings

Method = str | Sequence[Stage]


def settled(method: Method) -> Method:
    """Return a method that means the same in any working folder, and on any worker."""
    if not isinstance(method, str):
        return _with_weights(method, lambda path: str(path.absolute()))
    if method not in ("auto", *PRESETS):
        raise InputError(
            f"There is no preset {method!r}; choose one of auto, {', '.join(PRESETS)}."
        )
    return method


def weights_of(method: Method) -> dict[str, Path]:
    """Return the user's own weights, by role. They are inputs, as the images are."""
    stages = () if isinstance(method, str) else method
    return {f"weights_{n}": path for n, own in enumerate(stages, 1) if (path := _own_weights(own))}


def method_to_json(method: Method, folder: Path) -> str | list[dict[str, Any]]:
    """Paths become relative to `folder`, so that a study can be moved as a whole."""
    if isinstance(method, str):
        return method
    stages = _with_weights(method, lambda path: f"./{relative_path(path, folder)}")
    return [stage.model_dump(mode="json") for stage in stages]


def method_from_json(stored: Any, folder: Path) -> Method:
    if isinstance(stored, str):
        return stored
    stages = list(map(stage_from_settings, stored))
    return _with_weights(stages, lambda path: os.path.normpath(folder / path))


def _with_weights(stages: Sequence[Stage], changed: Callable[[Path], str]) -> tuple[Stage, ...]:
    return tuple(
        stage.model_copy(update={"weights": changed(path)})
        if (path := _own_weights(stage))
        else stage
        for stage in stages
    )


def _own_weights(stage: Stage) -> Path | None:
    if not (name := getattr(stage, "weights", "")):
        return None
    shipped = {path.stem for path in SHIPPED.glob("*.safetensors")}
    return None if shipped & {name, f"{name}-2d", f"{name}-3d"} else Path(name).expanduser()
