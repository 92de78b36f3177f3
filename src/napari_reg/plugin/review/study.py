"""What all parts of the Batch dock share: the open batch, its run, and the pair under review."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, QTimer, Signal

from napari_reg.batch import Batch, BatchProgress, Row, export_series, run_batch
from napari_reg.batch.record import Decision
from napari_reg.batch.summary import sum_up, tally
from napari_reg.io.listed_pair import ListedPair
from napari_reg.plugin.lane import Lane
from napari_reg.result import Result
from napari_reg.workspace.running import explain


class Study(QObject):
    listed = Signal()  # `rows` are others, or in another order
    updated = Signal(int)  # the row at this place changed
    moved = Signal()  # `current` is another row, or has another result
    progressed = Signal(object)  # a BatchProgress, or None when the work has ended
    finished = Signal()  # a run got to its end
    told = Signal(str, bool)  # a message, and whether it is a problem
    _heard = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.batch: Batch | None = None
        self.rows: list[Row] = []
        self.position = 0
        self.is_busy = False
        self.chores = Lane(self.complain)
        self._writing = Lane(self.complain)  # runs, exports and summaries, one at a time
        self._places: dict[str, int] = {}
        self._is_cancelled = False
        self._sum_up_soon = QTimer(self)
        self._sum_up_soon.setSingleShot(True)
        self._sum_up_soon.timeout.connect(self._sum_up)
        self._heard.connect(self._on_progress)

    @property
    def current(self) -> Row | None:
        return self.rows[self.position] if self.rows else None

    @property
    def following(self) -> int | None:
        """The place of the next result that awaits a decision."""
        places = (*range(self.position + 1, len(self.rows)), *range(self.position))
        return next(
            (n for n in places if self.rows[n].has_result and not self.rows[n].decision), None
        )

    @property
    def is_idle(self) -> bool:
        return self.chores.is_idle and self._writing.is_idle and not self._sum_up_soon.isActive()

    def open(self, batch: Batch, then: Callable[[], object] = lambda: None) -> None:
        """List a batch, worst first, and start at the first pair that has no decision."""

        def show(rows: list[Row]) -> None:
            self._flush()
            self.batch, self.rows = batch, sorted(rows, key=lambda row: row.worst_first)
            self._places = {row.name: place for place, row in enumerate(self.rows)}
            self.position = next((n for n, row in enumerate(self.rows) if not row.decision), 0)
            self.listed.emit()
            self.moved.emit()
            then()

        self.chores.submit(batch.rows, show)

    def run(self, batch: Batch, scheduler: str | None = None) -> None:
        def work() -> str:
            run_batch(batch, self._report, scheduler=scheduler)
            return str(export_series(batch, on_progress=self._count)) if batch.is_series else ""

        def announce(message: str) -> None:
            self.tell(f"Finished: {tally(self.rows)}. {message}")
            self.finished.emit()

        def done(message: str | None) -> None:
            stopped = partial(self.tell, "Cancelled. The finished pairs are kept; Run goes on.")
            self.open(batch, stopped if message is None else partial(announce, message))

        self.tell("")
        self._is_cancelled = False
        self._set_busy(True)
        self.open(batch, partial(self._work, work, done))

    def export(self, write: Callable[..., object]) -> None:
        """Call `write(folder, on_progress=...)` in the background, and tell what it returns."""
        assert self.batch
        folder = self.batch.folder  # as the command line may have run it anew since it was opened
        self._is_cancelled = False
        self._work(
            lambda: str(write(folder, on_progress=self._count)),
            lambda message: self.tell(message or "Cancelled; nothing was exported."),
        )

    def cancel(self) -> None:
        self._is_cancelled = True

    def go_to(self, position: int) -> None:
        if 0 <= position < len(self.rows) and position != self.position:
            self.position = position
            self.moved.emit()

    def decide(self, decision: Decision) -> None:
        """Record a decision on the current pair, and go on to the next that needs one."""
        if self.batch and (row := self.current):
            if row.has_result:  # one without is left out of every export anyway
                self.batch.decide(row.pair, decision)
                self._update(self.batch.row(row.pair))
                self._sum_up_soon.start(1500)
            if decision:
                self._go_on()

    def take_fix(
        self,
        batch: Batch,
        pair: ListedPair,
        result: Callable[[], Result],
        then: Callable[[], object],
    ) -> None:
        def save() -> Row:
            batch.save_fix(pair, result())
            return batch.row(pair)

        def done(row: Row) -> None:
            if self.batch and self.batch.folder == batch.folder and row.name in self._places:
                self._update(row)
                self.position = self._places[row.name]
                self.moved.emit()
                self._sum_up_soon.start(0)
            self.tell(f"The fix of '{row.name}' is in the batch, as accepted. A rerun keeps it.")
            then()

        self.chores.submit(save, done)

    def close(self) -> None:
        self.cancel()
        self._flush()
        self.chores.close(finish=True)
        self._writing.close(finish=True)

    def attempt(self, action: Callable[[], object]) -> None:
        """Act, and turn any error into a message. The last one is cleared first."""
        try:
            self.tell("")
            action()
        except Exception as error:
            self.complain(error)

    def tell(self, message: str) -> None:
        self.told.emit(message.strip(), False)

    def complain(self, error: Exception) -> None:
        self.told.emit(explain(error), True)

    def _work(self, job: Callable[[], str], then: Callable[[str | None], object]) -> None:
        """`then` gets what the job returns, or None if it was cancelled."""

        def guarded() -> Callable[[], object]:
            try:
                return partial(then, job())
            except _Cancelled:
                return partial(then, None)
            except Exception as error:
                return partial(self.complain, error)

        def done(outcome: Callable[[], object]) -> None:
            self._set_busy(False)
            outcome()

        self._set_busy(True)
        self._writing.submit(guarded, done)

    def _set_busy(self, is_busy: bool) -> None:
        self.is_busy = is_busy
        self.progressed.emit(BatchProgress(0, len(self.rows)) if is_busy else None)

    def _report(self, progress: BatchProgress) -> None:
        self._heard.emit(progress)
        if self._is_cancelled:
            raise _Cancelled

    def _count(self, done: int, total: int) -> None:
        self._report(BatchProgress(done, total))

    def _on_progress(self, progress: BatchProgress) -> None:
        if row := progress.row:
            self._update(row)
            if row is self.current:
                self.moved.emit()
        self.progressed.emit(progress)

    def _update(self, row: Row) -> None:
        self.rows[self._places[row.name]] = row
        self.updated.emit(self._places[row.name])

    def _go_on(self) -> None:
        if (place := self.following) is None:
            self.tell(f"Every result is reviewed: {tally(self.rows)}.")
        else:
            self.go_to(place)

    def _flush(self) -> None:
        if self._sum_up_soon.isActive():
            self._sum_up_soon.stop()
            self._sum_up()

    def _sum_up(self) -> None:
        if self.batch:
            self._writing.submit(partial(sum_up, self.batch.folder), key=self.batch.folder)


class _Cancelled(Exception):
    """Unwinds a run or an export from its progress report."""
