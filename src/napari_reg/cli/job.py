"""One registration from the terminal: check, run with a progress bar, save, and sum up."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from napari_reg.batch.cluster import cluster
from napari_reg.cli.terminal import FAILED, progress_bar, say
from napari_reg.geometry import Image, units
from napari_reg.geometry.tiling import tiles_on
from napari_reg.io.images.pyramid_blocks import reporting
from napari_reg.io.result_folder import OVERLAY
from napari_reg.registration import register
from napari_reg.result import Result, check_destination
from napari_reg.stages import Stage


def run(
    fixed: Image,
    moving: Image,
    out: Path,
    preset: str,
    stages: Sequence[Stage] | None = None,
    *,
    inputs: Sequence[Path] = (),
    contrasts: Sequence[Image] = (),
    scheduler: str | None = None,
    **options: Any,
) -> None:
    """Run a preset, or `stages` under its name. `inputs` are further files to keep safe."""
    check_destination(out, fixed, moving, inputs=inputs)
    gc.set_threshold(50_000)  # importing torch makes many objects, and no garbage
    workers = nullcontext() if scheduler is None else cluster(scheduler)
    with workers as executor, tiles_on(executor), progress_bar() as bar:
        if executor and not executor.size:
            say("The scheduler has no workers; a slide's tiles will wait for one.")

        def show(progress: Any) -> None:
            bar(progress.fraction, 1, progress.stage.title)

        result = register(
            fixed, [moving, *contrasts], stages or preset, on_progress=show, **options
        )
        if stages:
            result = replace(result, preset=preset)
        bar(1, 1, "Saving")
        with reporting(lambda share: bar(share, 1, "Saving")):
            result.save(out, inputs=inputs)
    report(result, out)


def report(result: Result, out: Path) -> None:
    """Sum up a saved result, and exit if it failed."""
    for label, text in _summary(result, out):
        say(f"{label:<8} {text}")
    if result.status == "failed":
        raise typer.Exit(FAILED)


def _summary(result: Result, out: Path) -> list[tuple[str, str]]:
    lines = [
        ("Preset", result.choice or result.preset),
        ("Device", f"{result.device}, {result.seconds:.1f} s"),
        ("Status", f"{result.status}: {result.reason}"),
    ]
    if runs := result.figures.get("iterations"):
        lines += [("Network", f"runs at each level, coarsest first: {', '.join(map(str, runs))}")]
    if tre := result.figures.get("tre"):
        unit, before, after = units.symbol(tre["unit"]), tre["before"], tre["after"]
        lines += [
            (
                "TRE",
                f"mean {before['mean']:.2f} {unit} before, {after['mean']:.2f} {unit} after "
                f"(median {after['median']:.2f}, worst {after['worst']:.2f}; "
                f"{tre['pairs']} check pairs)",
            )
        ]
        if tre["outside"]:
            lines += [("", f"{tre['outside']} of them lie outside the images; check their units")]
    elif result.landmarks:
        lines += [("TRE", "not measured, as no pair has the role 'check'")]
    return [*lines, ("Result", str(out)), ("Overlay", str(out / OVERLAY))]
