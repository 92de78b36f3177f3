"""Export for CurveAlign: each H&E on its SHG's pixels, under its SHG's name, in HE_registered."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.batch.exporting import Export, check_export, exporting
from napari_reg.batch.folder import SUMMARY, Batch, Row
from napari_reg.batch.summary import sum_up, write_table
from napari_reg.errors import InputError
from napari_reg.geometry import Image
from napari_reg.io.files import real_path
from napari_reg.io.listed_pair import ListedPair
from napari_reg.io.result_folder import ITK_TRANSFORM, TRANSFORM
from napari_reg.result import Result

FOLDER, RECORDS = "HE_registered", "napari-reg"
_COPIED = TRANSFORM, ITK_TRANSFORM
_MAX_PIXELS = 100_000_000


def export_curvealign(
    batch: Batch | str | Path,
    folder: str | Path | None = None,
    *,
    on_progress: Callable[[int, int], object] | None = None,
) -> Export:
    """Write the pairs that pass: those accepted, and those that are ok and not rejected.

    `folder` is by default HE_registered beside the moving images. Their transforms and the table
    of all pairs go in a folder within it. The fixed images are only read.
    """
    batch = batch if isinstance(batch, Batch) else Batch.open(batch)
    folder, rows = destination(batch, folder), batch.rows()
    passed = [row.pair for row in rows if row.passes]
    copies = {pair: {f"{pair.folder_name}.{own}": own for own in _COPIED} for pair in batch.pairs}
    check_export(folder, [pair.fixed.name for pair in passed])
    check_export(folder / RECORDS, [SUMMARY, *(name for own in passed for name in copies[own])])
    sum_up(batch.folder)
    with exporting(folder, {pair.fixed.name for pair in batch.pairs}) as images:
        for done, pair in enumerate(passed):
            if on_progress:
                on_progress(done, len(passed))
            io.write_image(_registered(batch.result(pair)), images / pair.fixed.name)
        folder.mkdir(parents=True, exist_ok=True)
        with exporting(folder / RECORDS, {SUMMARY}.union(*copies.values())) as records:
            write_table(batch, rows, records / SUMMARY)
            for pair in passed:
                for name, source in copies[pair].items():
                    shutil.copyfile(batch.place_of(pair) / source, records / name)
    left_out = {row.name: _why_not(row) for row in rows if not row.passes}
    return Export(folder, [pair.name for pair in passed], left_out)


def destination(batch: Batch, folder: str | Path | None = None) -> Path:
    """Return the folder to export to. Raise now what would stop the export, however pairs fare."""
    if batch.is_series:
        raise InputError("A series is not for CurveAlign; its images are in the folder 'aligned'.")
    names = [pair.fixed.name for pair in batch.pairs]
    if len(set(map(str.casefold, names))) < len(names):
        raise InputError(
            "Several fixed images share a file name, by which CurveAlign tells them apart; "
            "give each core its own."
        )
    if not (folder := folder or default_folder(batch.pairs)):
        raise InputError("The moving images lie in several folders; name the folder to export to.")
    check_export(folder := Path(folder).absolute(), [])
    inputs = {real_path(file) for file in batch.inputs}
    if hit := next((name for name in names if real_path(folder / name) in inputs), None):
        raise InputError(
            f"Exporting would overwrite the input '{folder / hit}'; export to another folder."
        )
    return folder


def default_folder(pairs: Sequence[ListedPair]) -> Path | None:
    homes = {pair.moving.parent for pair in pairs}
    return homes.pop() / FOLDER if len(homes) == 1 else None


def naming_note(pairs: Sequence[ListedPair]) -> str:
    """Warn of names that CurveAlign would alter, if the pairs are named as it pairs them."""
    names = [pair.fixed.name for pair in pairs if pair.fixed.name == pair.moving.name]
    if not (risky := [name for name in names if "HE" in name]):
        return ""
    return (
        f"'HE' is in {len(risky)} of the file names, such as '{risky[0]}'. CurveAlign turns that "
        "into 'SHG' when it names the mask, which then matches no image; rename them if you use it."
    )


def _registered(result: Result) -> Image:
    """Return 8-bit RGB that is white where there is no data."""
    moving = result.moving
    assert moving
    if moving.ndim != 2 or not (moving.is_rgb or moving.channels == 1):
        raise InputError(
            f"'{moving.name}' is no 2D RGB or grey image, so CurveAlign cannot use it."
        )
    if result.fixed_grid.size > _MAX_PIXELS:
        raise InputError(
            f"'{moving.name}' would be over the limit of {_MAX_PIXELS // 10**6} million pixels for "
            "this export; use the warped slide in its result folder."
        )
    # White is the top of the bits in use, as a 12-bit camera's is 4095 in any type.
    brightest = 255 if moving.dtype == np.uint8 else float(np.nanmax(moving.preview[..., :3]))
    white = 1 if brightest <= 1 else 2 ** max(8, int(brightest).bit_length()) - 1
    warped = result.warp(moving, fill=white)
    shown = np.asarray(warped.data).reshape(*warped.grid.shape, -1)[..., :3]
    if shown.dtype != np.uint8:
        shown = np.rint(np.nan_to_num(shown * (255 / white), nan=255)).clip(0, 255).astype(np.uint8)
    return Image(np.repeat(shown, 3 // shown.shape[-1], axis=-1), warped.grid, is_rgb=True)


def _why_not(row: Row) -> str:
    return row.decision or ("doubtful and not accepted" if row.status == "doubtful" else row.status)
