"""Drawing scenes, landmarks and captions with Qt."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen

from napari_reg.workspace import Side, State
from napari_reg.workspace.views.marks import COLOURS, Marks
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import Scene

RADIUS = 6.0
_DIRECTIONS = ("LR", "PA", "IS")


def on_screen(plane: Plane, world: np.ndarray) -> np.ndarray:
    """Return widget x, y."""
    return plane.to_pixels(world)[..., ::-1] + 0.5


def paint_scene(painter: QPainter, plane: Plane, scene: Scene) -> None:
    """Draw a scene where it lies now: the view may have moved on since it was made."""
    _paint_pixels(painter, plane, scene.plane, scene.pixels)
    if shown := scene.map:
        colours = shown.legend.paint(np.nan_to_num(shown.values))
        pixels = np.dstack([colours, (shown.measured * 180).astype(np.uint8)])
        _paint_pixels(painter, plane, shown.plane, pixels)
    if scene.segments is not None:
        painter.setPen(QPen(QColor("#00e5ff"), 0))
        ends = on_screen(plane, scene.segments).reshape(-1, 4).tolist()
        painter.drawLines([QLineF(*line) for line in ends])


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
    """Rings, but on the overlay the moving points are crosses, tied to their rings."""
    first, *rest = (xy.tolist() for xy in places.values())
    crosses = rest[0] if rest else [[np.nan] * 2] * len(first)
    pairs = marks.landmarks
    for name, role, (x, y), (u, v) in zip(pairs.ids, pairs.roles, first, crosses):
        colour = QColor(COLOURS["suspicious" if name in suspicious else role])
        radius = RADIUS + 2 * (name == selected)
        if x == x:
            for pen in _outlined(colour, name == selected):
                painter.setPen(pen)
                ring = QRectF(x - radius, y - radius, 2 * radius, 2 * radius)
                (painter.drawRect if name in state.locked else painter.drawEllipse)(ring)
            paint_text(painter, x + radius + 2, y - 3, name, colour)
        if u == u:
            lines = [QLineF(u - 4, v, u + 4, v), QLineF(u, v - 4, u, v + 4)]
            painter.setPen(QPen(colour, 1))
            painter.drawLines(lines + [QLineF(x, y, u, v)] * (x == x))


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
        axis = int(np.abs(step).argmax())
        paint_text(painter, x, y, _DIRECTIONS[axis][int(step[axis] > 0)], QColor("#00e5ff"))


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


def _outlined(colour: QColor, is_bold: bool) -> tuple[QPen, QPen]:
    return QPen(QColor(0, 0, 0, 170), 3.4 + is_bold), QPen(colour, 2 + is_bold)


def _paint_pixels(painter: QPainter, plane: Plane, own: Plane, pixels: np.ndarray) -> None:
    rows, columns = own.shape
    corners = own.to_world(np.array([[0, 0], own.shape]) - 0.5)
    (left, top), (right, bottom) = on_screen(plane, corners).round(3).tolist()
    raw = pixels.tobytes()  # which the QImage refers to, and does not keep alive
    image = QImage(raw, columns, rows, 4 * columns, QImage.Format.Format_RGBA8888)
    painter.drawImage(QRectF(left, top, right - left, bottom - top), image)
