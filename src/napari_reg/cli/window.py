"""The commands that open napari: `gui`, `review` and `demo`."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from napari_reg.cli.options import out_option
from napari_reg.cli.terminal import explained, say
from napari_reg.errors import InputError

SampleName = Literal["shg-bf", "mri-us"]

_BINDINGS = ("PyQt6", "PySide6", "PyQt5")
_PROBE = "from qtpy.QtGui import QGuiApplication; QGuiApplication([])"


@explained()
def gui(
    fixed: Annotated[Path | None, Argument(help="The image that stays as it is.")] = None,
    moving: Annotated[Path | None, Argument(help="The image that is aligned to it.")] = None,
) -> None:
    """Open napari with the registration dock."""
    from napari_reg.io.files import check_exists

    for path in filter(None, (fixed, moving)):
        if not path.is_dir():  # DICOM and OME-Zarr images are folders
            check_exists(path, "an image")
    if why := obstacle():
        raise InputError(f"{why}, or use 'napari-reg register', which needs no window.")
    from napari_reg.plugin.launch import launch

    launch(fixed, moving)


@explained()
def review(
    folder: Annotated[Path | None, Argument(help="The results of a batch to go through.")] = None,
) -> None:
    """Open napari with the dock that runs, reviews and exports batches."""
    from napari_reg.batch import Batch

    opened = Batch.open(folder) if folder else None
    if why := obstacle():
        raise InputError(f"{why}, or open the batch's contact-sheet.html in a browser.")
    from napari_reg.plugin.review.dock import launch

    launch(opened)


@explained()
def demo(
    sample: Annotated[SampleName, Option(help="Which simulated pair.")] = "shg-bf",
    out: Annotated[Path | None, out_option("Save the result here, and open no window.")] = None,
) -> None:
    """Register a built-in simulated pair: in napari, or with no display into ./napari-reg-demo."""
    if not out:
        if not (why := obstacle()):
            from napari_reg.plugin.launch import launch

            return launch(sample=sample, register=True)
        say(f"{why} to watch the demo. It now runs without a window.")
    from napari_reg.cli import job
    from napari_reg.samples import SAMPLES

    pair, folder = SAMPLES[sample](), out or Path("napari-reg-demo")
    job.run(pair.fixed, pair.moving, folder, pair.preset, landmarks=pair.landmarks)


def obstacle() -> str | None:
    """Return what keeps a window from opening and its fix, as the start of a sentence.

    Qt aborts the process when it cannot open one, so this is asked first.
    """
    needs_server = sys.platform not in ("darwin", "win32")
    has_server = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    is_hidden = os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal")
    if is_hidden or (needs_server and not has_server):
        return "There is no display; run this on a desktop"
    if not any(map(find_spec, _BINDINGS)):
        return 'Qt is not installed; run pip install "napari[pyqt6]"'
    if (
        needs_server
        and subprocess.run([sys.executable, "-Pc", _PROBE], capture_output=True).returncode
    ):
        return "Qt cannot open the display; check DISPLAY and that libxcb-cursor is installed"
    return None
