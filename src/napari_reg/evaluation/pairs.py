"""The scores of one method on a list of pairs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_reg.batch.folder import INDEX, Batch
from napari_reg.batch.problems import problem_of
from napari_reg.errors import InputError
from napari_reg.evaluation.physical import evaluate
from napari_reg.evaluation.scores import Evaluation, Evaluations
from napari_reg.evaluation.subject import Subject, is_result, subject_of
from napari_reg.io.files import real_path
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.pair_list import read_pair_list

OnProgress = Callable[[int, int], object]


def evaluate_pairs(
    results: str | Path,
    pairs: str | Path | Sequence[ListedPair] | None = None,
    *,
    format: str | None = None,
    on_progress: OnProgress | None = None,
) -> Evaluations:
    """Score many pairs. One that cannot be scored gets a `problem`, and the rest go on.

    results: a batch; a folder with a result or a transform file named after each pair; or a pair
    list with a column `transform`.
    pairs: the list with the images, landmarks and labels; by default, that of `results`.
    """
    results = Path(results).absolute()
    listed = read_pair_list(pairs) if isinstance(pairs, str | Path) else pairs
    find: Callable[[ListedPair], Path]
    if not results.is_dir():
        own = {pair.name: pair for pair in read_pair_list(results)}
        listed, find = listed or list(own.values()), partial(_from_list, own, results)
    elif (results / INDEX).is_file():
        batch = Batch.open(results)
        own = {pair.name: pair for pair in batch.pairs}
        listed, find = listed or batch.pairs, partial(_from_batch, batch, own)
    elif listed:
        find = TransformFolder(results).find_pair
    else:
        raise InputError(
            f"'{results}' is neither a result nor a batch; choose one, or give a list of its pairs."
        )
    jobs = {pair.name: partial(_evaluate, pair, find, format) for pair in listed}
    return Evaluations(real_path(results).name, list(each_scored(jobs, on_progress)))


def each_scored(
    jobs: Mapping[str, Callable[[], Evaluation]], on_progress: OnProgress | None
) -> Iterable[Evaluation]:
    for done, (name, job) in enumerate(jobs.items()):
        if on_progress:
            on_progress(done, len(jobs))
        try:
            yield replace(job(), name=name)
        except Exception as error:
            yield Evaluation(name, problem=problem_of(error))


class TransformFolder:
    """A folder with one result folder or transform file for each pair."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"There is no folder '{folder}'; check its name.")
        self.folder = folder
        self._by_name: dict[str, list[Path]] = {}
        for path in sorted(folder.iterdir()):
            name = path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
            if path.is_file() or is_result(path):
                self._by_name.setdefault(name, []).append(path)

    def find(self, names: Sequence[str]) -> Path:
        found = next((self._by_name[name] for name in names if name in self._by_name), [])
        if not found:
            raise InputError(f"'{self.folder.name}' has nothing called '{names[0]}'; add it.")
        if len(found) > 1:
            raise InputError(f"Both '{found[0].name}' and '{found[1].name}' are there; keep one.")
        return found[0]

    def find_pair(self, pair: ListedPair) -> Path:
        return self.find([pair.name, pair.folder_name])


def _from_batch(batch: Batch, by_name: dict[str, ListedPair], pair: ListedPair) -> Path:
    own = by_name.get(pair.name, pair)
    if not (row := batch.row(own)).has_result:
        raise InputError(row.reason)
    return batch.place_of(own)


def _from_list(own: dict[str, ListedPair], path: Path, pair: ListedPair) -> Path:
    if not (transform := pair.name in own and own[pair.name].transform):
        raise InputError(f"'{path.name}' has no transform for it; add one in a column 'transform'.")
    return transform


def _evaluate(
    pair: ListedPair, find: Callable[[ListedPair], Path], format: str | None
) -> Evaluation:
    path = find(pair)
    fixed, moving, landmarks = _as_registered(pair, path).read()
    evaluation = evaluate(
        path,
        fixed,
        moving,
        landmarks=landmarks,
        labels=(pair.read_labels("fixed_labels"), pair.read_labels("moving_labels")),
        mask=pair.read_labels("fixed_mask"),
        backward=pair.backward,
        format=format,
    )
    return replace(evaluation, subject=partial(_subject, pair, path, format))


def _as_registered(pair: ListedPair, path: Path) -> ListedPair:
    """Give the pair the pixel sizes that its result was made with, so its landmarks get them."""
    if not is_result(path):
        return pair
    registered = subject_of(path, None, None).pair
    sizes = {
        f"{side}_pixel_size": tuple(grid.spacing[::-1].tolist())
        for side, grid in (("fixed", registered.fixed.grid), ("moving", registered.moving.grid))
        if (grid.frame, grid.unit) == ("raster", "um")
    }
    return replace(pair, **sizes)  # type: ignore[arg-type]


def _subject(pair: ListedPair, path: Path, format: str | None) -> Subject:
    return subject_of(path, *pair.read()[:2], format)
