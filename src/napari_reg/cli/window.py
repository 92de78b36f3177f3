"""Whether a window can open. Qt aborts the process when it cannot, so this asks first."""

import os
import subprocess
import sys
from importlib.util import find_spec

_BINDINGS = ("PyQt6", "PySide6", "PyQt5")
_PROBE = "from qtpy.QtGui import QGuiApplication; QGuiApplication([])"


def obstacle() -> str | None:
    """Return what keeps a window from opening and its fix, as the start of a sentence."""
    needs_server = sys.platform not in ("darwin", "win32")
    has_server = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    is_hidden = os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal")
    if is_hidden or (needs_server and not has_server):
        return "There is no display; run this on a desktop"
    if not any(map(find_spec, _BINDINGS)):
        return "Qt is not installed; run pip install 'napari[pyqt6]'"
    if (
        needs_server
        and subprocess.run([sys.executable, "-Pc", _PROBE], capture_output=True).returncode
    ):
        return "Qt cannot open the display; check DISPLAY and that libxcb-cursor is installed"
    return None
