"""The pair under review, at any zoom. It lies over napari's canvas, so no layer is touched."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, QPointF, QRect, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_reg.batch import Batch, Row
from napari_reg.errors import InputError
from napari_reg.geometry import Pair
from napari_reg.plugin.lane import Lane
from napari_reg.plugin.panes import painting
from napari_reg.plugin.review.study import Study
from napari_reg.transforms import Transform
from napari_reg.workspace.views.navigation import Viewpoint
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import BLENDS, Look, Painter, Scene, key_to, natural_blend


@dataclass(eq=False)
class _Loaded:
    """`scenes` has one scene for each cut, as `request` last asked for them."""

    painter: Painter
    transform: Transform
    viewpoint: Viewpoint
    scenes: list[Scene] = field(default_factory=list)
    request: object = None

    def planes(self, height: float, width: float) -> list[Plane]:
        cuts = 1 if self.painter.pair.ndim == 2 else 3
        shape = max(2, round(height)), max(2, round(width / cuts))
        return [self.viewpoint.plane(cut, shape) for cut in range(cuts)]

    def look(self, blend: str | None, phase: bool) -> Look:
        blend = blend or natural_blend(self.painter.pair)
        return Look(blend, float(phase) if blend == "Flicker" else 0.5)

    def draw(self, planes: list[Plane], look: Look) -> None:
        if (request := (look, [plane.key for plane in planes])) != self.request:
            self.scenes = [
                self.painter.scene("overlay", own, self.transform, look) for own in planes
            ]
            self.request = request


class ReviewView(QWidget):
    """Keeps the pairs round the current one loaded and drawn, so the next is there at once."""

    painted = Signal()

    def __init__(self, study: Study, centre: QWidget) -> None:
        super().__init__(centre.window())
        self.study, self._centre = study, centre
        self.blend: str | None = None  # the one that suits each pair, until the user picks
        # A sentence stands for a pair that cannot be shown, and None for one on its way.
        self._loaded: dict[str, _Loaded | str | None] = {}
        self._loading, self._drawing = (Lane(study.complain, one_core=True) for _ in range(2))
        self._grabbed: np.ndarray | None = None
        self._phase, self._flicker = False, QTimer(self)
        self._flicker.timeout.connect(self._flip)
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.hide()
        centre.installEventFilter(self)
        study.listed.connect(self._loaded.clear)
        study.moved.connect(self._load)

    @property
    def is_idle(self) -> bool:
        return self._loading.is_idle and self._drawing.is_idle

    @property
    def shown(self) -> _Loaded | None:
        loaded = self.study.current and self._loaded.get(self.study.current.name)
        return loaded if isinstance(loaded, _Loaded) else None

    def cover(self, is_wanted: bool) -> None:
        self.setGeometry(self._centre.geometry())
        self.setVisible(is_wanted)
        if is_wanted:
            self.raise_()
            self._load()

    def reload(self, name: str) -> None:
        self._loaded.pop(name, None)
        self._load()

    def next_blend(self) -> None:
        if shown := self.shown:
            names = list(BLENDS)
            self.blend = names[(names.index(shown.look(self.blend, False).blend) + 1) % len(names)]
            self._flicker.start(500) if self.blend == "Flicker" else self._flicker.stop()
            self._redraw()

    def show_all(self) -> None:
        if shown := self.shown:
            self._look_from(Viewpoint.of_whole(shown.painter.pair.fixed.grid))

    def shut_down(self) -> None:
        self._flicker.stop()
        self._loading.close()
        self._drawing.close()
        self.hide()
        self.deleteLater()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:  # type: ignore[override]
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Move):
            self.setGeometry(self._centre.geometry())
            self._redraw()
        elif event.type() == QEvent.Type.ZOrderChange:  # Qt raises it whenever docks change tabs
            self.raise_()
        return False

    def paintEvent(self, event: Any) -> None:
        row, shown = self.study.current, self.shown
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if shown:
                self._paint(painter, shown)
                look = shown.look(self.blend, self._phase)
                title = f"{row and row.name}. {key_to(look, shown.painter.pair)}"
                painting.paint_title(painter, self.width(), title)
            elif row:
                text = self._loaded.get(row.name) or ("Loading…" if row.has_result else row.reason)
                painter.setPen(QColor("white"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, str(text))
        self.painted.emit()

    def mousePressEvent(self, event: Any) -> None:
        self._grabbed = self._under(QPointF(event.pos()))[1] if self.shown else None

    def mouseMoveEvent(self, event: Any) -> None:
        if (shown := self.shown) and self._grabbed is not None:
            shift = self._grabbed - self._under(QPointF(event.pos()))[1]
            self._look_from(replace(shown.viewpoint, centre=shown.viewpoint.centre + shift))

    def wheelEvent(self, event: Any) -> None:
        """As in napari: the wheel zooms, and with Ctrl it goes through the slices."""
        if not (shown := self.shown):
            return
        view, grid = shown.viewpoint, shown.painter.pair.fixed.grid
        notches, (cut, point) = event.angleDelta().y() / 120, self._under(event.position())
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            step = view.normal(cut) * notches * grid.spacing.min()
            return self._look_from(replace(view, focus=view.focus + step))
        width = float(
            np.clip(view.width / 1.25**notches, 8 * grid.spacing.min(), 4 * grid.extent.max())
        )
        centre = point + (view.centre - point) * width / view.width
        self._look_from(replace(view, centre=centre, width=width))

    def _paint(self, painter: QPainter, shown: _Loaded) -> None:
        grid = shown.painter.pair.fixed.grid
        for cut, (plane, scene) in enumerate(zip(self._planes(shown, 1), shown.scenes)):
            painter.save()
            painter.translate(cut * plane.shape[1], 0)
            painter.setClipRect(QRect(0, 0, *plane.shape[::-1]))
            painting.paint_scene(painter, plane, scene)
            if grid.ndim == 3 and grid.frame == "ras":
                painting.paint_directions(painter, plane)
            painter.restore()

    def _planes(self, loaded: _Loaded, density: float) -> list[Plane]:
        return loaded.planes(self.height() * density, self.width() * density)

    def _under(self, position: QPointF) -> tuple[int, np.ndarray]:
        """Return the cut and the world point at a place in the widget."""
        assert self.shown
        planes = self._planes(self.shown, 1)
        cut = int(np.clip(position.x() // planes[0].shape[1], 0, len(planes) - 1))
        pixel = np.array([position.y(), position.x() - cut * planes[0].shape[1]]) - 0.5
        return cut, planes[cut].to_world(pixel)

    def _look_from(self, viewpoint: Viewpoint) -> None:
        if shown := self.shown:
            shown.viewpoint = viewpoint
            self._redraw()

    def _flip(self) -> None:
        self._phase = not self._phase
        self._redraw()

    def _redraw(self) -> None:
        self.update()
        if (shown := self.shown) and self.isVisible():
            planes = self._planes(shown, self.devicePixelRatio())
            look = shown.look(self.blend, self._phase)
            self._drawing.submit(partial(shown.draw, planes, look), lambda _: self.update(), "draw")

    def _load(self) -> None:
        study = self.study
        if not (study.batch and study.rows and self.isVisible()):
            return
        near = study.position, study.following, study.position + 1, study.position - 1
        rows = [study.rows[n] for n in near if n is not None and 0 <= n < len(study.rows)]
        wanted = {row.name: row for row in rows if row.has_result}
        for name in self._loaded.keys() - wanted.keys():
            del self._loaded[name]
        size = self.height() * self.devicePixelRatio(), self.width() * self.devicePixelRatio()
        for name, row in wanted.items():
            if name not in self._loaded:
                self._loaded[name] = None
                job = partial(self._fetch, study.batch, row, size)
                self._loading.submit(job, partial(self._keep, name), key=name)
        self._redraw()

    def _fetch(self, batch: Batch, row: Row, size: tuple[float, float]) -> _Loaded | str | None:
        if row.name not in self._loaded:  # the user has moved on meanwhile
            return None
        try:
            result = batch.result(row.pair)
        except InputError as error:
            return str(error)
        assert result.fixed
        assert result.moving
        painter = Painter(Pair(result.fixed, result.moving))
        loaded = _Loaded(painter, result.transform, Viewpoint.of_whole(result.fixed_grid))
        loaded.draw(loaded.planes(*size), loaded.look(self.blend, self._phase))
        return loaded

    def _keep(self, name: str, loaded: _Loaded | str | None) -> None:
        if loaded and name in self._loaded:
            self._loaded[name] = loaded
            if self.study.current and name == self.study.current.name:
                self._redraw()
