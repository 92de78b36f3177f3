"""Sections, rounds or time points: a batch whose pairs lead, link by link, to one reference."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from napari_reg import io
from napari_reg.batch.exporting import Export, exporting
from napari_reg.batch.folder import ALIGNED, INDEX, Batch, Row
from napari_reg.batch.method import Method
from napari_reg.batch.running import BatchProgress, run_batch
from napari_reg.batch.summary import sum_up
from napari_reg.errors import InputError
from napari_reg.geometry import Grid
from napari_reg.io import tables
from napari_reg.io.files import real_path
from napari_reg.io.images import count_time_points, lossless_suffix
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.pair_list import images_in, named, stem
from napari_reg.io.pixel_sizes import with_pixel_size
from napari_reg.result import load_result
from napari_reg.transforms import Affine, Transform, resample
from napari_reg.transforms.approximation import approximated

TABLE = "series.csv"
Link = Literal["reference", "neighbour"]

# A longer chain of deformations is merged into one, or the work would grow with its square.
_MAX_PARTS, _NODES, _TOLERANCE = 16, 300_000, 0.05


class _Frame(NamedTuple):
    path: Path
    time: int


def register_series(
    images: str | Path | Sequence[str | Path],
    out: str | Path,
    preset: Method | None = None,
    *,
    reference: int | None = None,
    to: Link | None = None,
    pixel_size: Any = None,
    on_progress: Callable[[BatchProgress], object] | None = None,
    **options: Any,
) -> Batch:
    """Align a series, and write it to `out`/aligned with each image interpolated once.

    images: files in their order, a folder, or one file with time points.
    reference: the place, from 0, of the image that stays; at first the middle one.
    to: register each image to the "reference", as at first, or to its "neighbour" on the way there.
    Both stay as in the folder's last run unless they are given.
    The other options are those of `register_batch`.
    """
    pairs = series_pairs(images, out, reference, to)
    batch = Batch.plan(out, pairs, preset, (pixel_size, pixel_size), is_series=True)
    export_series(run_batch(batch, on_progress, **options))
    return batch


def series_pairs(
    images: str | Path | Sequence[str | Path],
    out: str | Path,
    reference: int | None,
    to: Link | None,
) -> list[ListedPair]:
    """Return the links of a series whose results go to `out`, as `register_series` describes."""
    paths = [
        Path(path).absolute() for path in ([images] if isinstance(images, str | Path) else images)
    ]
    if len(paths) == 1 and paths[0].is_dir() and stem(paths[0]) == paths[0].name:
        paths = images_in(paths[0])
    times = count_time_points(paths[0]) if len(paths) == 1 else 1
    frames = [_Frame(path, time) for path in paths for time in range(times)]
    if len(frames) < 2 or len(set(frames)) < len(frames):
        raise InputError("A series needs two or more different images or time points; give more.")
    earlier = Batch.open(out) if (Path(out) / INDEX).exists() else None
    home = (len(frames) - 1) // 2
    if earlier and earlier.is_series:  # or one more section would have every link redone
        first, to = _first_link(earlier.pairs), to or link_of(earlier.pairs)
        places = {(real_path(path), time): place for place, (path, time) in enumerate(frames)}
        home = places.get((real_path(first.fixed), first.fixed_time), home)
    home, to = home if reference is None else reference, to or "reference"
    if not 0 <= home < len(frames):
        raise InputError(f"The series has no image {home}; choose from 0 to {len(frames) - 1}.")
    if to not in ("reference", "neighbour"):
        raise InputError(f"Images cannot be registered to {to!r}; use reference or neighbour.")
    pairs = []
    for place, (path, time) in enumerate(frames):
        if place != home:
            fixed = frames[home if to == "reference" else place + (1 if place < home else -1)]
            name = f"{stem(path)}-t{time}" if times > 1 else ""
            pairs.append(
                ListedPair(name, fixed.path, path, fixed_time=fixed.time, moving_time=time)
            )
    return named(pairs)


def link_of(pairs: Sequence[ListedPair]) -> Link:
    """Return what the images of a series are registered to."""
    return "reference" if len(set(map(_fixed_of, pairs))) == 1 else "neighbour"


def export_series(
    batch: Batch | str | Path, *, on_progress: Callable[[int, int], object] | None = None
) -> Export:
    """Write every image on the reference's grid, with its whole transform from there.

    An image is left out if a link on its way has failed or is rejected. A doubtful link makes
    every image beyond it doubtful in series.csv.
    """
    batch = batch if isinstance(batch, Batch) else Batch.open(batch)
    if not batch.is_series:
        raise InputError(f"'{batch.folder}' is a batch of pairs; choose the folder of a series.")
    rows = {_moving_of(row.pair): row for row in batch.rows()}
    first = _first_link(batch.pairs)
    reference = io.read_image(first.fixed, time=first.fixed_time)
    reference = with_pixel_size(reference, first.fixed_pixel_size)
    names = {row.name.casefold() for row in rows.values()}
    own = stem(first.fixed) + (f"-t{first.fixed_time}" if first.fixed == first.moving else "")
    own = replace(first, name=f"{own}-reference" if own.casefold() in names else own).folder_name
    file = own + lossless_suffix(reference, reference)
    lines = [[own, "ok", "The reference.", file]]
    sum_up(batch.folder)
    with exporting(batch.folder / ALIGNED) as draft:
        io.write_image(reference, draft / file)
        for done, (row, chain) in enumerate(_chains(batch, rows, reference.grid)):
            if on_progress:
                on_progress(done, len(rows))
            pair, file = row.pair, ""
            if chain.transform:
                image = io.read_image(pair.moving, time=pair.moving_time).replace(grid=chain.grid)
                file = pair.folder_name + lossless_suffix(reference, image)
                io.write_image(resample(image, chain.transform, onto=reference.grid), draft / file)
                io.write_transform(chain.transform, draft / f"{pair.folder_name}.npz")
            lines.append([row.name, chain.status, chain.reason, file])
        tables.write_table(draft / TABLE, ["name", "status", "reason", "file"], lines)
    left_out = {name: "beyond a broken link" for name, *_, file in lines if not file}
    return Export(batch.folder / ALIGNED, [line[0] for line in lines if line[-1]], left_out)


class _Chain(NamedTuple):
    """The way from the reference to an image, whose grid is `grid`. None if it is broken."""

    transform: Transform | None
    grid: Grid
    status: str = "ok"
    reason: str = ""


def _chains(batch: Batch, rows: dict[_Frame, Row], home: Grid) -> Iterator[tuple[Row, _Chain]]:
    """Yield every image's chain, outward from the reference."""
    onward: dict[_Frame, list[_Frame]] = defaultdict(list)
    for frame, row in rows.items():
        onward[_fixed_of(row.pair)].append(frame)
    start = _Chain(Affine.identity(home.ndim).with_units(home.unit, home.unit), home)
    due = deque((frame, start) for frame, row in rows.items() if _fixed_of(row.pair) not in rows)
    while due:
        frame, before = due.popleft()
        chain = _extended(before, batch, rows[frame], home)
        yield rows[frame], chain
        due.extend((following, chain) for following in onward[frame])


