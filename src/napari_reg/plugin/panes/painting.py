"""Drawing scenes, landmarks and captions with Qt."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import lru_cache

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QFontMetrics, QImage, QPainter, QPen, QPixmap

from napari_reg.workspace import Side, State
from napari_reg.workspace.views.marks import COLOURS, MATCH_COLOURS, Marks
from napari_reg.workspace.views.navigation import side_towards
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import Scene

RADIUS = 6.0
_MIDDLE = 14


def on_screen(plane: Plane, world: np.ndarray) -> np.ndarray:
    """Return widget x, y."""
    return plane.to_pixels(world)[..., ::-1] + 0.5


def paint_scene(painter: QPainter, plane: Plane, scene: Scene) -> None:
    """Draw a scene where it lies now: the view may have moved on since it was made."""
    _paint_pixels(painter, plane, scene.plane, scene.pixels, is_opaque=True)
    if shown := scene.map:
        colours = shown.legend.paint(np.nan_to_num(shown.values))
        pixels = np.dstack([colours, (shown.measured * 180).astype(np.uint8)])
        _paint_pixels(painter, plane, shown.plane, pixels, is_opaque=False)
    if scene.segments is not None:
        painter.setPen(QPen(QColor("#00e5ff"), 0))
        ends = on_screen(plane, scene.segments).reshape(-1, 4).tolist()
        painter.drawLines([QLineF(*line) for line in ends])
    if scene.matches is not None and scene.inliers is not None:
        for (x, y), inlier in zip(on_screen(plane, scene.matches).tolist(), scene.inliers):
            painter.setPen(QPen(QColor(MATCH_COLOURS[inlier]), 3 if inlier else 1.5))
            if inlier:
                painter.drawEllipse(QPointF(x, y), 1.5, 1.5)
            else:
                painter.drawLines([QLineF(x - 3, y - s, x + 3, y + s) for s in (3, -3)])


def visible_points(plane: Plane, marks: Marks, thickness: float) -> dict[Side, np.ndarray]:
    """Return widget x, y for each side; NaN for points that are unplaced or off the slice."""
    return {
        side: np.where(plane.depth(world)[:, None] <= thickness, on_screen(plane, world), np.nan)
        for side, world in marks.points.items()
    }


def paint_marks(
    painter: QPainter,
    marks: Marks,
    places: dict[Side, np.ndarray],
    state: State,
    selected: str | None,
    suspicious: Collection[str],
) -> None:
    """Rings. On the overlay, a moving point that misses its ring is a cross tied to it."""
    rings, *rest = places.values()
    pairs, ratio = marks.landmarks, painter.device().devicePixelRatio()  # type: ignore[union-attr]
    crosses = rest[0] if rest else np.full_like(rings, np.nan)
    apart = ~(np.linalg.norm(crosses - rings, axis=1) < 0.5)
    for row, (name, (x, y), (u, v)) in enumerate(zip(pairs.ids, rings.tolist(), crosses.tolist())):
        colour = COLOURS["suspicious" if name in suspicious else pairs.roles[row]]
        if not math.isnan(x):
            ring = _ring(name, colour, name == selected, name in state.locked, ratio)
            painter.drawPixmap(QPointF(x - _MIDDLE, y - _MIDDLE), ring)
        if not math.isnan(u) and apart[row]:
            lines = [QLineF(u - 4, v, u + 4, v), QLineF(u, v - 4, u, v + 4)]
            painter.setPen(QPen(QColor(colour), 1.5))
            painter.drawLines(lines if math.isnan(x) else [*lines, QLineF(x, y, u, v)])


@lru_cache(maxsize=2048)
def _ring(name: str, colour: str, is_selected: bool, is_locked: bool, ratio: float) -> QPixmap:
    """Drawn once, as fifty smooth rings with their names take longer than the warp does."""
    font, radius = QFont(), RADIUS + 2 * is_selected
    font.setPointSize(8)
    name = QFontMetrics(font).elidedText(name, Qt.TextElideMode.ElideRight, 80)
    width = 2 * _MIDDLE + QFontMetrics(font).horizontalAdvance(name)
    pixmap = QPixmap(math.ceil(width * ratio), math.ceil(2 * _MIDDLE * ratio))
    pixmap.setDevicePixelRatio(ratio)
    pixmap.fill(Qt.GlobalColor.transparent)
    box = QRectF(_MIDDLE - radius, _MIDDLE - radius, 2 * radius, 2 * radius)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setFont(font)
        for ink, thickness in ((QColor(0, 0, 0, 170), 3.4), (QColor(colour), 2)):
            painter.setPen(QPen(ink, thickness + is_selected))
            (painter.drawRect if is_locked else painter.drawEllipse)(box)
        paint_text(painter, _MIDDLE + radius + 3, _MIDDLE - 3, name, QColor(colour))
    return pixmap


def paint_ghosts(painter: QPainter, places: np.ndarray, radius: float) -> None:
    """Dashed rings: a predicted point, or a second annotator's."""
    for x, y in places[np.isfinite(places[:, 0])].tolist():
        for pen in (QPen(QColor("black"), 3), QPen(QColor("white"), 1.5, Qt.PenStyle.DotLine)):
            painter.setPen(pen)
            painter.drawEllipse(QPointF(x, y), radius, radius)


def paint_crosshair(painter: QPainter, x: float, y: float) -> None:
    painter.setPen(QPen(QColor(0, 229, 255, 130), 0))
    for near, far in ((10, 4000), (-10, -4000)):
        painter.drawLines([QLineF(x + near, y, x + far, y), QLineF(x, y + near, x, y + far)])


def paint_directions(painter: QPainter, plane: Plane) -> None:
    """Name the patient's sides at the edges."""
    height, width = plane.shape
    down, right = plane.steps
    edges = [
        (down, width / 2, height - 5),
        (-down, width / 2, 32),
        (right, width - 13, height / 2),
        (-right, 5, height / 2),
    ]
    for step, x, y in edges:
        paint_text(painter, x, y, side_towards(step)[0].upper(), QColor("#00e5ff"))


def paint_title(painter: QPainter, width: int, title: str) -> None:
    metrics = painter.fontMetrics()
    title = metrics.elidedText(title, Qt.TextElideMode.ElideRight, width - 12)
    box = QRectF(0, 0, metrics.horizontalAdvance(title) + 12, metrics.height() + 4)
    painter.fillRect(box, QColor(0, 0, 0, 170))
    painter.setPen(QColor("white"))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, title)


def paint_text(painter: QPainter, x: float, y: float, text: str, colour: QColor) -> None:
    """On a dark tab, so that it reads on glass as well as on black."""
    metrics = painter.fontMetrics()
    tab = QRectF(
        x - 1, y - metrics.ascent() + 1, metrics.horizontalAdvance(text) + 2, metrics.ascent()
    )
    painter.fillRect(tab, QColor(0, 0, 0, 160))
    painter.setPen(colour)
    painter.drawText(QPointF(x, y), text)


def _paint_pixels(
    painter: QPainter, plane: Plane, own: Plane, pixels: np.ndarray, *, is_opaque: bool
) -> None:
    rows, columns = own.shape
    corners = own.to_world(np.array([[0, 0], own.shape]) - 0.5)
    (left, top), (right, bottom) = on_screen(plane, corners).round(3).tolist()
    kind = QImage.Format.Format_RGBX8888 if is_opaque else QImage.Format.Format_RGBA8888
    image = QImage(pixels.data, columns, rows, 4 * columns, kind)  # type: ignore[call-overload]
    painter.drawImage(QRectF(left, top, right - left, bottom - top), image)
