"""Speaking to the user: plain lines, and one sentence when something is wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from napari_reg.errors import RegistrationError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def say(line: str, *, error: bool = False) -> None:
    """Print one line. It is never markup, and a file's name cannot steer the terminal."""
    typer.echo(_CONTROL.sub("?", line), err=error)


@contextmanager
def explained() -> Iterator[None]:
    """End the program with a sentence, and no traceback, on bad input or Ctrl-C."""
    try:
        yield
    except RegistrationError as error:
        say(str(error), error=True)
        raise typer.Exit(BAD_INPUT) from None
    except MemoryError:
        say("The images do not fit in memory; crop or downsample them.", error=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        say("Cancelled; nothing was saved.", error=True)
        raise typer.Exit(INTERRUPTED) from None