def _extended(chain: _Chain, batch: Batch, row: Row, home: Grid) -> _Chain:
    if not chain.transform:
        return chain
    if not row.passes and (row.decision or row.status != "doubtful"):
        reason = f"The link to '{row.name}' is {row.decision or row.status}: {row.reason}"
        return _Chain(None, chain.grid, "failed", reason)
    link, whole = load_result(batch.place_of(row.pair)), chain.transform
    if not link.fixed_grid.matches(chain.grid) or link.fixed_grid.unit != chain.grid.unit:
        same_pixels = Affine(link.fixed_grid.affine @ chain.grid.inverse_affine)
        whole = same_pixels.with_units(chain.grid.unit, link.fixed_grid.unit) @ whole
    whole = link.transform @ whole
    if len(whole.parts) > _MAX_PARTS:
        affine, field = approximated(
            whole, home, _NODES, _TOLERANCE * link.moving_grid.spacing.min()
        )
        whole = (affine @ field).with_units(whole.fixed_unit, whole.moving_unit)
    chain = chain._replace(transform=whole, grid=link.moving_grid)
    if row.passes:
        return chain
    return chain._replace(status="doubtful", reason=f"The link to '{row.name}': {row.reason}")


def _first_link(pairs: Sequence[ListedPair]) -> ListedPair:
    """Return a pair whose fixed image is the reference."""
    moved = set(map(_moving_of, pairs))
    return next(pair for pair in pairs if _fixed_of(pair) not in moved)


def _fixed_of(pair: ListedPair) -> _Frame:
    return _Frame(pair.fixed, pair.fixed_time)


def _moving_of(pair: ListedPair) -> _Frame:
    return _Frame(pair.moving, pair.moving_time)
