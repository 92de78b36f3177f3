"""The commands and their options."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from napari_reg import __version__
from napari_reg.cli import apply, batch, evaluate, train, tune
from napari_reg.cli.terminal import explained, say
from napari_reg.errors import InputError, LandmarkError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_GUIDES, _METHOD, _SERIES = "Landmarks, masks and start", "Method", "Time series"


class SampleName(StrEnum):
    SHG_BF = "shg-bf"
    MRI_US = "mri-us"


def _show_version(asked: bool) -> None:
    if asked:
        say(f"napari-reg {__version__}")
        raise typer.Exit


@app.callback()
def napari_reg(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Align images from different instruments."""


@app.command()
def register(
    fixed: Annotated[Path, Argument(help="The image or shape that stays as it is.")],
    moving: Annotated[Path, Argument(help="The image or shape that is aligned to it.")],
    out: Annotated[Path, Option("--out", "-o", help="The folder for the result.")],
    preset: Annotated[
        str, Option(help="One of those that 'napari-reg presets' lists.", rich_help_panel=_METHOD)
    ] = "auto",
    recipe: batch.RecipeOption = None,
    changes: batch.ChangesOption = None,
    contrasts: Annotated[
        list[Path] | None,
        Option(
            "--contrast",
            help="A further contrast of MOVING, such as T2 beside T1; may be repeated.",
            rich_help_panel=_GUIDES,
        ),
    ] = None,
    device: Annotated[
        str, Option(help="auto, cpu, cuda, cuda:N or mps.", rich_help_panel=_METHOD)
    ] = "auto",
    scheduler: batch.SchedulerOption = None,
    landmarks: Annotated[
        Path | None,
        Option(help="A file of point pairs, to measure or to steer.", rich_help_panel=_GUIDES),
    ] = None,
    moving_landmarks: Annotated[
        Path | None,
        Option(
            help="The points of moving, if --landmarks has those of fixed alone.",
            rich_help_panel=_GUIDES,
        ),
    ] = None,
    landmarks_format: Annotated[
        str | None,
        Option(help="How to read the landmarks, if a message asks.", rich_help_panel=_GUIDES),
    ] = None,
    fixed_mask: Annotated[
        Path | None, Option(help="Non-zero where fixed counts.", rich_help_panel=_GUIDES)
    ] = None,
    moving_mask: Annotated[
        Path | None, Option(help="Non-zero where moving counts.", rich_help_panel=_GUIDES)
    ] = None,
    initial: Annotated[
        Path | None,
        Option(help="A result, or any tool's transform, to start from.", rich_help_panel=_GUIDES),
    ] = None,
    initial_format: Annotated[
        str | None,
        Option(help="How to read that transform, if a message asks.", rich_help_panel=_GUIDES),
    ] = None,
    fixed_time: Annotated[
        int, Option(help="The time point of fixed, from 0.", rich_help_panel=_SERIES)
    ] = 0,
    moving_time: Annotated[
        int, Option(help="The time point of moving, from 0.", rich_help_panel=_SERIES)
    ] = 0,
) -> None:
    """Align MOVING to FIXED and save the result.

    Exits with 0 if the result is ok or doubtful, 1 if it failed, and 2 on bad input.
    """
    with explained():
        from napari_reg import io
        from napari_reg.cli import job, recipes, shapes

        read_pairs = partial(_read_pairs, landmarks, moving_landmarks, format=landmarks_format)
        if shapes.is_asked_for(fixed, moving, preset, recipe):
            for_images = {
                "--contrast": contrasts,
                "--fixed-mask": fixed_mask,
                "--moving-mask": moving_mask,
                "--fixed-time": fixed_time,
                "--moving-time": moving_time,
                "--scheduler": scheduler,
            }
            shapes.run(
                fixed,
                moving,
                out,
                preset=preset,
                recipe=recipe,
                changes=changes or [],
                read_pairs=read_pairs,
                inputs=[landmarks, moving_landmarks],
                initial=initial,
                initial_format=initial_format,
                for_images=for_images,
            )
            return
        images = io.read_image(fixed, time=fixed_time), io.read_image(moving, time=moving_time)
        name, stages = recipes.chosen(preset, recipe, changes or [], *images)
        masks = [mask and io.read_image(mask, is_label=True) for mask in (fixed_mask, moving_mask)]
        guides = (recipe, landmarks, moving_landmarks, fixed_mask, moving_mask, *(contrasts or []))
        job.run(
            *images,
            out,
            name,
            stages,
            inputs=[file for file in (*guides, initial and io.transform_file(initial)) if file],
            contrasts=[io.read_image(path) for path in contrasts or []],
            landmarks=read_pairs(images),
            masks=masks,
            initial=initial and io.read_transform(initial, *images, initial_format),
            device=device,
            scheduler=scheduler,
        )


def _read_pairs(
    path: Path | None, moving_path: Path | None, images: tuple[Any, Any], format: str | None
) -> Any:
    from napari_reg import io

    if not path:
        if moving_path:
            raise InputError("The fixed image has no landmarks; give their file as --landmarks.")
        return None
    pairs = io.read_landmarks(path, moving_path, fixed=images[0], moving=images[1], format=format)
    if not pairs.complete.any():
        raise LandmarkError(f"'{path}' has no complete pair; add some, or leave out --landmarks.")
    return pairs


for command in (
    batch.batch,
    batch.series,
    batch.review,
    apply.apply,
    apply.convert,
    evaluate.evaluate,
):
    app.command()(command)
app.add_typer(train.app, name="train")
app.command()(tune.tune)


@app.command()
def presets() -> None:
    """List the presets, their stages, and the settings that --set can change."""
    from napari_reg.cli import catalogue

    catalogue.show()


@app.command()
def gui(
    fixed: Annotated[Path | None, Argument(help="The image that stays as it is.")] = None,
    moving: Annotated[Path | None, Argument(help="The image that is aligned to it.")] = None,
) -> None:
    """Open napari with the registration dock."""
    with explained():
        from napari_reg.cli import window
        from napari_reg.io.files import check_exists

        for path in filter(None, (fixed, moving)):
            check_exists(path, "an image")
        if obstacle := window.obstacle():
            raise InputError(f"{obstacle}, or use 'napari-reg register', which needs no window.")
        from napari_reg.plugin.launch import launch

        launch(fixed, moving)


@app.command()
def demo(
    sample: Annotated[SampleName, Option(help="Which simulated pair.")] = SampleName.SHG_BF,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Save the result here, and open no window.")
    ] = None,
) -> None:
    """Register a built-in simulated pair: in napari, or with no display into ./napari-reg-demo."""
    with explained():
        from napari_reg.cli import window

        obstacle = None if out else window.obstacle()
        if not out and not obstacle:
            from napari_reg.plugin.launch import launch

            launch(sample=sample.value, register=True)
            return
        if obstacle:
            say(f"{obstacle} to watch the demo. It now runs without a window.")
        from napari_reg.cli import job
        from napari_reg.samples import SAMPLES

        pair = SAMPLES[sample.value]()
        folder = out or Path("napari-reg-demo")
        job.run(pair.fixed, pair.moving, folder, pair.preset, landmarks=pair.landmarks)
