"""`napari-reg batch` and `series`."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from napari_reg.cli import options
from napari_reg.cli.options import METHOD, WHERE, option, out_option
from napari_reg.cli.terminal import FAILED, explained, progress_bar, say, say_table

if TYPE_CHECKING:
    from napari_reg.batch import Batch
    from napari_reg.io.listed_pair import ListedPair

_KEPT = "the finished pairs are kept, and the same command goes on"
_LISTED = 10

_Out = Annotated[Path, out_option("The folder for the results.")]
_Preset = Annotated[str | None, option(METHOD, "By default the last run's, or else auto.")]
_Workers = Annotated[int | None, option(WHERE, "By default one for each core, or GPU.", min=1)]
_DryRun = Annotated[bool, Option("--dry-run", help="Show every pair, and run nothing.")]


@explained(_KEPT)
def batch(
    out: _Out,
    pairs: Annotated[
        list[Path] | None,
        Argument(help="A CSV of pairs, or a fixed and a moving folder. Leave it out to resume."),
    ] = None,
    dry_run: _DryRun = False,
    preset: _Preset = None,
    recipe: options.Recipe = None,
    changes: options.Changes = None,
    fixed_pixel_size: options.PixelSize = None,
    moving_pixel_size: options.PixelSize = None,
    workers: _Workers = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    curvealign: Annotated[
        bool, option("Export", "Then write the pairs that pass to HE_registered.", "--curvealign")
    ] = False,
    export_to: Annotated[Path | None, option("Export", "Write them here instead.")] = None,
) -> None:
    """Align many pairs. Run it again to resume, or to redo what has changed.

    Exits with 0 if every pair is ok, doubtful or reviewed, 1 if any failed, and 2 on bad input.
    """
    from napari_reg.batch import export_curvealign
    from napari_reg.batch.curvealign import destination
    from napari_reg.io.pair_list import listing

    listed, unmatched = listing(pairs) if pairs else (None, [])
    planned = _plan(out, listed, (fixed_pixel_size, moving_pixel_size), preset, recipe, changes)
    export_to = destination(planned, export_to) if curvealign or export_to else None
    _preview(planned, unmatched, dry_run)
    has_failures = _run(planned, workers=workers, scheduler=scheduler, device=device)
    if export_to:
        with progress_bar() as bar:
            say(str(export_curvealign(planned, export_to, on_progress=bar)))
    raise typer.Exit(FAILED * has_failures)


@explained(_KEPT)
def series(
    images: Annotated[
        list[Path], Argument(help="The images in order, their folder, or a file with time points.")
    ],
    out: _Out,
    reference: Annotated[
        int | None,
        Option(help="The image that stays, from 0; by default as last time, or the middle one."),
    ] = None,
    to: Annotated[
        Literal["reference", "neighbour"] | None,
        Option(help="What each is registered to; by default as last time, or the reference."),
    ] = None,
    dry_run: _DryRun = False,
    preset: _Preset = None,
    recipe: options.Recipe = None,
    changes: options.Changes = None,
    pixel_size: options.PixelSize = None,
    workers: _Workers = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
) -> None:
    """Align sections, rounds or time points, and interpolate each image once."""
    from napari_reg.batch.series import series_pairs

    pairs = series_pairs(images, out, reference, to)
    planned = _plan(out, pairs, (pixel_size, pixel_size), preset, recipe, changes, is_series=True)
    _preview(planned, [], dry_run)
    raise typer.Exit(FAILED * _run(planned, workers=workers, scheduler=scheduler, device=device))


def _plan(
    out: Path,
    pairs: list[ListedPair] | None,
    pixel_sizes: tuple[float | None, float | None],
    preset: str | None,
    recipe: Path | None,
    changes: list[str] | None,
    is_series: bool = False,
) -> Batch:
    from napari_reg.batch import Batch
    from napari_reg.batch.preview import first_images
    from napari_reg.cli import recipes

    planned = Batch.plan(out, pairs, preset, pixel_sizes, is_series=is_series)
    if not (recipe or changes):
        return planned
    base: Any = preset or ("auto" if recipe else planned.preset)
    stages = recipes.chosen(base, recipe, changes or [], *first_images(planned.pairs))[1]
    return Batch.plan(out, pairs, stages, pixel_sizes, is_series=is_series)


def _preview(planned: Batch, unmatched: list[Path], dry_run: bool) -> None:
    from napari_reg.batch.preview import notes_on, pixel_size_note

    pairs, limit = planned.pairs, None if dry_run else _LISTED
    rows = [
        [pair.name, *(f"{p.parent.name}/{p.name}" for p in (pair.fixed, pair.moving))]
        for pair in pairs[:limit]
    ]
    say_table([["Pair", "Fixed", "Moving"], *rows])
    if len(rows) < len(pairs):
        say(f"and {len(pairs) - len(rows)} more; --dry-run lists them all.")
    for path in unmatched:
        say(f"No partner: {path.parent.name}/{path.name}")
    if note := pixel_size_note(pairs):
        how = "--pixel-size" if planned.is_series else "--fixed-pixel-size and --moving-pixel-size"
        say(f"{note} If you know it, use {how}.")
    for note in notes_on(planned):
        say(note)
    if dry_run:
        raise typer.Exit


def _run(planned: Batch, **where: Any) -> bool:
    """Return whether any pair has failed that nobody has decided on."""
    from napari_reg.batch import BatchProgress, export_series, run_batch
    from napari_reg.batch.folder import CONTACT_SHEET, SUMMARY
    from napari_reg.batch.summary import tally

    say_once = cache(say)

    def show(progress: BatchProgress) -> None:
        bar(progress.done, progress.total, str(progress))
        if (row := progress.row) and row.status != "ok":
            say(f"{row.name}: {row.status}. {row.reason}")
        if not progress.has_workers:
            say_once("The scheduler has no workers; waiting for one.")

    with progress_bar() as bar:
        run_batch(planned, show, **where)
        if planned.is_series:
            say(str(export_series(planned, on_progress=bar)))
    rows = planned.rows()
    say(f"{tally(rows)}. See {planned.folder / SUMMARY} and {CONTACT_SHEET}.")
    return any(row.status == "failed" and not row.decision for row in rows)
