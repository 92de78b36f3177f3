"""`napari-reg batch`, `series` and `review`."""

from __future__ import annotations

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from napari_reg.cli.terminal import FAILED, explained, progress_bar, say, say_table
from napari_reg.errors import InputError

if TYPE_CHECKING:
    from napari_reg.batch import Batch

_METHOD, _WHERE, _EXPORT = "Method", "Where it runs", "Export"
_KEPT = "the finished pairs are kept, and the same command goes on"
_LISTED = 10

SchedulerOption = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this dask scheduler's workers.", rich_help_panel=_WHERE),
]
_Out = Annotated[Path, Option("--out", "-o", help="The folder for the results.")]
_Preset = Annotated[
    str | None, Option(help="By default the last run's, or else auto.", rich_help_panel=_METHOD)
]
RecipeOption = Annotated[
    Path | None,
    Option(help="A JSON list of stages, or a report.json to repeat.", rich_help_panel=_METHOD),
]
ChangesOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="METHOD.SETTING=VALUE",
        help="Change a stage's setting; may be repeated.",
        rich_help_panel=_METHOD,
    ),
]
_PixelSize = Annotated[
    float | None, Option(help="In µm, instead of what the files say.", rich_help_panel=_METHOD)
]
_Workers = Annotated[
    int | None,
    Option(min=1, help="By default one for each core, or each GPU.", rich_help_panel=_WHERE),
]
_Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.", rich_help_panel=_WHERE)]
_DryRun = Annotated[bool, Option("--dry-run", help="Show every pair, and run nothing.")]


class Link(StrEnum):
    REFERENCE = "reference"
    NEIGHBOUR = "neighbour"


def batch(
    out: _Out,
    pairs: Annotated[
        list[Path] | None,
        Argument(help="A CSV of pairs, or a fixed and a moving folder. Leave it out to resume."),
    ] = None,
    dry_run: _DryRun = False,
    preset: _Preset = None,
    recipe: RecipeOption = None,
    changes: ChangesOption = None,
    fixed_pixel_size: _PixelSize = None,
    moving_pixel_size: _PixelSize = None,
    workers: _Workers = None,
    scheduler: SchedulerOption = None,
    device: _Device = "auto",
    curvealign: Annotated[
        bool,
        Option(
            "--curvealign",
            help="Then write the pairs that pass to HE_registered, beside the moving images.",
            rich_help_panel=_EXPORT,
        ),
    ] = False,
    export_to: Annotated[
        Path | None, Option(help="Write them to this folder instead.", rich_help_panel=_EXPORT)
    ] = None,
) -> None:
    """Align many pairs. Run it again to resume, or to redo what has changed.

    Exits with 0 if every pair is ok, doubtful or reviewed, 1 if any failed, and 2 on bad input.
    """
    with explained(_KEPT):
        from napari_reg.batch import Batch, export_curvealign
        from napari_reg.batch.curvealign import destination
        from napari_reg.batch.preview import listing

        listed, unmatched = listing(pairs) if pairs else (None, [])
        method = _method(preset, recipe, changes, Batch.plan(out, listed))
        planned = Batch.plan(out, listed, method, (fixed_pixel_size, moving_pixel_size))
        export_to = destination(planned, export_to) if curvealign or export_to else None
        _preview(planned, unmatched, dry_run)
        has_failures = _run(planned, workers=workers, scheduler=scheduler, device=device)
        if export_to:
            with progress_bar() as bar:
                say(str(export_curvealign(planned, export_to, on_progress=bar)))
        raise typer.Exit(FAILED * has_failures)


def series(
    images: Annotated[
        list[Path], Argument(help="The images in order, their folder, or a file with time points.")
    ],
    out: _Out,
    reference: Annotated[
        int | None,
        Option(
            help="The image that stays, from 0; by default the last run's, or else the middle one."
        ),
    ] = None,
    to: Annotated[
        Link | None,
        Option(help="What each is registered to; by default as last time, or the reference."),
    ] = None,
    dry_run: _DryRun = False,
    preset: _Preset = None,
    recipe: RecipeOption = None,
    changes: ChangesOption = None,
    pixel_size: _PixelSize = None,
    workers: _Workers = None,
    scheduler: SchedulerOption = None,
    device: _Device = "auto",
) -> None:
    """Align sections, rounds or time points, and interpolate each image once."""
    with explained(_KEPT):
        from napari_reg.batch import Batch
        from napari_reg.batch.series import series_pairs

        pairs = series_pairs(images, out, reference, to.value if to else None)
        method = _method(preset, recipe, changes, Batch.plan(out, pairs))
        planned = Batch.plan(out, pairs, method, (pixel_size, pixel_size), is_series=True)
        _preview(planned, [], dry_run)
        raise typer.Exit(
            FAILED * _run(planned, workers=workers, scheduler=scheduler, device=device)
        )


def review(
    folder: Annotated[Path | None, Argument(help="The results of a batch to go through.")] = None,
) -> None:
    """Open napari with the dock that runs, reviews and exports batches."""
    with explained():
        from napari_reg.batch import Batch
        from napari_reg.cli import window

        opened = Batch.open(folder) if folder else None
        if obstacle := window.obstacle():
            raise InputError(f"{obstacle}, or open the batch's contact-sheet.html in a browser.")
        from napari_reg.plugin.review.dock import launch

        launch(opened)


def _method(
    preset: str | None, recipe: Path | None, changes: list[str] | None, earlier: Batch
) -> Any:
    from napari_reg.batch.preview import first_images
    from napari_reg.cli import recipes

    if not (recipe or changes):
        return preset
    base: Any = preset or ("auto" if recipe else earlier.preset)
    return recipes.chosen(base, recipe, changes or [], *first_images(earlier.pairs))[1]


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
        options = (
            "--pixel-size" if planned.is_series else "--fixed-pixel-size and --moving-pixel-size"
        )
        say(f"{note} If you know it, use {options}.")
    for note in notes_on(planned):
        say(note)
    if dry_run:
        raise typer.Exit


def _run(planned: Batch, **options: Any) -> bool:
    """Return whether any pair has failed that nobody has decided on."""
    from napari_reg.batch import batch_steps, export_series
    from napari_reg.batch.folder import CONTACT_SHEET, SUMMARY
    from napari_reg.batch.summary import tally

    was_waiting = False
    with progress_bar() as bar, closing(batch_steps(planned, **options)) as steps:
        for progress in steps:
            bar(progress.done, progress.total, str(progress))
            if (row := progress.row) and row.status != "ok":
                say(f"{row.name}: {row.status}. {row.reason}")
            if not (progress.has_workers or was_waiting):
                say("The scheduler has no workers; waiting for one.")
            was_waiting = not progress.has_workers
        if planned.is_series:
            say(str(export_series(planned, on_progress=bar)))
    rows = planned.rows()
    say(f"{tally(rows)}. See {planned.folder / SUMMARY} and {CONTACT_SHEET}.")
    return any(row.status == "failed" and not row.decision for row in rows)
