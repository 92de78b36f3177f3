"""`napari-reg register` on meshes, point clouds and label maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from napari_reg import io
from napari_reg.cli import job, recipes
from napari_reg.cli.terminal import progress_bar
from napari_reg.geometry import Image
from napari_reg.io.meshes import is_shape_file, read_shape
from napari_reg.io.result_folder import ResultFolder
from napari_reg.recipes import read_recipe
from napari_reg.shapes import is_for_shapes, register_points, stage_of
from napari_reg.stages import Stage


def is_asked_for(fixed: Path, moving: Path, preset: str, recipe: Path | None) -> bool:
    is_named = preset == "shapes" or bool(recipe and is_for_shapes(read_recipe(recipe)))
    return is_named or is_shape_file(fixed) or is_shape_file(moving)


def run(
    fixed: Path,
    moving: Path,
    out: Path,
    recipe: Path | None,
    changes: Sequence[str],
    inputs: Sequence[Path],
    guidance: Callable[[Any, Any], dict[str, Any]],
) -> None:
    """`guidance` reads the landmarks and the start, given each side's image if it has one."""
    stages: list[Stage] = [stage_of(read_recipe(recipe) if recipe else None)]
    for change in changes:
        stages = recipes.changed(stages, change)
    shapes = _read(fixed), _read(moving)
    ResultFolder(out, [], inputs)  # checks now that saving can work
    options = guidance(*(shape if isinstance(shape, Image) else None for shape in shapes))
    with progress_bar() as bar:
        result = register_points(
            *shapes, stages, on_progress=lambda step: bar(step.fraction, 1, "Aligning"), **options
        )
        bar(1, 1, "Saving")
        result.save(out, inputs=inputs)
    job.report(result, out)


def _read(path: Path) -> Any:
    return read_shape(path) if is_shape_file(path) else io.read_image(path, is_label=True)
