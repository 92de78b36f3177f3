"""Web pages that stand alone: one file with its pictures inside, no script, and text as text."""

from __future__ import annotations

import base64
import math
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from napari_reg import __version__
from napari_reg.io.files import atomic


def write_page(path: Path, template: str, **values: Any) -> Path:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "embedded": embedded}
    page = environment.get_template(template).stream(version=__version__, **values)
    with atomic(path) as draft:
        page.dump(str(draft), "utf-8", "replace")
    return path


def embedded(picture: np.ndarray | bytes) -> str:
    """Return RGB pixels, or the bytes of a JPEG, as the address of a picture."""
    if isinstance(picture, np.ndarray):
        picture = as_jpeg(picture)
    return "data:image/jpeg;base64," + base64.b64encode(picture).decode()


def as_jpeg(pixels: np.ndarray, quality: int = 90) -> bytes:
    import PIL.Image

    # Full colour resolution, as green beside magenta is the very thing to be seen.
    PIL.Image.fromarray(pixels).save(content := BytesIO(), "JPEG", quality=quality, subsampling=0)
    return content.getvalue()


def figure(value: float | None) -> str:
    """Return three significant digits, or a whole number's own."""
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞"
    return f"{value:.0f}" if abs(value) >= 99.95 or not value else f"{value:#.3g}"
