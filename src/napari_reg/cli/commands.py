"""The program, and the list of its commands."""

from typing import Annotated

import typer
from typer import Option

from napari_reg import __version__
from napari_reg.cli import apply, batch, evaluate, register, train, tune, window
from napari_reg.cli.terminal import say

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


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


for command in (
    *(register.register, batch.batch, batch.series, window.review),
    *(apply.apply, apply.convert, evaluate.evaluate, tune.tune, window.gui, window.demo),
):
    app.command()(command)
app.add_typer(train.app, name="train")


@app.command()
def presets() -> None:
    """List the presets, their stages, and the settings that --set can change."""
    from napari_reg.cli import catalogue

    catalogue.show()
