"""One cut through the fixed image, the moving image or their overlay, and the mouse on it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from qtpy.QtWidgets import QWidget

from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.panes import painting
from napari_reg.workspace import Side, State
from napari_reg.workspace.placing import Surface, predicted, unfinished
from napari_reg.workspace.views.marks import Marks, marks_on
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import Scene

_DRAG_THRESHOLD = 3
_DRAFT_PIXELS = 220_000
_CUT_NAMES = {"ras": ("axial", "coronal", "sagittal"), "raster": ("xy", "xz", "yz")}


class Pane(QWidget):
    is_editable = True

    def __init__(self, bench: Bench, work: Work, surface: Surface, cut: int) -> None:
        super().__init__()
        self.bench, self.work, self.surface, self.cut = bench, work, surface, cut
        self.side: Side = "moving" if surface == "moving" else "fixed"
        self.grid = getattr(work.workspace.pair, self.side).grid
        self.painter = work.painter
        self.scene: Scene | None = None
        self._warped_marks: Marks | None = None
        self._asked: tuple[object, ...] = ()
        self._pressed: QPointF | None = None
        self._on_move: Callable[[np.ndarray], None] | None = None
        self._on_click: Callable[[Work], None] = lambda work: None
        self._has_moved = False
        self.setMinimumSize(60, 60)
        self.setStyleSheet("font-size: 8pt")
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    @property
    def state(self) -> State:
        return self.work.workspace.state

    def plane(self, density: float = 1.0) -> Plane:
        shape = round(self.height() * density), round(self.width() * density)
        return self.work.navigator.viewpoints[self.side].plane(self.cut, shape)

    def to_world(self, position: QPointF) -> np.ndarray:
        return self.plane().to_world(np.array([position.y(), position.x()]) - 0.5)

    def refresh(self) -> None:
        """Ask for a new scene if the one on screen is out of date."""
        if not self.isVisible():
            return
        work, surface, look = self.work, self.surface, self.bench.look_now
        state, is_overlay = self.state, surface == "overlay"
        draft = min(1, (_DRAFT_PIXELS / (self.width() * self.height())) ** 0.5)
        plane = self.plane(draft if is_overlay and look.is_draft else self.devicePixelRatio())
        asked: tuple[object, ...] = (plane.key, work.contrast, look.matches)
        asked += (state.transform, state.landmarks, look) * is_overlay
        self.update()
        if asked == self._asked:
            return
        self._asked = asked

        def draw() -> tuple[Scene, Marks]:
            scene = self.painter.scene(surface, plane, state.transform, look)
            return scene, marks_on(surface, state.landmarks, state.transform)

        self.bench.drawing.submit(draw, self._show, key=self)

    def _show(self, drawn: tuple[Scene, Marks]) -> None:
        if self.work is self.bench.work:
            self.scene, self._warped_marks = drawn
            self.update()
            if self.surface == "overlay":
                self.bench.drawn.emit(self.scene)

    @property
    def _marks(self) -> Marks | None:
        state = self.work.workspace.state
        if self.surface == "overlay":
            return self._warped_marks
        return marks_on(self.surface, state.landmarks, state.transform)

    def _places(self, marks: Marks) -> dict[Side, np.ndarray]:
        return painting.visible_points(self.plane(), marks, 1.01 * self.grid.spacing.max())

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.refresh()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        plane, workspace = self.plane(), self.work.workspace
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if self.scene:
                painting.paint_scene(painter, plane, self.scene)
            if self.grid.ndim == 3:
                focus = self.work.navigator.viewpoints[self.side].focus
                painting.paint_crosshair(painter, *painting.on_screen(plane, focus).tolist())
                if self.grid.frame == "ras":
                    painting.paint_directions(painter, plane)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if marks := self._marks:
                measures = self.bench.measures
                suspicious = measures.suspicious_ids if measures else ()
                places, state = self._places(marks), self.state
                painting.paint_marks(painter, marks, places, state, workspace.selected, suspicious)
            self._paint_ghosts(painter, plane)
            painting.paint_title(painter, self.width(), self._title())

    def _paint_ghosts(self, painter: QPainter, plane: Plane) -> None:
        state, selected = self.work.workspace.state, self.work.workspace.selected
        if self.surface == "overlay":
            return
        if state.second:
            theirs = self._places(marks_on(self.surface, state.second, state.transform))
            painting.paint_ghosts(painter, theirs[self.side], painting.RADIUS - 2)
        if unfinished(state, selected) == self.side and self.work.navigator.can_link:
            point = predicted(state, selected)
            if point is not None and plane.depth(point) <= 2 * self.grid.spacing.max():
                painting.paint_ghosts(painter, painting.on_screen(plane, point[None]), 10)

    def _title(self) -> str:
        title = self.surface.capitalize()
        if self.grid.ndim == 3:
            title += f", {_CUT_NAMES[self.grid.frame][self.cut]}"
        if self.surface != "overlay" and self.cut == 0:
            title += f": {self.work.taken[self.side].layer.name}"
        return title

    def _pair_at(self, position: QPointF) -> tuple[str, Side] | None:
        """Return the nearest point under the mouse, unless a pair is waiting for its partner."""
        workspace, marks = self.work.workspace, self._marks
        if not marks or unfinished(workspace.state, workspace.selected):
            return None
        near = []
        for side, places in self._places(marks).items():
            distances = np.linalg.norm(places - (position.x(), position.y()), axis=1)
            rows = np.flatnonzero(distances <= painting.RADIUS + 2).tolist()
            near += [(distances[row], marks.landmarks.ids[row], side) for row in rows]
        return min(near)[1:] if near else None

    def mousePressEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        self._pressed, self._has_moved = QPointF(event.pos()), False
        self.bench.attempt(partial(self._begin, event))

    def _begin(self, event: QMouseEvent, work: Work) -> None:
        """Decide what moving the mouse from here, or letting go without moving, will do."""
        position, placer, navigator = QPointF(event.pos()), work.placer, work.navigator
        point = self.to_world(position)
        self._on_move = lambda now: navigator.pan(self.side, point - now)
        self._on_click = lambda work: None
        if event.button() == Qt.MouseButton.RightButton:
            self._on_move = partial(navigator.focus_on, self.side)
            self._on_move(point)
        elif event.button() != Qt.MouseButton.LeftButton or not self.is_editable:
            return
        elif self.surface == "overlay" and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            placer.grab_image(point)
            self._on_move = placer.drag
        elif hit := self._pair_at(position):
            assert self._marks
            offset = self._marks.points[hit[1]][self._marks.landmarks.ids.index(hit[0])] - point
            work.workspace.select(hit[0])
            placer.grab(self.surface, *hit)
            self._on_move = lambda now: placer.drag(now + offset)
        else:
            self._on_click = partial(self._place, point)

    def _place(self, point: np.ndarray, work: Work) -> None:
        work.placer.click(self.surface, point)
        if self.grid.ndim == 3:
            work.navigator.focus_on(self.side, point)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        if self._pressed is None or not (move := self._on_move):
            return
        position = QPointF(event.pos())
        self._has_moved |= (position - self._pressed).manhattanLength() > _DRAG_THRESHOLD
        if self._has_moved:
            self.bench.attempt(lambda work: move(self.to_world(position)))

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if self._pressed is not None:
            self._pressed = self._on_move = None
            self.bench.attempt(lambda work: work.placer.release(), quietly=True)
            if not self._has_moved:
                self.bench.attempt(self._on_click)

    def wheelEvent(self, event: QWheelEvent) -> None:  # type: ignore[override]
        """As in napari: the wheel zooms, and with Ctrl it goes through the slices."""
        notches, navigator = event.angleDelta().y() / 120, self.work.navigator
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            navigator.page(self.side, self.cut, notches)
        else:
            navigator.zoom(self.side, 1.25**notches, self.to_world(event.position()))
