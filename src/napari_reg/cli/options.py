"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

METHOD, WHERE, FOREIGN = "Method", "Where it runs", "For another tool's transform"


def option(panel: str, text: str, *names: str, **more: Any) -> Any:
    """Declare an option that --help explains with `text`, under the heading `panel`."""
    return Option(*names, help=text, rich_help_panel=panel, **more)


def out_option(text: str) -> Any:
    return Option("--out", "-o", help=text)


Recipe = Annotated[
    Path | None, option(METHOD, "A JSON list of stages, or a report.json to repeat.")
]
Changes = Annotated[
    list[str] | None,
    option(METHOD, "Change a setting; may be repeated.", "--set", metavar="METHOD.SETTING=VALUE"),
]
PixelSize = Annotated[float | None, option(METHOD, "In µm, instead of what the files say.")]
Device = Annotated[str, option(WHERE, "auto, cpu, cuda, cuda:N or mps.")]
Scheduler = Annotated[
    str | None, option(WHERE, "Run on this dask scheduler's workers.", metavar="ADDRESS")
]
Format = Annotated[
    str | None,
    option(
        FOREIGN,
        "How to read a file that does not say, such as fsl, greedy or learn2reg. "
        "Add +inverse if it was made with fixed and moving swapped.",
    ),
]
Then = Annotated[
    list[Path] | None,
    option(
        FOREIGN,
        "A further transform, in the order of antsApplyTransforms: 1Warp, then 0GenericAffine; "
        "may be repeated.",
    ),
]


def landmark_format_option(panel: str) -> Any:
    text = "How to read the landmarks, if a message asks."
    return option(panel, text, "--landmarks-format", "--landmark-format")
