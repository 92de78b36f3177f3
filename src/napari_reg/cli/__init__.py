"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import atexit
import gc

from napari_reg.cli.commands import app

__all__ = ["app", "main"]


def main() -> None:
    atexit.register(gc.freeze)  # or Python walks through all of torch's objects before it leaves
    app(prog_name="napari-reg")
