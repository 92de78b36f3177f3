"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import atexit
import gc
import sys

from napari_reg.cli.commands import app

__all__ = ["app", "main"]


def main() -> None:
    atexit.register(gc.freeze)  # or Python walks through all of torch's objects before it leaves
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every log takes µ
    app(prog_name="napari-reg")
