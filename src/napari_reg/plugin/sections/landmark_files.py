"""Importing and exporting landmarks, and asking what a file leaves open."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFrame

from napari_reg import io
from napari_reg.errors import LandmarkError
from napari_reg.io.landmarks import LANDMARK_SUFFIXES, POINT_FORMATS, AmbiguousFile, OneImageFile
from napari_reg.plugin.bench import Bench, Work
from napari_reg.plugin.widgets import Combo, Text, ask_to_open, ask_to_save, button, column, row
from napari_reg.workspace import SIDES, Workspace

_KINDS = f"Landmarks ({' '.join('*' + own for own in LANDMARK_SUFFIXES)});;All files (*)"
# Takes a workspace, one file of pairs or the fixed and the moving image's, and a format.
Importer = Callable[[Workspace, Path, Path | None, str | None], None]


class LandmarkFiles(QFrame):
    """Shows only while there is a question. No answer is chosen in advance."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.question = Text()
        self.answers = Combo("What the file does not say.", self._answer)
        self.cancel = button("Cancel", "Import nothing.", self.hide)
        column(self, self.question, row(self.answers, self.cancel)).setContentsMargins(4, 4, 4, 4)
        self.setObjectName("offer")
        bench.opened.connect(self.hide)
        self.hide()

    def choose(self, title: str, importer: Importer = Workspace.import_landmarks) -> None:
        ask_to_open(self, title, _KINDS, lambda path: self.take([path], importer))

    def take(self, paths: Sequence[Path], importer: Importer = Workspace.import_landmarks) -> None:
        """Import a file of pairs, or one or both of the files of one image each."""
        if not self.bench.work:
            return self.bench.warn(self.bench.obstacle)
        if len(paths) > 2:
            return self.bench.warn("Import one file of pairs, or one file for each image.")
        if not paths[1:]:
            return self._import(importer, paths[0], None, None)
        self._ask_side(paths[0], lambda _, then: then(paths[1]), importer)

    def export(self, format: str) -> None:
        kind = POINT_FORMATS[format]
        kinds = f"{kind.title} (*{kind.suffix});;All files (*)"

        def write(paths: list[Path], work: Work) -> None:
            pair, pairs = work.workspace.pair, work.workspace.state.landmarks
            io.write_landmarks(pairs, *paths, fixed=pair.fixed, moving=pair.moving, format=format)
            lost = 0 if kind.has_roles else len(pairs) - len(pairs.having("fit", "check"))
            note = f", but for {lost} that are off or half placed" * bool(lost)
            self.bench.tell(f"Saved the pairs in {' and '.join(map(str, paths))}{note}")

        def ask(names: Sequence[str], *paths: Path) -> None:
            if not names:
                return self.bench.attempt(partial(write, list(paths)))
            suggestion = str((paths[0].parent if paths else Path()) / (names[0] + kind.suffix))
            ask_to_save(
                self, f"Export {names[0]}", suggestion, partial(ask, names[1:], *paths), kinds
            )

        ask(["landmarks"] if 2 in kind.images else [f"{side} points" for side in SIDES])

    def _import(
        self, importer: Importer, path: Path, moving: Path | None, format: str | None
    ) -> None:
        def read(work: Work) -> None:
            try:
                importer(work.workspace, path, moving, format)
            except AmbiguousFile as open_point:
                again = partial(self._import, importer, path, moving)
                question = open_point.question.replace(str(path), path.name)
                question = question.replace(str(moving), moving.name) if moving else question
                choices = open_point.choices.items()
                self._ask(
                    f"{question}.", {meaning: partial(again, own) for own, meaning in choices}
                )
            except OneImageFile:
                self._ask_side(path, self._ask_for_other, importer)

        self.hide()
        self.bench.attempt(read)

    def _ask_side(
        self,
        path: Path,
        get_other: Callable[[str, Callable[[Path], None]], None],
        importer: Importer,
    ) -> None:
        def with_other(other_side: str, other: Path) -> None:
            fixed, moving = (path, other) if other_side == "moving" else (other, path)
            self._import(importer, fixed, moving, None)

        self._ask(
            f"'{path.name}' has the points of one image. Which?",
            {
                f"The {side} image": partial(get_other, other, partial(with_other, other))
                for side, other in zip(SIDES, SIDES[::-1])
            },
        )

    def _ask_for_other(self, side: str, then: Callable[[Path], None]) -> None:
        ask_to_open(self, f"Open the {side} image's points", _KINDS, then)

    def _ask(self, question: str, answers: dict[str, Callable[[], None]]) -> None:
        self.question.say(question)
        self.answers.offer([("Choose…", None), *answers.items()], None)
        self.show()

    def _answer(self, action: Callable[[], None] | None) -> None:
        if action:
            self.hide()
            action()


def is_landmark_file(path: Path) -> bool:
    """Whether a dropped file has points in a format that we read."""
    if not path.name.lower().endswith(LANDMARK_SUFFIXES):
        return False
    try:
        io.read_points(path)
    except AmbiguousFile:
        return True
    except LandmarkError:
        return False
    return True
