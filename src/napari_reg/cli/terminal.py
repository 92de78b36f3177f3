"""Speaking to the user: plain lines, and one sentence when something is wrong."""

import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import typer

from napari_reg.errors import RegistrationError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def say(line: str, *, error: bool = False) -> None:
    """Print one line. It is never markup, and a file's name cannot steer the terminal."""
    stream = sys.stderr if error else sys.stdout  # looked up now, as a bar redirects them
    typer.echo(_CONTROL.sub("?", line), stream)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in columns. A short row's last cell may run on."""
    count = max(map(len, rows))
    widths = [
        max((len(row[n]) for row in rows if n < len(row) - 1), default=0) for n in range(count)
    ]
    for row in rows:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


@contextmanager
def progress_bar(*, time_left: bool = False) -> Iterator[Callable[..., None]]:
    """Yield `show(done, total, text)`, which draws a bar if there is a terminal to draw on.

    Meanwhile `kill`, or a cluster's time limit, cancels as Ctrl-C does, so that drafts are removed.
    """
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn() if time_left else progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # or lines meant for a log would go to the screen
    ) as bar:
        task = bar.add_task("Starting", total=1)

        def show(done: float, total: float, text: str = "") -> None:
            bar.update(task, completed=done, total=total, description=text or f"{done} of {total}")

        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            yield show
        finally:
            signal.signal(signal.SIGTERM, usual)


@contextmanager
def explained(when_cancelled: str = "nothing was saved") -> Iterator[None]:
    """Have a command end with a sentence, and no traceback, on bad input or Ctrl-C."""
    try:
        yield
    except BrokenPipeError:  # as after `| head`, which typer ends quietly
        raise
    except (RegistrationError, MemoryError, OSError) as error:
        say(_sentence(error), error=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        say(f"Cancelled; {when_cancelled}.", error=True)
        raise typer.Exit(INTERRUPTED) from None


def _sentence(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "The images do not fit in memory; crop or downsample them."
    if isinstance(error, OSError) and error.filename:
        return f"'{error.filename}' cannot be used ({error.strerror}); check its name and folder."
    return str(error)
