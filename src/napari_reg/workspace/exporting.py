"""A state as a result, and as a script or command that repeats it."""

from __future__ import annotations

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Pair
from napari_reg.recipes import write_preset
from napari_reg.result import Result
from napari_reg.stages import LandmarkFit
from napari_reg.workspace.judging import pairs_as_used, verdict_on
from napari_reg.workspace.state import SIDES, Request, Side, State


def result_of(state: State, pair: Pair) -> Result:
    outcome, verdict = state.outcome, verdict_on(state, pair)
    result = Result(
        transform=state.transform,
        status=verdict.status,
        reason=verdict.reason,
        figures=verdict.figures,
        fixed_grid=pair.fixed.grid,
        moving_grid=pair.moving.grid,
        preset="by hand",
        landmarks=pairs_as_used(state) or None,
        fixed=pair.fixed,
        moving=pair.moving,
    )
    if outcome and outcome.source and state.fitted in (None, "local"):
        preset = "loaded" if state.source else "loaded, then by hand"
        return replace(result, preset=preset, choice=f"Read from {outcome.source}.")
    if not outcome or not outcome.verdict:
        return result
    preset = outcome.preset if state.is_as_registered else f"{outcome.preset}, then by hand"
    return replace(
        result,
        preset=preset,
        choice=outcome.choice,
        recipe=outcome.stages,
        device=outcome.device,
        seconds=outcome.seconds,
    )


def request_of(state: State) -> Request | None:
    """Return the finished run behind `state`, or else the landmark fit that equals it."""
    if state.fitted and state.fitted != "local" and not state.is_as_registered:
        return Request((LandmarkFit(model=state.fitted),), state.landmarks)
    return state.outcome.request if state.outcome and state.outcome.verdict else None


class Repeat:
    """A run as text. Whatever it needs that has no file yet is written to `folder`."""

    def __init__(self, pair: Pair, request: Request, folder: Path) -> None:
        self.pair, self.request, self.folder = pair, request, folder
        self.files: dict[str, Path] = {}
        for side, mask in zip(SIDES, request.masks):
            image = getattr(pair, side)
            self.files[side] = image.path or self._write(image, side)
            if mask is not None:
                labels = Image(mask.astype(np.uint8), image.grid.resized(mask.shape), is_label=True)
                self.files[f"{side}-mask"] = self._write(labels, f"{side}-mask")
        self.contrasts = [
            image.path or self._write(image, f"contrast-{number}")
            for number, image in enumerate(request.contrasts, start=2)
        ]
        if request.landmarks.complete.any():
            self.files["landmarks"] = io.write_landmarks(
                request.landmarks, folder / "landmarks.csv"
            )
        if request.initial:
            self.files["initial"] = io.write_transform(request.initial, folder / "initial.npz")

    def python(self) -> str:
        request, files = self.request, {name: repr(str(path)) for name, path in self.files.items()}
        lines = ["import napari_reg as nr"]
        if isinstance(request.recipe, str):
            options = [f"preset={request.recipe!r}"]
        else:
            lines += ["from napari_reg.stages import stage_from_settings", "", "stages = ["]
            lines += [f"    stage_from_settings({own.model_dump()!r})," for own in request.recipe]
            lines.append("]")
            options = ["preset=stages"]
        if "landmarks" in files:
            options.append(f"landmarks=nr.read_landmarks({files['landmarks']})")
        masks = [files.get(f"{side}-mask") for side in SIDES]
        if any(masks):
            read = [f"nr.read_image({mask}, is_label=True)" if mask else "None" for mask in masks]
            options.append(f"masks=({', '.join(read)})")
        if "initial" in files:
            options.append(f"initial=nr.read_transform({files['initial']})")
        lines.append("")
        for side in SIDES:
            lines.append(f"{side} = nr.read_image({files[side]})")
            if not self._is_placed_by(self.files[side], side):
                grid = io.grid_to_json(getattr(self.pair, side).grid)
                lines.append(f"{side} = {side}.replace(grid=nr.Grid(**{grid!r}))")
        if self.contrasts:
            others = ", ".join(f"nr.read_image({str(path)!r})" for path in self.contrasts)
            lines.append(f"moving = [moving, {others}]")
        lines += ["result = nr.register(", *(f"    {each}," for each in (*SIDES, *options)), ")"]
        lines += ["print(result.status, result.reason)", "result.save('aligned')", ""]
        return "\n".join(lines)

    def command(self) -> str:
        recipe, files = self.request.recipe, dict(self.files)
        for side in SIDES:
            if not self._is_placed_by(files[side], side):
                files[side] = self._write(getattr(self.pair, side), side)
                if not self._is_placed_by(files[side], side):
                    raise InputError(
                        f"A command cannot give the {side} layer its own placement or unit; "
                        "use Copy as Python."
                    )
        words = ["napari-reg", "register", *(str(files.pop(side)) for side in SIDES)]
        if isinstance(recipe, str):
            words += ["--preset", recipe]
        else:
            files["recipe"] = write_preset(recipe, self.folder / "recipe.json")
        for option, path in (*files.items(), *(("contrast", path) for path in self.contrasts)):
            words += [f"--{option}", str(path)]
        words += ["--out", "aligned"]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def _is_placed_by(self, path: Path, side: Side) -> bool:
        filed, own = io.read_image(path).grid, getattr(self.pair, side).grid
        return filed.matches(own) and (filed.unit, filed.frame) == (own.unit, own.frame)

    def _write(self, image: Image, stem: str) -> Path:
        """A raster's file keeps the order of its pixels and their size, but no shift or turn."""
        grid = image.grid
        if grid.frame == "raster":
            grid = Grid.upright(grid.shape, grid.spacing[::-1], unit=grid.unit)
        suffix = ".tif" if grid.frame == "raster" else ".nii.gz"
        return io.write_image(image.replace(grid=grid, path=None), self.folder / (stem + suffix))
