"""The commands that use a finished transform, ours or another tool's."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_reg.cli.terminal import explained, say

_FOREIGN, _INPUTS = "For another tool's transform", "Reading the inputs"

TransformFile = Annotated[Path, Argument(help="A result folder, or any tool's transform file.")]
Fixed = Annotated[
    Path | None, Option(help="The registration's fixed image.", rich_help_panel=_FOREIGN)
]
Moving = Annotated[
    Path | None, Option(help="The registration's moving image.", rich_help_panel=_FOREIGN)
]
Format = Annotated[
    str | None,
    Option(
        help="How to read a file that does not say, such as fsl, greedy or learn2reg. "
        "Add +inverse if it was made with fixed and moving swapped.",
        rich_help_panel=_FOREIGN,
    ),
]
Then = Annotated[
    list[Path] | None,
    Option(
        help="A further transform, in the order of antsApplyTransforms: 1Warp, then "
        "0GenericAffine; may be repeated.",
        rich_help_panel=_FOREIGN,
    ),
]


def apply(
    transform: TransformFile,
    inputs: Annotated[
        list[Path], Argument(help="Images, label maps, point files or QuPath GeoJSON.")
    ],
    out: Annotated[
        Path, Option("--out", "-o", help="The file to write or, for several inputs, a folder.")
    ],
    inverse: Annotated[
        bool, Option("--inverse", help="Carry from the fixed image onto the moving one instead.")
    ] = False,
    fixed: Fixed = None,
    moving: Moving = None,
    format: Format = None,
    then: Then = None,
    labels: Annotated[
        bool | None,
        Option(
            "--labels/--intensities",
            help="Labels are never interpolated. By default they are recognised.",
            rich_help_panel=_INPUTS,
        ),
    ] = None,
    points_format: Annotated[
        str | None,
        Option(help="How to read a point file that does not say.", rich_help_panel=_INPUTS),
    ] = None,
    time: Annotated[
        int | None, Option(help="The time point of a series, from 0.", rich_help_panel=_INPUTS)
    ] = None,
) -> None:
    """Carry INPUTS from the moving image onto the fixed one, or back with --inverse."""
    with explained("only the files named above were written"):
        from napari_reg.cli.applying import Crossing, carry_all
        from napari_reg.cli.given import Given

        given = Given([transform, *(then or [])], fixed, moving, format)
        crossing = Crossing.of(given, inputs, inverse, labels, points_format, time)
        for line in carry_all(crossing, given, inputs, out):
            say(line)


def convert(
    transform: TransformFile,
    out: Annotated[Path, Option("--out", "-o", help="The file to write.")],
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
    with explained():
        from napari_reg import io
        from napari_reg.cli.given import Given

        given = Given([transform, *(then or [])], fixed, moving, format)
        given.check_spared(out)
        pair = given.place("fixed"), given.place("moving")
        io.write_transform(given.read(*pair), out, *pair, to, inverse=inverse)
        say(f"Wrote {out}")
