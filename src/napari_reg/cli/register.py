"""`napari-reg register`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from napari_reg.cli import options
from napari_reg.cli.options import METHOD, landmark_format_option, option, out_option
from napari_reg.cli.terminal import explained
from napari_reg.errors import InputError

_GUIDES, _SERIES = "Landmarks, masks and start", "Time series"


@explained()
def register(
    fixed: Annotated[Path, Argument(help="The image or shape that stays as it is.")],
    moving: Annotated[Path, Argument(help="The image or shape that is aligned to it.")],
    out: Annotated[Path, out_option("The folder for the result.")],
    preset: Annotated[str, option(METHOD, "One that 'napari-reg presets' lists.")] = "auto",
    recipe: options.Recipe = None,
    changes: options.Changes = None,
    fixed_pixel_size: options.PixelSize = None,
    moving_pixel_size: options.PixelSize = None,
    contrasts: Annotated[
        list[Path] | None,
        option(_GUIDES, "A further contrast of MOVING, such as T2; may be repeated.", "--contrast"),
    ] = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    landmarks: Annotated[
        Path | None, option(_GUIDES, "A file of point pairs, to measure or to steer.")
    ] = None,
    moving_landmarks: Annotated[
        Path | None, option(_GUIDES, "The points of moving, if they have a file of their own.")
    ] = None,
    landmark_format: Annotated[str | None, landmark_format_option(_GUIDES)] = None,
    fixed_mask: Annotated[Path | None, option(_GUIDES, "Non-zero where fixed counts.")] = None,
    moving_mask: Annotated[Path | None, option(_GUIDES, "Non-zero where moving counts.")] = None,
    initial: Annotated[
        Path | None, option(_GUIDES, "A result, or any tool's transform, to start from.")
    ] = None,
    initial_format: Annotated[
        str | None, option(_GUIDES, "How to read that transform, if a message asks.")
    ] = None,
    fixed_time: Annotated[int, option(_SERIES, "The time point of fixed, from 0.")] = 0,
    moving_time: Annotated[int, option(_SERIES, "The time point of moving, from 0.")] = 0,
) -> None:
    """Align MOVING to FIXED and save the result.

    Exits with 0 if the result is ok or doubtful, 1 if it failed, and 2 on bad input.
    """
    from napari_reg import io
    from napari_reg.cli import job, recipes, shapes
    from napari_reg.cli.given import answered_by, read_pairs
    from napari_reg.io.pixel_sizes import landmarks_for, start_for, with_pixel_size

    contrasts, masks = contrasts or [], (fixed_mask, moving_mask)
    guides = recipe, landmarks, moving_landmarks, initial and io.transform_file(initial)
    inputs = [file for file in (fixed, moving, *guides, *masks, *contrasts) if file]

    def pairs_on(own: Any, other: Any) -> Any:
        return read_pairs(landmarks, moving_landmarks, own, other, landmark_format)

    @answered_by("--initial-format")
    def start_on(own: Any, other: Any, read: Any = io.read_transform) -> Any:
        return initial and read(initial, own, other, initial_format)

    def guidance(*shapes: Any) -> dict[str, Any]:
        return {"landmarks": pairs_on(*shapes), "initial": start_on(*shapes)}

    if shapes.is_asked_for(fixed, moving, preset, recipe):
        for_images = {
            "This --preset": preset not in ("auto", "shapes"),
            "--contrast": contrasts,
            "A mask": any(masks),
            "A pixel size": fixed_pixel_size or moving_pixel_size,
            "A time point": fixed_time or moving_time,
            "--scheduler": scheduler,
        }
        if unusable := [name for name, value in for_images.items() if value]:
            raise InputError(f"{unusable[0]} is for images, and these are shapes; leave it out.")
        return shapes.run(fixed, moving, out, recipe, changes or [], inputs, guidance)
    filed = io.read_image(fixed, time=fixed_time), io.read_image(moving, time=moving_time)
    images = (
        with_pixel_size(filed[0], fixed_pixel_size),
        with_pixel_size(filed[1], moving_pixel_size),
    )
    job.run(
        *images,
        out,
        *recipes.chosen(preset, recipe, changes or [], *images),
        inputs=inputs,
        contrasts=[with_pixel_size(io.read_image(file), moving_pixel_size) for file in contrasts],
        masks=[mask and io.read_image(mask, is_label=True) for mask in masks],
        device=device,
        scheduler=scheduler,
        landmarks=landmarks_for(images, filed, landmarks, pairs_on),
        initial=start_on(*images, start_for),
    )
