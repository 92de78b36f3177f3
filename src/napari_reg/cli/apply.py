"""The commands that use a finished transform, ours or another tool's."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from napari_reg.cli.options import FOREIGN, Format, Then, option, out_option
from napari_reg.cli.terminal import BAD_INPUT, explained, progress_bar, say
from napari_reg.errors import InputError

_INPUTS = "Reading the inputs"

TransformFile = Annotated[Path, Argument(help="A result folder, or any tool's transform file.")]
Fixed = Annotated[Path | None, option(FOREIGN, "The registration's fixed image.")]
Moving = Annotated[Path | None, option(FOREIGN, "The registration's moving image.")]


@explained("only the files named above were written")
def apply(
    transform: TransformFile,
    inputs: Annotated[
        list[Path], Argument(help="Images, label maps, point files, meshes or QuPath GeoJSON.")
    ],
    out: Annotated[Path, out_option("The file to write or, for several inputs, a folder.")],
    inverse: Annotated[
        bool, Option("--inverse", help="Carry from the fixed image onto the moving one instead.")
    ] = False,
    fixed: Fixed = None,
    moving: Moving = None,
    format: Format = None,
    then: Then = None,
    labels: Annotated[
        bool | None,
        option(
            _INPUTS,
            "Labels are never interpolated. By default they are recognised.",
            "--labels/--intensities",
        ),
    ] = None,
    points_format: Annotated[
        str | None, option(_INPUTS, "How to read points or a mesh, if a message asks.")
    ] = None,
    time: Annotated[int | None, option(_INPUTS, "The time point of a series, from 0.")] = None,
) -> None:
    """Carry INPUTS from the moving image onto the fixed one, or back with --inverse."""
    from napari_reg.cli.applying import Crossing, destinations
    from napari_reg.cli.given import Given
    from napari_reg.cli.receipts import note_written
    from napari_reg.io.images.pyramid_blocks import reporting

    given = Given([transform, *(then or [])], fixed, moving, format)
    reading = {"labels": labels, "points_format": points_format, "time": time}
    crossing = Crossing.of(given, inputs, inverse, **reading)
    exit_code = 0
    with progress_bar() as bar, reporting(lambda share: bar(share, 1, "Writing")):
        for path, own in zip(inputs, destinations(crossing, given, inputs, out)):
            try:
                outcome = crossing.carry(path, own)
                if own == out:  # in a folder, nothing is ever replaced
                    note_written(out)
                say(f"Wrote {own}, on the {crossing.sides[1]} image: {outcome}.")
            except InputError as error:  # which need not stop the others
                say(str(error), error=True)
                exit_code = BAD_INPUT
    raise typer.Exit(exit_code)


@explained()
def convert(
    transform: TransformFile,
    out: Annotated[Path, out_option("The file to write.")],
    to: Annotated[
        str | None,
        Option(
            help="itk, matrix, niftyreg, greedy, fsl, learn2reg, bigwarp or napari-reg. "
            "By default the suffix decides."
        ),
    ] = None,
    inverse: Annotated[
        bool, Option("--inverse", help="Write the opposite registration, of fixed onto moving.")
    ] = False,
    fixed: Fixed = None,
    moving: Moving = None,
    format: Format = None,
    then: Then = None,
) -> None:
    """Write TRANSFORM in another tool's format."""
    from napari_reg import io
    from napari_reg.cli.given import Given
    from napari_reg.cli.receipts import note_written

    given = Given([transform, *(then or [])], fixed, moving, format)
    given.check_spared(out)
    pair = given.place("fixed"), given.place("moving")
    with progress_bar():
        io.write_transform(given.read(*pair), out, *pair, to, inverse=inverse)
    note_written(out)
    say(f"Wrote {out}")
